"""An erased text is gone from every queue and every buffer, or the answer says where it remains."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from affineur.annotation.records import Item
from affineur.annotation.store import erasure, joining, tables
from affineur.annotation.store.database import Database
from affineur.errors import NotFoundError
from tests import queues
from tests.queues import (
    add,
    classify,
    command,
    label,
    labelled,
    lease,
    post,
    queue_service,
    settle,
    stats,
    stored_texts,
)


@pytest.mark.parametrize("eraser", ["the same server", "another replica", "the command"])
def test_a_buffered_text_is_not_stored_unless_it_arrives_again(plain_bundle, db, eraser):
    with queues.application(plain_bundle, db, collect=True) as client, queues.application(plain_bundle, db) as other:
        add(other, ["secret"])
        classify(client, ["secret", "jamais stocké", "public"])
        if eraser == "the command":
            command(db, "erase", "T-0", "--text", "jamais stocké")
        else:
            post(client if eraser == "the same server" else other, "erasures", ids=["T-0"], texts=["jamais stocké"])
        settle(client)
        assert stored_texts(client) == {"public"}
        classify(client, ["secret"])
        settle(client)
        assert stored_texts(client) == {"public", "secret"}


def test_a_text_that_was_buffered_for_longer_than_erasures_are_remembered_is_dropped(plain_bundle, db, monkeypatch):
    monkeypatch.setattr(erasure, "MEMORY_SECONDS", 0)
    with queues.application(plain_bundle, db, collect=True) as client:
        classify(client, ["ancien"])
        settle(client)
        assert stored_texts(client) == set()


@pytest.mark.parametrize(("delay", "kept"), [(0.001, False), (1, True)])
def test_a_text_that_seems_to_follow_its_erasure_by_a_tick_of_the_clock_is_not_stored(tmp_path, delay, kept):
    with closing(Database(tmp_path / "queue.db")) as database:
        queue = joining.find(database, create=True)
        erasure.erase(database, None, [], ["secret"])
        with queue.reading() as transaction:
            arrived_at = transaction.value(sa.select(tables.erasures.c.at)) + delay
            assert bool(erasure.not_erased(transaction, [Item("secret")], [transaction.now - arrived_at])) == kept


def test_a_text_leaves_every_queue_and_another_under_the_same_id_stays_and_is_named(bundle, multi_label_bundle, db):
    with queues.application(multi_label_bundle, db) as earlier:
        add(earlier, ["homonyme", "secret", "ancien secret", "autre"])
        label(earlier, "T-1", ["a"])
    with queues.application(bundle, db) as client:
        add(client, ["secret"])
        answer = post(client, "erasures", ids=["T-0", "T-3"], texts=["ancien secret"])
        assert stored_texts(client) == {"homonyme", "autre"}
    assert answer["erased"] == 2
    assert "'task-1' still has a text under 'T-0', 'T-3'" in answer["remains"][0]
    assert "queue export" in answer["remains"][-1]
    assert any("PostgreSQL" in sentence for sentence in answer["remains"]) == ("://" in db)


def test_the_command_erases_from_any_queue_but_never_guesses_between_two_texts(bundle, multi_label_bundle, db):
    with queues.application(multi_label_bundle, db) as earlier, queues.application(bundle, db) as client:
        add(earlier, ["un", "deux"])
        add(client, ["trois"])
        report = command(db, "erase", "T-0", "T-1").stderr
        assert stored_texts(client) == {"un", "trois"}
        assert all(f"--queue 'task-{number}'" in report for number in (1, 2))
        command(db, "erase", "T-0", "--queue", "task-1")
        assert stored_texts(client) == {"trois"}
    with pytest.raises(NotFoundError, match="will not store it"):
        command(db, "erase", "--text", "un")


def test_erasing_removes_copies_scores_and_history(client, db):
    secret = "Je suis Odile Vasseur, IBAN FR7630006000011234567890189"
    add(client, [secret] * 40)
    lease(client)
    label(client, "T-0", "compte")
    label(client, "T-0", "facturation")
    add(client, ["Autre chose", "Encore autre chose"], "U")
    assert post(client, "erasures", ids=["T-7", "unknown"], texts=["Encore autre chose"])["erased"] == 2
    with queue_service(client).queue.reading() as transaction:
        assert [transaction.count(table) for table in (tables.texts, tables.items, tables.scores)] == [1, 1, 1]
        assert transaction.count(tables.answers) == 0
        assert transaction.count(tables.draws) <= 1
    assert (stats(client)["pending"], labelled(client)) == (1, [])
    if "://" not in db:
        with closing(sqlite3.connect(db)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert not any(b"Vasseur" in file.read_bytes() for file in Path(db).parent.iterdir())
