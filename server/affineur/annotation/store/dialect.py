"""What `Database` needs of SQLite and of PostgreSQL, and what the two share."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

import sqlalchemy as sa

from affineur.files.table import as_json

LOCK_SECONDS = 30  # that a writer waits for the queue's lock


class Dialect(Protocol):
    """One kind of database. Its failures are SQLAlchemy's exceptions."""

    clock: str  # SQL for the seconds since 1970

    def transaction(self, *, write: bool) -> AbstractContextManager[sa.Connection]:
        """Commit when the block ends, or roll back if it raises."""

    def lock_all(self, connection: sa.Connection) -> None:
        """Wait for other callers of this method, and keep them out until the transaction ends."""

    def scrub(self) -> str | None:
        """Remove the bytes of deleted rows. Return None if that is done, or else say where they remain."""

    def close(self) -> None:
        """Close every connection."""


def create_engine(url: str, **options: Any) -> sa.Engine:
    """Return an engine that keeps parameters, which are users' texts, out of exceptions and so out of logs."""
    return sa.create_engine(url, hide_parameters=True, json_serializer=as_json, pool_timeout=LOCK_SECONDS, **options)


def reason_of(error: Exception) -> str:
    """Return the first line of the driver's message. Later lines may quote a row."""
    return str(getattr(error, "orig", error)).partition("\n")[0]
