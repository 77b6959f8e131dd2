"""The queue in an SQLite file."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from affineur.annotation.store.dialect import LOCK_SECONDS, Dialect, create_engine
from affineur.annotation.store.sqlite_scrubber import Scrubber

# On macOS, only `fullfsync` makes the drive write out its cache.
WRITER_SETTINGS = ("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON", "secure_delete = ON")


class SQLite(Dialect):
    """A file with a write-ahead log. If it does not exist, a writer creates it, readable by its owner only."""

    clock = "(julianday('now') - 2440587.5) * 86400"

    def __init__(self, path: Path, read_only: bool) -> None:
        if not read_only and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
        self._path = path
        self._read_only = read_only
        # Few connections: threads then wait in line for one, whereas SQLite makes them poll for its lock.
        self._engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=sa.QueuePool, pool_size=4, max_overflow=0
        )
        self._scrubber = Scrubber(path, self._connect)
        if not read_only:
            self._scrubber.start()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """Commit when the block ends. A writer takes the file's lock at the start, so it cannot deadlock later."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.commit()

    def lock_all(self, connection: sa.Connection) -> None:
        """SQLite has one writer at a time anyway."""

    def scrub(self) -> str | None:
        """Rewrite the file and empty its log, or say why that has to wait."""
        return self._scrubber.scrub()

    def close(self) -> None:
        """Stop scrubbing, and close every connection."""
        self._scrubber.stop()
        self._engine.dispose()

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={'ro' if self._read_only else 'rw'}"
        connection = sqlite3.connect(uri, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        if not self._read_only:
            _use_write_ahead_log(connection)
            for setting in WRITER_SETTINGS:
                connection.execute(f"PRAGMA {setting}")
        return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Switch to write-ahead logging. When two processes do so at once, SQLite fails one without waiting."""
    for pause in (0.01, 0.1, 1, 0):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not pause or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(pause)
