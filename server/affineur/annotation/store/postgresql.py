"""The queue in PostgreSQL. No state outlives a transaction, so a pooler may give each to another session."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import sqlalchemy as sa
from psycopg.conninfo import make_conninfo
from sqlalchemy import exc

from affineur.annotation.store import tables
from affineur.annotation.store.dialect import LOCK_SECONDS, Dialect, create_engine, reason_of
from affineur.annotation.store.postgresql_monitor import ANSWER_SECONDS, SilenceError, WatchedConnection, monitor_of
from affineur.errors import InputError

POOL_SIZE = 5
MAX_CONNECTIONS = 8
COMMIT_SECONDS = 30  # a server that answers can still wait for ever for its disk, or for a standby
SCHEMA_LOCK = 0x616666696E  # PostgreSQL's advisory locks are named by numbers
LIBPQ_PARAMETERS = {
    "connect_timeout": ANSWER_SECONDS,
    "client_encoding": "utf8",
    # These end a connection whose host has gone, though another has taken its place.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
# A replica that freezes while it holds a queue's lock must not hold up the others for ever.
BOUND_WAITS = (
    f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; SET LOCAL idle_in_transaction_session_timeout = '{LOCK_SECONDS}s'"
)
# ANALYZE replaces the sample of values that `pg_stats` shows. Truncating would lock annotators out.
VACUUM = f"VACUUM (ANALYZE, INDEX_CLEANUP ON, TRUNCATE OFF) {', '.join(tables.metadata.tables)}"

log = logging.getLogger(__name__)


class PostgreSQL(Dialect):
    """A small pool of connections to one server. No call waits for long on a server that has stopped answering."""

    clock = "extract(epoch from clock_timestamp())::float8"

    def __init__(self, url: str) -> None:
        try:
            self._engine = create_engine(
                url,
                pool_pre_ping=True,
                pool_size=POOL_SIZE,
                max_overflow=MAX_CONNECTIONS - POOL_SIZE,
                # No prepared statements: a plan made while a table was small would be kept once it is large.
                connect_args=LIBPQ_PARAMETERS | {"prepare_threshold": None},
            )
        except exc.ArgumentError, ValueError:
            raise InputError("--db is not a valid URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE.") from None
        # Threads wait here rather than in the pool, which does not wake them when an attempt to connect fails.
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        self._closed = False
        sa.event.listen(self._engine, "do_connect", self._connect)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """Commit when the block ends. A statement may take any time, as long as the server answers others."""
        with self._checkout() as connection:
            if not write:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            with _allowing_silence(connection, math.inf):
                connection.exec_driver_sql(BOUND_WAITS)
                yield connection
            with _allowing_silence(connection, COMMIT_SECONDS):
                connection.commit()

    def lock_all(self, connection: sa.Connection) -> None:
        """Take an advisory lock, which ends with the transaction."""
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(SCHEMA_LOCK)))

    def scrub(self) -> str | None:
        """Free the deleted rows' space now: autovacuum would wait until a fifth of a table had changed."""
        try:
            with self._checkout() as connection, _allowing_silence(connection, math.inf):
                connection.execution_options(isolation_level="AUTOCOMMIT")
                connection.exec_driver_sql(VACUUM)
        except (exc.DBAPIError, exc.TimeoutError) as error:
            log.warning("The tables were not vacuumed after an erasure: %s.", reason_of(error))
        return "PostgreSQL keeps erased bytes in its files and its write-ahead log until it reuses their space."

    def close(self) -> None:
        """Close every connection. Threads that are still waiting for the server fail."""
        self._closed = True
        self._engine.dispose()

    @contextmanager
    def _checkout(self) -> Iterator[sa.Connection]:
        if not self._slots.acquire(timeout=LOCK_SECONDS):
            raise exc.TimeoutError(f"all its connections have been busy for {LOCK_SECONDS} seconds")
        try:
            with self._engine.connect() as connection:
                yield connection
        finally:
            self._slots.release()

    def _connect(self, _dialect: object, _record: object, _: object, parameters: dict[str, Any]) -> WatchedConnection:
        address = {name: value for name, value in parameters.items() if name not in ("context", "prepare_threshold")}
        monitor = monitor_of(make_conninfo(**address))

        def on_silence(seconds: float) -> None:
            if self._closed:  # or else a thread that waits here would keep the process from exiting
                raise SilenceError("Affineur is stopping")
            monitor.check(seconds)

        connection = monitor.connect(**parameters)
        connection.on_silence = on_silence
        return connection


@contextmanager
def _allowing_silence(connection: sa.Connection, seconds: float) -> Iterator[None]:
    """Let the server take this long over each exchange, as long as it answers other connections."""
    watched = cast(WatchedConnection, connection.connection.dbapi_connection)
    watched.silence_limit = seconds
    try:
        yield
    finally:
        watched.silence_limit = ANSWER_SECONDS
