"""Migrating, and what schema 0002 infers from a queue of 0.1.0. tests/released checks that nothing is lost."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from affineur.active.ngrams import hash_ngrams
from affineur.annotation.options import locate
from affineur.annotation.store import scoring, tables
from affineur.annotation.store.database import Database
from affineur.annotation.store.queue import text_of
from tests import queues
from tests.queues import label, stats
from tests.released.test_0_1 import expected, released, stored  # noqa: F401


@pytest.fixture
def old(released, stored):  # noqa: F811
    """The bundle, a value for --db, what the release read there, and a way to run SQL before the migration."""
    db, seen = stored
    engine = sa.create_engine(locate(db) if "://" in db else f"sqlite:///{db}", poolclass=sa.NullPool)

    def run(*statements):
        with engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    return released / "bundle", db, seen, run


COPY_MODEL = (
    "INSERT INTO models (id, queue_id, version, weights, labels, temperatures, file_columns) "
    "SELECT {id}, queue_id, 'earlier', {weights}, labels, temperatures, file_columns FROM models"
)


def test_a_text_that_was_in_hand_is_still_known_to_be(old):
    bundle, db, seen, _ = old
    *_, undone = seen["history"]
    with queues.application(bundle, db) as client:
        assert queues.post(client, "renewals", annotator="ana", ids=[undone])["renewed"] == [undone]
        label(client, undone, "livraison", "bob")
        assert label(client, undone, "profil")["superseded"] == [undone]


def test_a_queue_with_a_model_for_each_calibration_keeps_its_scores_through_the_next(old, tmp_path):
    bundle, db, seen, run = old
    run(COPY_MODEL.format(id=99, weights="weights"))
    with queues.application(queues.recalibrated(bundle, tmp_path / "new"), db) as client:
        figures = stats(client)
    assert (figures["unscored"], figures["audit"]["accuracy"]) == (0, seen["stats"]["audit"]["accuracy"])


def test_a_model_that_was_not_the_first_is_not_judged_on_active_labels(old):
    bundle, db, seen, run = old
    run(COPY_MODEL.format(id=0, weights="'earlier'"), "UPDATE answers SET origin = 'active'")
    assert "Accuracy:    unknown" in queues.command(db, "status").stdout
    with queues.application(bundle, db) as client:
        assert stats(client)["audit"]["left_out"] == seen["stats"]["audit"]["draws"]


def test_earlier_scores_are_ranked_at_once_and_get_their_ngrams_in_the_background(old):
    bundle, db, _, _ = old
    with queues.application(bundle, db) as client:
        service = queues.queue_service(client)
        service.rank()
        with service.queue.reading() as transaction:
            assert transaction.state.shortlisted
            assert scoring.without_ngrams(transaction, 1)
        queues.settle(client)
        with service.queue.reading() as transaction:
            rows = transaction.rows(sa.select(tables.texts, tables.scores.c.ngrams).join(tables.scores))
    expected_ngrams = hash_ngrams([text_of(row) for row in rows], cleaning=0)
    np.testing.assert_array_equal(scoring.read_ngrams([row.ngrams for row in rows]), expected_ngrams)


def create_first_schema(location):
    engine = sa.create_engine(f"sqlite:///{location}" if isinstance(location, Path) else location)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "affineur.annotation.store:migrations")
        command.upgrade(config, "0001")
    engine.dispose()


def test_a_reader_migrates_an_older_schema(db):
    create_first_schema(locate(db))
    with closing(Database(locate(db), read_only=True)) as database, database.transaction(write=False) as connection:
        assert connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == tables.REVISION


def test_migrating_removes_the_bytes_that_earlier_erasures_left(tmp_path):
    path = tmp_path / "queue.db"
    create_first_schema(path)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA secure_delete = OFF")  # the simplest way to a stale copy
        connection.execute("INSERT INTO items VALUES (1, 'Odile Vasseur', 1, NULL)")
        connection.execute("DELETE FROM items WHERE queue_id = 1")
    assert b"Vasseur" in path.read_bytes()
    Database(path, read_only=True).close()
    assert not any(b"Vasseur" in file.read_bytes() for file in tmp_path.iterdir())
