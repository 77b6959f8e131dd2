import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from affineur.annotation.options import locate
from affineur.annotation.store import tables
from affineur.annotation.store.database import Database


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
