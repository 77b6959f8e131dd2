"""Finding the answers that mirror another tool's annotations. Each names its annotation in `source`."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from affineur.annotation.store.queue import Queue, Transaction
from affineur.annotation.store.tables import answers, items, texts


def under(queue: Queue, prefix: str) -> list[str]:
    """Return the sources that start with this, of answers that have not been withdrawn."""
    with queue.reading() as transaction:
        query = _standing(transaction, answers.c.source).where(answers.c.source.startswith(prefix, autoescape=True))
        return transaction.values(query.distinct())


def with_metadata(queue: Queue, sources: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
    """Pair each source with the metadata of every copy of its text."""
    with queue.reading() as transaction:
        query = _standing(transaction, answers.c.source, items.c.metadata).join(items, items.c.text_id == texts.c.id)
        rows = transaction.rows_among(query, answers.c.source, sources)
    return [(row.source, row.metadata or {}) for row in rows]


def label_another_text(queue: Queue, sources: Sequence[str], digest: bytes) -> bool:
    """Tell whether any of these sources labels a text that does not have this digest."""
    with queue.reading() as transaction:
        query = _standing(transaction, answers.c.id).where(answers.c.source.in_(sources), texts.c.digest != digest)
        return bool(transaction.values(query.limit(1)))


def _standing(transaction: Transaction, *columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    query = sa.select(*columns).select_from(answers.join(texts, texts.c.id == answers.c.text_id))
    return query.where(texts.c.queue_id == transaction.queue_id, ~answers.c.withdrawn)
