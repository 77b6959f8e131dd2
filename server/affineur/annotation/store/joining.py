"""Which queue a bundle or a command works on. A database holds one for each classification problem."""

import itertools
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from affineur.annotation.options import AUDIT_SHARE, DEFAULT_CAPACITY
from affineur.annotation.records import name_problem
from affineur.annotation.store import models, tables
from affineur.annotation.store.database import Database
from affineur.annotation.store.labels import has_label
from affineur.annotation.store.queue import DbRow, Queue, Transaction
from affineur.annotation.store.tables import queues, texts
from affineur.bundle import Bundle
from affineur.console import listing
from affineur.errors import InputError, NotFoundError
from affineur.types import Device


def join(database: Database, bundle: Bundle, device: Device = "cpu", name: str | None = None) -> Queue:
    """Return the queue that a server of this bundle uses, and make the bundle its model.

    With a name, that is the queue of that name. Without one, it is the first of these that exists: the queue that the
    bundle has served, that of a relative, or one that no bundle has served. If there is none, one is created.
    """
    with database.transaction(write=True) as connection:
        database.lock_all(connection)
        found = _all_queues(connection)
        if name:
            matches = [row for row in found if row.name == name]
        else:
            unnamed = [row for row in found if not row.named]
            never_served = [row for row in unnamed if row.model_id is None]
            matches = (
                _served_by(connection, unnamed, bundle)
                or _served_by_relative(connection, unnamed, bundle)
                or never_served
            )
        row = matches[0] if matches else _create(connection, name, found)
        queue = Queue(database, row.id, row.name)
        models.adopt(queue.begin(connection, write=True), bundle, device)
    return queue


def find(database: Database, name: str | None = None, *, create: bool = False, bundle: Bundle | None = None) -> Queue:
    """Return the queue that a command uses. It never guesses among several.

    With a name, that is the queue of that name. Without one, it is the only queue that `bundle` has served, or else
    the only queue. If `create` is set and there is none, one is made, which will take its labels from its first bundle.
    """
    with database.transaction(write=create) as connection:
        if create:
            database.lock_all(connection)
        found = _all_queues(connection)
        if bundle and not name:
            served = _served_by(connection, found, bundle)
            matches = [row for row in served if _holds_texts(connection, row)] or served
            wanted = f"queue that {bundle.path} has served"
        else:
            matches = [row for row in found if not name or row.name == name]
            wanted = "such queue"
        if create and not matches:
            matches = [_create(connection, name, found)]
    if len(matches) == 1:
        return Queue(database, matches[0].id, matches[0].name)
    choices = "".join(f"\n  {_describe(row)}" for row in found)
    if matches:
        raise InputError(f"{database.name} holds several queues. Choose one with --queue:{choices}")
    raise NotFoundError(f"{database.name} has no {wanted}. Check --db and --queue.{choices}")


def notice(transaction: Transaction) -> str | None:
    """Return advice if this queue has no label yet, and an earlier one may be the queue that its user meant."""
    state = transaction.state
    if state.named or transaction.any_text(has_label(transaction)):
        return None
    alike = [
        row.name
        for row in _all_queues(transaction.connection)
        if row.id < state.id
        and row.multi_label == state.multi_label
        and not set(state.labels).isdisjoint([*row.labels, *row.successors])
        and _holds_texts(transaction.connection, row)
    ]
    if not alike:
        return None
    return (
        f"This model has a new queue, {state.name!r}, as it is not related to the model of an earlier one. "
        f"The texts and labels of {listing(alike, 5)} are still there. "
        f"To go on with them, serve this bundle with --queue {alike[-1]!r}."
    )


def _served_by(connection: sa.Connection, among: Sequence[DbRow], bundle: Bundle) -> list[DbRow]:
    """Return the queues that know a bundle's weights."""
    return _with_model(connection, among, lambda model: model.weights == bundle.weights)


def _served_by_relative(connection: sa.Connection, among: Sequence[DbRow], bundle: Bundle) -> list[DbRow]:
    """Return the queues that know a relative of a bundle, and whose task it could be for."""
    lineage = set(bundle.lineage)
    fitting = [row for row in among if models.fits(row, bundle)]
    return _with_model(connection, fitting, lambda model: not lineage.isdisjoint([model.weights, *model.lineage]))


def _with_model(connection: sa.Connection, among: Sequence[DbRow], wanted: Callable[[DbRow], bool]) -> list[DbRow]:
    """Return the queues that have such a model, starting with the one that it joined last."""
    by_id = {row.id: row for row in among}
    query = tables.models.select().where(tables.models.c.queue_id.in_(by_id)).order_by(tables.models.c.id.desc())
    queue_ids = dict.fromkeys(model.queue_id for model in connection.execute(query) if wanted(model))
    return [by_id[queue_id] for queue_id in queue_ids]


def _holds_texts(connection: sa.Connection, queue: DbRow) -> bool:
    return connection.scalar(sa.select(texts.c.id).where(texts.c.queue_id == queue.id).limit(1)) is not None


def _all_queues(connection: sa.Connection) -> Sequence[DbRow]:
    return connection.execute(queues.select().order_by(queues.c.id)).all()


def _describe(queue: DbRow) -> str:
    labels = listing(queue.labels, limit=5) or "no labels yet"
    return f"{queue.name}: {labels}; {queue.pending:,} pending"


def _create(connection: sa.Connection, name: str | None, others: Sequence[DbRow]) -> DbRow:
    if name and (problem := name_problem(name)):
        raise InputError(f"--queue {problem}.")
    taken = {row.name for row in others}
    free_names = (f"task-{number}" for number in itertools.count(1) if f"task-{number}" not in taken)
    insert = queues.insert().values(
        name=name or next(free_names), named=bool(name), capacity=DEFAULT_CAPACITY, audit_cutoff=AUDIT_SHARE
    )
    return connection.execute(insert.returning(queues)).one()
