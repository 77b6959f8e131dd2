"""Transactions and migrations, whichever database holds the queue."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import exc

from affineur.annotation.options import display_name
from affineur.annotation.store.dialect import Dialect, reason_of
from affineur.annotation.store.sqlite import SQLite
from affineur.annotation.store.tables import REVISION
from affineur.errors import NotFoundError, UnavailableError

MAX_PARAMETERS = 1000  # of one IN (...)
_versions = sa.table("alembic_version", sa.column("version_num"))


class Database:
    """An open SQLite file or PostgreSQL database, at the present schema. Any thread may use it.

    When it cannot be used, every call raises `UnavailableError`.

    Attributes:
        name: Where it is, without any password.
        clock: The SQL for its time, in seconds since 1970. Leases expire by it, so that every replica agrees.
    """

    def __init__(self, location: Path | str, *, read_only: bool = False) -> None:
        """Connect, and bring an older schema up to date. `read_only` writes nothing else, and creates no database."""
        self.name = display_name(location)
        if read_only and isinstance(location, Path) and not location.exists():
            raise self._no_queue()
        with self._as_unavailable(OSError):
            self._dialect = _dialect(location, read_only)
        self.clock = sa.literal_column(self._dialect.clock, sa.Double)
        try:
            with self._transaction(write=False) as connection:
                revision = _revision(connection)
            if read_only and revision is None:
                raise self._no_queue()
            if (revision or "") >= REVISION:
                self._check_schema(revision)
            elif read_only:
                Database(location).close()  # these connections cannot write, so others migrate
            else:
                self._migrate()
                if revision is not None:
                    self.scrub()  # earlier versions left bytes of the texts that they erased
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """Open a transaction. A reader sees one snapshot, and a writer's work is on disk when the block ends."""
        with self._transaction(write=write) as connection:
            self._check_schema(connection.scalar(sa.select(_versions)))
            yield connection

    def lock_all(self, connection: sa.Connection) -> None:
        """Keep out whoever else migrates, creates a queue or writes to all, until this transaction ends."""
        self._dialect.lock_all(connection)

    def scrub(self) -> str | None:
        """Remove the bytes of every row deleted so far. Call it after an erasure has committed, outside a transaction.

        Return None if no byte remains in the database's files. Otherwise, return sentences for the user that say where
        they remain and until when. Either way the rows are erased, so this raises nothing.

        SQLite rewrites its file. Behind a reader, such as a backup, this returns after two seconds, and whichever
        process has the database open for writing finishes once the reader has left. PostgreSQL never returns None.
        """
        return self._dialect.scrub()

    def close(self) -> None:
        """Disconnect. Threads that are still waiting for PostgreSQL fail."""
        self._dialect.close()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        with self._as_unavailable(), self._dialect.transaction(write=write) as connection:
            yield connection

    @contextmanager
    def _as_unavailable(self, *others: type[Exception]) -> Iterator[None]:
        failures: tuple[type[Exception], ...] = (exc.DBAPIError, exc.TimeoutError, *others)
        try:
            yield
        except exc.IntegrityError, exc.DataError:
            raise
        except failures as error:
            reason = reason_of(error)
            raise UnavailableError(
                f"The queue's database, {self.name}, cannot be used: {reason}. Fix that, or choose another with --db."
            ) from None

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        with self._transaction(write=True) as connection:
            self.lock_all(connection)
            if (_revision(connection) or "") < REVISION:
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", "affineur.annotation.store:migrations")
                command.upgrade(config, "head")

    def _check_schema(self, revision: str | None) -> None:
        if revision != REVISION:
            remedy = "Upgrade Affineur" if (revision or "") > REVISION else "`affineur serve` migrates it"
            raise UnavailableError(f"{self.name} has schema {revision}, and this Affineur reads {REVISION}. {remedy}.")

    def _no_queue(self) -> NotFoundError:
        return NotFoundError(f"There is no queue in {self.name}. Check --db, or start one with `affineur queue add`.")


def batches[Value](values: Sequence[Value]) -> Iterator[Sequence[Value]]:
    """Cut a list to what one statement may hold."""
    return (values[start : start + MAX_PARAMETERS] for start in range(0, len(values), MAX_PARAMETERS))


def _revision(connection: sa.Connection) -> str | None:
    return connection.scalar(sa.select(_versions)) if sa.inspect(connection).has_table(_versions.name) else None


def _dialect(location: Path | str, read_only: bool) -> Dialect:
    if isinstance(location, Path):
        return SQLite(location, read_only)
    from affineur.annotation.store.postgresql import PostgreSQL

    return PostgreSQL(location)
