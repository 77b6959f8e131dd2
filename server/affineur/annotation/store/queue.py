"""One task's queue in a database, and the transactions on it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sqlalchemy as sa

from affineur.annotation.label_list import LabelList
from affineur.annotation.store.database import Database, batches
from affineur.annotation.store.tables import items, models, queues, texts
from affineur.bundle import Bundle
from affineur.tasks import MultiLabel, SingleLabel, Task
from affineur.types import Floats, Text

Row = sa.Row[*tuple[Any, ...]]


@dataclass(frozen=True)
class Scorer:
    """A model, as far as it takes to read its stored logits."""

    id: int
    version: str
    weights: str
    truncation: str | None
    labels: list[str]  # the queue's present name for each logit, so merged ones repeat; none without a head
    temperatures: Floats
    task: Task
    last_answer: int  # the id of the last one that may have trained it

    def is_of(self, bundle: Bundle) -> bool:
        return gives_logits_of(bundle, self.weights, self.truncation)

    def logits(self, stored: Sequence[bytes]) -> Floats:
        return np.frombuffer(b"".join(stored), "<f4").reshape(len(stored), len(self.labels))

    def calibrate(self, logits: Floats) -> tuple[Floats, Floats]:
        """Return calibrated probabilities [texts, labels] and margins [texts]."""
        probabilities = self.task.probabilities(logits, self.temperatures)
        return probabilities, self.task.margins(probabilities, self.temperatures)

    def by_label(self, probabilities: Floats) -> dict[str, float]:
        """Name one text's probabilities. Merged classes add up, unless a text may have several."""
        chances: dict[str, float] = {}
        for label, chance in zip(self.labels, probabilities.tolist(), strict=True):
            other = chances.get(label, 0.0)
            chances[label] = max(chance, other) if self.task.multi_label else chance + other
        return chances


class Transaction:
    """A transaction on one queue. `state` is the queue's row, and `now` the database's time when it began."""

    def __init__(self, connection: sa.Connection, state: Row, now: float) -> None:
        self.connection, self.state, self.now = connection, state, now
        self.queue_id: int = state.id

    def rows(self, query: sa.Executable) -> Sequence[Row]:
        return self.connection.execute(query).all()

    def values(self, query: sa.Executable) -> list[Any]:
        return list(self.connection.scalars(query))

    def count(self, source: sa.FromClause, *conditions: sa.ColumnElement[bool]) -> int:
        return self.connection.scalar(sa.select(sa.func.count()).select_from(source).where(*conditions)) or 0

    def insert(self, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(table.insert(), rows)

    def update_texts(self, ids: Sequence[int], **values: object) -> None:
        for batch in batches(ids):
            self.connection.execute(texts.update().where(texts.c.id.in_(batch)).values(values))

    def set(self, **values: object) -> None:
        """Change the queue's row."""
        change = queues.update().where(queues.c.id == self.queue_id).values(values)
        self.state = self.connection.execute(change.returning(queues)).one()

    def increase(self, **amounts: int) -> None:
        if any(amounts.values()):
            self.set(**{name: queues.c[name] + amount for name, amount in amounts.items()})

    def texts_by_id(self, ids: Sequence[str]) -> dict[str, Row]:
        """Find texts by the id of any of their copies."""
        query = sa.select(items.c.id.label("asked"), texts).join(texts).where(items.c.queue_id == self.queue_id)
        return {row.asked: row for batch in batches(ids) for row in self.rows(query.where(items.c.id.in_(batch)))}

    def texts_by_digest(self, digests: Sequence[bytes]) -> dict[bytes, Row]:
        query = sa.select(texts.c.digest, texts.c.id, texts.c.collected).where(texts.c.queue_id == self.queue_id)
        found = (self.rows(query.where(texts.c.digest.in_(batch))) for batch in batches(digests))
        return {row.digest: row for rows in found for row in rows}

    def surviving(self, ids: Sequence[int], *conditions: sa.ColumnElement[bool]) -> frozenset[int]:
        """Of texts that an earlier transaction read, return those that are still there."""
        query = sa.select(texts.c.id).where(*conditions)
        return frozenset(id_ for batch in batches(ids) for id_ in self.values(query.where(texts.c.id.in_(batch))))

    @property
    def labels(self) -> LabelList:
        return LabelList(self.state.labels, self.state.successors)

    @cached_property
    def scorer(self) -> Scorer | None:
        """The model whose scores count."""
        row = self.connection.execute(models.select().where(models.c.id == self.state.model_id)).first()
        if row is None:
            return None
        labels = list(map(self.labels.current, row.labels))
        return Scorer(
            id=row.id,
            version=row.version,
            weights=row.weights,
            truncation=row.truncation,
            labels=labels,
            temperatures=np.array(row.temperatures),
            task=SingleLabel(labels) if row.thresholds is None else MultiLabel(labels, row.thresholds),
            last_answer=row.last_answer,
        )


@dataclass(frozen=True)
class Queue:
    database: Database
    id: int
    name: str

    def reading(self) -> AbstractContextManager[Transaction]:
        return self._turn(write=False)

    def writing(self) -> AbstractContextManager[Transaction]:
        """Writers of a queue take turns, across threads, processes and machines. So none should compute for long."""
        return self._turn(write=True)

    @contextmanager
    def _turn(self, write: bool) -> Iterator[Transaction]:
        with self.database.transaction(write=write) as connection:
            yield self.begin(connection, write)

    def begin(self, connection: sa.Connection, write: bool) -> Transaction:
        query = queues.select().where(queues.c.id == self.id)
        state = connection.execute(query.with_for_update() if write else query).one()
        return Transaction(connection, state, connection.execute(sa.select(self.database.clock)).scalar_one())


@contextmanager
def writing_all(database: Database) -> Iterator[list[Transaction]]:
    """Open one transaction on every queue. They are locked in order, so that two of these cannot block each other."""
    with database.transaction(write=True) as connection:
        database.lock_all(connection)
        found = connection.execute(sa.select(queues.c.id, queues.c.name).order_by(queues.c.id)).all()
        yield [Queue(database, *row).begin(connection, write=True) for row in found]


def truncation_of(bundle: Bundle) -> str:
    return f"{bundle.manifest.max_tokens} {bundle.manifest.truncation_side}"


def gives_logits_of(bundle: Bundle, weights: str, truncation: str | None) -> bool:
    """Tell whether a bundle gives the logits of a stored model, whatever their calibrations."""
    return weights == bundle.weights and truncation in (None, truncation_of(bundle))


def on_lease(turn: Transaction) -> sa.ColumnElement[bool]:
    return sa.and_(texts.c.queue_id == turn.queue_id, texts.c.held_until > turn.now)


def text_of(row: Row) -> Text:
    text: Text = row.text if row.text_pair is None else (row.text, row.text_pair)
    return text


def with_metadata(source: sa.FromClause) -> sa.Join:
    """Join texts to the item under whose id they are handed out."""
    return source.join(items, (items.c.text_id == texts.c.id) & (items.c.id == texts.c.item))
