"""One task's queue in a database, and the transactions on it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa

from affineur.annotation.label_list import LabelList
from affineur.annotation.records import as_text
from affineur.annotation.store.database import Database, batches
from affineur.annotation.store.stored_model import StoredModel
from affineur.annotation.store.tables import items, models, queues, texts
from affineur.tasks import make_task
from affineur.types import TaskName, Text

DbRow = sa.Row[*tuple[Any, ...]]
Condition = sa.ColumnElement[bool]


class Transaction:
    """A transaction on one queue. `Queue.reading` and `Queue.writing` make it.

    Attributes:
        state: The queue's row of `queues`. `set` and `increase` keep it up to date.
        now: The database's time when the transaction began, in seconds since 1970.
    """

    def __init__(self, connection: sa.Connection, state: DbRow, now: float) -> None:
        self.connection = connection
        self.state = state
        self.now = now
        self.queue_id: int = state.id

    def execute(self, statement: sa.Executable, parameters: Sequence[dict[str, Any]] | None = None) -> sa.Result[Any]:
        """Run a statement, once for each of `parameters` if there are any."""
        return self.connection.execute(statement, parameters)

    def rows(self, query: sa.Executable) -> Sequence[DbRow]:
        """Return all the rows of a query."""
        return self.connection.execute(query).all()

    def values(self, query: sa.Executable) -> list[Any]:
        """Return the first column of a query."""
        return list(self.connection.scalars(query))

    def value(self, query: sa.Executable) -> Any:
        """Return the first column of a query's first row, or None if it has no row."""
        return self.connection.scalar(query)

    def count(self, source: sa.FromClause, *conditions: Condition) -> int:
        """Count the rows that meet the conditions."""
        return self.value(sa.select(sa.func.count()).select_from(source).where(*conditions)) or 0

    def any_text(self, condition: Condition) -> bool:
        """Tell whether a row of `texts` meets a condition, without counting them all."""
        return self.value(sa.select(texts.c.id).where(condition).limit(1)) is not None

    def insert(self, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
        """Insert rows, if there are any."""
        if rows:
            self.execute(table.insert(), rows)

    def update_texts(self, text_ids: Sequence[int], **values: object) -> None:
        """Give these rows of `texts` the same new values."""
        for batch in batches(text_ids):
            self.execute(texts.update().where(texts.c.id.in_(batch)).values(values))

    def set(self, **values: object) -> None:
        """Change columns of the queue's row."""
        change = queues.update().where(queues.c.id == self.queue_id).values(values)
        self.state = self.execute(change.returning(queues)).one()

    def increase(self, **amounts: int) -> None:
        """Add to counters of the queue's row. An amount may be negative."""
        if any(amounts.values()):
            self.set(**{name: queues.c[name] + amount for name, amount in amounts.items()})

    def texts_by_id(self, ids: Sequence[str]) -> dict[str, DbRow]:
        """Find rows of `texts` by the id of any of their copies. Unknown ids are left out."""
        query = sa.select(items.c.id.label("asked"), texts).join(texts).where(items.c.queue_id == self.queue_id)
        return {row.asked: row for row in self.rows_among(query, items.c.id, ids)}

    def texts_by_digest(self, digests: Sequence[bytes]) -> dict[bytes, DbRow]:
        """Find the `id` and `collected` of texts by their digests. Unknown digests are left out."""
        query = sa.select(texts.c.digest, texts.c.id, texts.c.collected).where(texts.c.queue_id == self.queue_id)
        return {row.digest: row for row in self.rows_among(query, texts.c.digest, digests)}

    def existing(self, text_ids: Sequence[int], *conditions: Condition) -> frozenset[int]:
        """Return those of these texts that are still stored, and meet the conditions."""
        query = sa.select(texts.c.id).where(*conditions)
        return frozenset(row.id for row in self.rows_among(query, texts.c.id, text_ids))

    def rows_among(
        self, query: sa.Select[*tuple[Any, ...]], column: sa.Column[Any], values: Sequence[Any]
    ) -> list[DbRow]:
        """Return the rows of a query whose `column` is one of `values`, however many those are."""
        return [row for batch in batches(values) for row in self.rows(query.where(column.in_(batch)))]

    @property
    def room(self) -> int:
        """How many more unlabelled texts the pool may hold."""
        return int(max(0, self.state.capacity - self.state.pending))

    @property
    def labels(self) -> LabelList:
        """The labels that annotators choose from."""
        return LabelList(self.state.labels, self.state.successors, self.state.multi_label)

    @cached_property
    def model(self) -> StoredModel | None:
        """The model whose scores count, or None until a bundle has served the queue. It is read only once."""
        row = self.execute(models.select().where(models.c.id == self.state.model_id)).first()
        if row is None:
            return None
        task_name: TaskName = "multi-label" if self.state.multi_label else "single-label"
        labels = [self.labels.current(label) for label in row.labels]
        return StoredModel(
            id=row.id,
            version=row.version,
            weights=row.weights,
            truncation=row.truncation,
            task=make_task(task_name if labels else "embedding", labels, row.thresholds or ()),
            temperatures=np.array(row.temperatures),
            last_answer=row.last_answer,
        )


@dataclass(frozen=True)
class Queue:
    """A queue of an open database. `joining` finds or creates one."""

    database: Database
    id: int
    name: str

    def reading(self) -> AbstractContextManager[Transaction]:
        """Open a transaction that sees one snapshot, and holds up no writer."""
        return self._transaction(write=False)

    def writing(self) -> AbstractContextManager[Transaction]:
        """Open a transaction that locks the queue against other writers, on any machine. Keep it short."""
        return self._transaction(write=True)

    def begin(self, connection: sa.Connection, *, write: bool) -> Transaction:
        """Work on this queue in a transaction that is already open. To write is to lock the queue's row."""
        query = queues.select().where(queues.c.id == self.id)
        state = connection.execute(query.with_for_update() if write else query).one()
        now = connection.execute(sa.select(self.database.clock)).scalar_one()
        return Transaction(connection, state, now)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Transaction]:
        with self.database.transaction(write=write) as connection:
            yield self.begin(connection, write=write)


@contextmanager
def writing_all(database: Database) -> Iterator[list[Transaction]]:
    """Open one transaction on every queue. They are locked in order, so that two of these cannot block each other."""
    with database.transaction(write=True) as connection:
        database.lock_all(connection)
        found = connection.execute(sa.select(queues.c.id, queues.c.name).order_by(queues.c.id)).all()
        yield [Queue(database, row.id, row.name).begin(connection, write=True) for row in found]


def on_lease(transaction: Transaction) -> Condition:
    """Return the condition that a row of `texts` is in this queue, and that an annotator holds it."""
    return sa.and_(texts.c.queue_id == transaction.queue_id, texts.c.held_until > transaction.now)


def not_on_lease(transaction: Transaction) -> Condition:
    """Return the condition that nobody holds a row of `texts`, whichever queue it is in."""
    return sa.func.coalesce(texts.c.held_until, 0) <= transaction.now


def text_of(row: DbRow) -> Text:
    """Return the text, or the pair, of a row of `texts`."""
    return as_text(row.text, row.text_pair)


def with_metadata(source: sa.FromClause) -> sa.Join:
    """Join texts to the item under whose id they are handed out."""
    return source.join(items, (items.c.text_id == texts.c.id) & (items.c.id == texts.c.item))
