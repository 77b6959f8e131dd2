"""The queue in PostgreSQL. No state outlives a transaction, so a pooler may give each to another session."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy import exc

from affineur.annotation.dialect import LOCK_SECONDS, create_engine
from affineur.errors import InputError

CONNECT_SECONDS = 3
SCHEMA_LOCK = 0x616666696E  # PostgreSQL's advisory locks are named by numbers
# A replica that freezes while it holds a queue's lock must not hold up the others for ever.
BOUND_WAITS = (
    f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; SET LOCAL idle_in_transaction_session_timeout = '{LOCK_SECONDS}s'"
)


class PostgreSQL:
    clock = "extract(epoch from clock_timestamp())::float8"

    def __init__(self, url: str) -> None:
        arguments = {
            "connect_timeout": CONNECT_SECONDS,
            "tcp_user_timeout": LOCK_SECONDS * 1000,
            "client_encoding": "utf8",
            "prepare_threshold": None,  # a plan made while a table was small would be kept once it is large
        }
        try:
            self._engine = create_engine(url, pool_pre_ping=True, max_overflow=3, connect_args=arguments)
        except (exc.ArgumentError, ValueError):
            raise InputError("--db is not a valid URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE.") from None

    @contextmanager
    def begin(self, *, write: bool) -> Iterator[sa.Connection]:
        with self._engine.connect() as connection:
            if not write:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            connection.exec_driver_sql(BOUND_WAITS)
            yield connection

    def lock_all(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(SCHEMA_LOCK)))

    def scrub(self) -> str | None:
        return "PostgreSQL keeps erased bytes in its files and its write-ahead log until it reuses their space."

    def close(self) -> None:
        self._engine.dispose()
