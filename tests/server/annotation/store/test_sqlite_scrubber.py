"""What an erasure leaves in the database's own files."""

import random
import re
import sqlite3
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sa

from affineur.annotation.records import Item, digest
from affineur.annotation.store import intake, joining, sqlite_scrubber, tables
from affineur.annotation.store.database import Database
from tests import support

COUNT = 3000


def text(number):
    return f"Dossier-{number:04}-secret " + "merci " * (number % 40)


def fill(database):
    """Add texts, then make most of their rows grow, as labelling does. SQLite then moves them between pages."""
    queue = joining.find(database, create=True)
    with queue.writing() as transaction:
        intake.add(
            transaction, [Item(text(n), f"Ticket-{n:04}-secret", {"de": f"Client-{n:04}-secret"}) for n in range(COUNT)]
        )
        for id_ in sorted(random.Random(0).sample(range(1, COUNT + 1), 2500), reverse=True):
            transaction.update_texts([id_], holder="ana" * 50, held_until=transaction.now)
    return queue


def delete(queue, numbers):
    with queue.writing() as transaction:
        transaction.execute(tables.texts.delete().where(tables.texts.c.text.in_(map(text, numbers))))


def stored_bytes(path):
    return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def traces(path, numbers):
    """Return the numbers whose text, id, metadata or digest is in the file or in its log."""
    stored = stored_bytes(path)
    named = {int(number) for number in re.findall(rb"-(\d{4})-secret", stored)}
    return {number for number in numbers if number in named or digest(text(number)) in stored}


@contextmanager
def backup(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM texts").fetchall()
        yield reader


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_scrubber, "READER_SECONDS", 0.2)
    monkeypatch.setattr(sqlite_scrubber, "POLL_SECONDS", 0.1)
    return tmp_path / "queue.db"


@pytest.fixture
def queue(path):
    with closing(Database(path)) as database:
        yield fill(database)


def test_no_byte_of_an_erased_text_remains(queue, path):
    erased = range(0, COUNT, 7)
    delete(queue, erased)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert traces(path, erased), "deleting alone must leave stale copies, or this proves nothing"
    assert queue.database.scrub() is None
    assert traces(path, range(COUNT)) == set(range(COUNT)) - set(erased)
    with queue.reading() as transaction:
        assert transaction.values(sa.text("PRAGMA integrity_check")) == ["ok"]


def test_labelling_goes_on_behind_a_backup_and_the_bytes_go_after_it(queue, path):
    with backup(path) as reader:
        for number in range(3):
            delete(queue, [number])
            assert "backup" in queue.database.scrub()
        assert reader.execute("SELECT count(*) FROM texts").fetchone() == (COUNT,)
        assert traces(path, range(3)) == {0, 1, 2}
        assert path.with_name("queue.db-wal").stat().st_size < 2 * path.stat().st_size
        with closing(sqlite3.connect(path, timeout=10)) as writer, writer:
            assert writer.execute("UPDATE texts SET holder = 'bob'").rowcount == COUNT - 3
    support.until(lambda: not traces(path, range(3)), 30)


def test_a_server_finishes_the_scrub_that_a_command_left(queue, path):
    erased = range(0, COUNT, 7)
    with backup(path), closing(Database(path)) as command:
        delete(queue, erased)
        assert command.scrub()
    support.until(lambda: not traces(path, erased), 30)


def test_erasures_in_a_row_share_a_long_rewrite(queue, path, monkeypatch):
    monkeypatch.setattr(sqlite_scrubber, "REST_FACTOR", 10**9)  # as if it had taken long
    assert queue.database.scrub() is None
    delete(queue, [1])
    assert "just been rewritten" in queue.database.scrub()


def test_an_erasure_during_a_rewrite_is_not_forgotten(queue, path, monkeypatch):
    rewrite = sqlite_scrubber.Scrubber._rewrite

    def rewrite_then_erase(scrubber, connection):
        rewrite(scrubber, connection)
        monkeypatch.setattr(sqlite_scrubber.Scrubber, "_rewrite", rewrite)
        with backup(path), closing(Database(path)) as command:
            delete(queue, range(500))
            assert command.scrub()

    monkeypatch.setattr(sqlite_scrubber.Scrubber, "_rewrite", rewrite_then_erase)
    queue.database.scrub()
    with closing(sqlite3.connect(path)) as observer:
        support.until(lambda: observer.execute("PRAGMA freelist_count").fetchone() == (0,), 30)  # rewritten again


def test_commits_reach_the_drive_on_macos_too(queue):
    with queue.writing() as transaction:
        assert transaction.values(sa.text("PRAGMA fullfsync")) == [1]
        assert transaction.values(sa.text("PRAGMA synchronous")) == [2]  # FULL
