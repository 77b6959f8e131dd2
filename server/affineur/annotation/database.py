"""Connections, transactions and migrations. All that differs between SQLite and PostgreSQL is in this file."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import exc

from affineur.annotation.options import shown
from affineur.annotation.tables import REVISION
from affineur.errors import InputError, NotFoundError, UnavailableError
from affineur.files.table import as_json

Value = TypeVar("Value")

PATIENCE = 30  # seconds that a writer waits for its turn
CONNECT_SECONDS = 3
SCHEMA_LOCK = 0x616666696E  # PostgreSQL's advisory locks are named by numbers
PARAMETERS = 1000  # of one IN (...)
CLOCKS = {
    "sqlite": "(julianday('now') - 2440587.5) * 86400",
    "postgresql": "extract(epoch from clock_timestamp())::float8",
}
_versions = sa.table("alembic_version", sa.column("version_num"))


class Database:
    def __init__(self, location: Path | str, *, read_only: bool = False) -> None:
        """Connect, and bring an older schema up to date. `read_only` writes nothing else, and creates no database."""
        self.name, self._sqlite = shown(location), isinstance(location, Path)
        if read_only and isinstance(location, Path) and not location.exists():
            raise self._empty()
        with self._failures(OSError):
            self._engine = _sqlite(location, read_only) if isinstance(location, Path) else _postgresql(location)
        # Leases expire by the database's clock, on which every replica agrees.
        self.clock = sa.literal_column(CLOCKS[self._engine.name], sa.Double)
        try:
            with self._transaction(write=False) as connection:
                revision = _revision(connection)
            if read_only and revision is None:
                raise self._empty()
            if (revision or "") >= REVISION:
                self._check(revision)
            elif read_only:
                Database(location).close()  # these connections cannot write, so others migrate
            else:
                self._migrate()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """A reader sees one snapshot. A writer's work is on disk when the block ends."""
        with self._transaction(write) as connection:
            self._check(connection.scalar(sa.select(_versions)))
            yield connection

    def lock_all(self, connection: sa.Connection) -> None:
        """Keep out whoever else migrates or creates a queue. SQLite has one writer at a time anyway."""
        if not self._sqlite:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(SCHEMA_LOCK)))

    def scrub(self) -> None:
        """Empty SQLite's log, which still holds the pages of deleted rows."""
        if self._sqlite:
            with self._failures(), self._engine.connect() as connection:
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise UnavailableError(f"A reader keeps the erased text in the log of {self.name}. Erase it again.")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sa.Connection]:
        with self._failures(), self._engine.connect() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            elif not write:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            yield connection
            connection.commit()

    @contextmanager
    def _failures(self, *others: type[Exception]) -> Iterator[None]:
        failures: tuple[type[Exception], ...] = (exc.DBAPIError, exc.TimeoutError, *others)
        try:
            yield
        except (exc.IntegrityError, exc.DataError):
            raise
        except failures as error:
            reason = str(getattr(error, "orig", error)).partition("\n")[0]  # later lines may quote a row
            raise UnavailableError(
                f"The queue's database, {self.name}, cannot be used: {reason}. Mend that, or choose another with --db."
            ) from None

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        with self._transaction(write=True) as connection:
            self.lock_all(connection)
            if (_revision(connection) or "") < REVISION:
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", "affineur.annotation:migrations")
                command.upgrade(config, "head")

    def _check(self, revision: str | None) -> None:
        if revision != REVISION:
            remedy = "Upgrade Affineur" if (revision or "") > REVISION else "`affineur serve` migrates it"
            raise UnavailableError(f"{self.name} has schema {revision}, and this Affineur reads {REVISION}. {remedy}.")

    def _empty(self) -> NotFoundError:
        return NotFoundError(f"There is no queue in {self.name}. Check --db, or start one with `affineur queue add`.")


def batches(values: Sequence[Value]) -> Iterator[Sequence[Value]]:
    """Cut a list to what one statement may hold."""
    return (values[start : start + PARAMETERS] for start in range(0, len(values), PARAMETERS))


def _revision(connection: sa.Connection) -> str | None:
    return connection.scalar(sa.select(_versions)) if sa.inspect(connection).has_table(_versions.name) else None


def _engine(url: str, **options: Any) -> sa.Engine:
    # Parameters are users' texts: they stay out of exceptions, and so out of logs.
    return sa.create_engine(url, hide_parameters=True, json_serializer=as_json, pool_timeout=PATIENCE, **options)


def _postgresql(url: str) -> sa.Engine:
    arguments = {
        "connect_timeout": CONNECT_SECONDS,
        "tcp_user_timeout": PATIENCE * 1000,
        "client_encoding": "utf8",
        "prepare_threshold": None,  # a plan made while a table was small would be kept once it is large
    }
    try:
        engine = _engine(url, pool_pre_ping=True, max_overflow=3, connect_args=arguments)
    except (exc.ArgumentError, ValueError):
        raise InputError("--db is not a valid URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE.") from None

    @sa.event.listens_for(engine, "connect")
    def bound_waits(connection: Any, _: object) -> None:
        # A replica that freezes while it holds a queue's lock must not hold up the others for ever.
        connection.execute(f"SET lock_timeout = '{PATIENCE}s'; SET idle_in_transaction_session_timeout = '{PATIENCE}s'")
        connection.commit()

    return engine


def _sqlite(path: Path, read_only: bool) -> sa.Engine:
    if not read_only and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)

    def connect() -> sqlite3.Connection:
        uri = f"{path.as_uri()}?mode={'ro' if read_only else 'rw'}"
        connection = sqlite3.connect(uri, PATIENCE, isolation_level=None, check_same_thread=False, uri=True)
        if not read_only:
            _use_log(connection)
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
        return connection

    # Few connections: threads then wait in line for one, whereas SQLite makes them poll for its lock.
    return _engine("sqlite://", creator=connect, poolclass=sa.QueuePool, pool_size=4, max_overflow=0)


def _use_log(connection: sqlite3.Connection) -> None:
    """Switch to write-ahead logging. When two processes do so at once, SQLite fails one without waiting."""
    for pause in (0.01, 0.1, 1, 0):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not pause or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(pause)
