"""Which queue a bundle or a command works on. A database holds one for each task."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

import sqlalchemy as sa

from affineur.annotation.label_list import LabelList
from affineur.annotation.options import AUDIT_SHARE, DEFAULT_CAPACITY
from affineur.annotation.records import name_fault
from affineur.annotation.store import models, shortlist, tables
from affineur.annotation.store.database import Database
from affineur.annotation.store.labels import has_label
from affineur.annotation.store.queue import Queue, Row, Transaction
from affineur.annotation.store.tables import queues, texts
from affineur.bundle import Bundle
from affineur.errors import ConflictError, InputError, NotFoundError
from affineur.files.names import listing
from affineur.types import Columns, Device


def join(database: Database, bundle: Bundle, device: Device = "cpu", name: str | None = None) -> Queue:
    """Return the queue of that name, or else the bundle's by descent, or else a new one. Make the bundle its model."""
    with database.transaction(write=True) as connection:
        database.lock_all(connection)
        found = _queues(connection)
        if name:
            matches = [row for row in found if row.name == name]
        else:
            unnamed = [row for row in found if not row.named]
            unclaimed = [row for row in unnamed if row.model_id is None]
            matches = _served(connection, unnamed, bundle) or _related(connection, unnamed, bundle) or unclaimed
        row = matches[0] if matches else _create(connection, name, found)
        queue = Queue(database, row.id, row.name)
        adopt(queue.begin(connection, write=True), bundle, device)
    return queue


def find(database: Database, name: str | None = None, *, create: bool = False, bundle: Bundle | None = None) -> Queue:
    """Return the queue of that name, or else the only one, or the only one that `bundle` has served.

    A queue created here takes its labels from its first bundle.
    """
    with database.transaction(write=create) as connection:
        if create:
            database.lock_all(connection)
        found = _queues(connection)
        matches = [row for row in found if name in (None, row.name)]
        if bundle and not name:
            matches = _served(connection, found, bundle)
            matches = [row for row in matches if _holds_texts(connection, row)] or matches
        if create and not matches:
            matches = [_create(connection, name, found)]
    if len(matches) == 1:
        return Queue(database, matches[0].id, matches[0].name)
    choices = "".join(
        f"\n  {row.name}: {listing(row.labels, limit=5) or 'no labels yet'}; {row.pending:,} pending" for row in found
    )
    if matches:
        raise InputError(f"{database.name} holds several queues. Choose one with --queue:{choices}")
    wanted = f"queue that {bundle.path} has served" if bundle and not name else "such queue"
    raise NotFoundError(f"{database.name} has no {wanted}. Check --db and --queue.{choices}")


def adopt(turn: Transaction, bundle: Bundle, device: Device) -> None:
    """Make a bundle the queue's model. Other models' scores stop counting at once, and are replaced in time."""
    models.make_current(turn, register(turn, bundle, device), bundle, device)


def register(turn: Transaction, bundle: Bundle, device: Device) -> int:
    """Record that a bundle belongs to this queue, with any label that it brings, and return its model's id."""
    manifest, state = bundle.manifest, turn.state
    if known := models.find(turn, bundle):
        models.extend_lineage(turn, known, bundle)
        return int(known.id)
    if not _fits(state, bundle):
        raise ConflictError(
            f"The queue {state.name!r} is for another task: its labels are {listing(state.labels, 10)}, and this "
            f"{manifest.task} bundle's are {listing(manifest.labels, 10)}. Choose another --queue, or bring the labels "
            "into line with `affineur queue labels`."
        )
    if (labels := list(dict.fromkeys([*state.labels, *map(turn.labels.current, manifest.labels)]))) != state.labels:
        shortlist.clear(turn)
    turn.set(labels=labels, multi_label=manifest.task == "multi-label")
    return models.insert(turn, bundle, device)


def notice(turn: Transaction) -> str | None:
    """Tell whoever has a queue without a label yet that an earlier one may be the queue that they meant."""
    state = turn.state
    if state.named or turn.values(sa.select(texts.c.id).where(has_label(turn)).limit(1)):
        return None
    alike = [
        row.name
        for row in _queues(turn.connection)
        if row.id < state.id
        and row.multi_label == state.multi_label
        and not set(state.labels).isdisjoint([*row.labels, *row.successors])
        and _holds_texts(turn.connection, row)
    ]
    if not alike:
        return None
    return (
        f"This model has a new queue, {state.name!r}: a bundle joins another only by descent or by name. "
        f"The texts and labels of {listing(alike, 5)} are still there. "
        f"To go on with them, serve this bundle with --queue {alike[-1]!r}."
    )


def relabel(turn: Transaction, change: Callable[[LabelList], LabelList]) -> LabelList:
    """Change the list of labels, and return it."""
    if (changed := change(turn.labels)) != turn.labels:
        turn.set(**asdict(changed))
        shortlist.clear(turn)
    return changed


def file_columns(turn: Transaction) -> Columns:
    """Return the columns that the queue's model was trained on."""
    query = sa.select(tables.models.c.file_columns).where(tables.models.c.id == turn.state.model_id)
    found = turn.connection.scalar(query)
    return Columns(tuple(found["text"]), found["pair"], found["label"]) if found else Columns()


def _served(connection: sa.Connection, among: Sequence[Row], bundle: Bundle) -> list[Row]:
    """Return the queues that know a bundle's weights."""
    return _with_model(connection, among, lambda model: model.weights == bundle.weights)


def _related(connection: sa.Connection, among: Sequence[Row], bundle: Bundle) -> list[Row]:
    """Return the queues that know a relative of a bundle, and whose task it could be for."""
    lineage, fitting = set(bundle.lineage), [row for row in among if _fits(row, bundle)]
    return _with_model(connection, fitting, lambda model: not lineage.isdisjoint([model.weights, *model.lineage]))


def _with_model(connection: sa.Connection, among: Sequence[Row], wanted: Callable[[Row], bool]) -> list[Row]:
    """Return the queues that have such a model, starting with the one that it joined last."""
    by_id = {row.id: row for row in among}
    query = tables.models.select().where(tables.models.c.queue_id.in_(by_id)).order_by(tables.models.c.id.desc())
    queue_ids = dict.fromkeys(model.queue_id for model in connection.execute(query) if wanted(model))
    return [by_id[queue_id] for queue_id in queue_ids]


def _fits(queue: Row, bundle: Bundle) -> bool:
    """Tell whether a bundle could be for a queue's task: it only adds labels, or only lacks some."""
    ours, theirs = set(LabelList(queue.labels, queue.successors).currents(bundle.manifest.labels)), set(queue.labels)
    same_kind = queue.multi_label == (bundle.manifest.task == "multi-label")
    return queue.model_id is None or (same_kind and (ours <= theirs or ours >= theirs))


def _holds_texts(connection: sa.Connection, queue: Row) -> bool:
    return connection.scalar(sa.select(texts.c.id).where(texts.c.queue_id == queue.id).limit(1)) is not None


def _queues(connection: sa.Connection) -> Sequence[Row]:
    return connection.execute(queues.select().order_by(queues.c.id)).all()


def _create(connection: sa.Connection, name: str | None, others: Sequence[Row]) -> Row:
    if name and (fault := name_fault(name)):
        raise InputError(f"--queue {fault}.")
    taken = {row.name for row in others}
    numbered = next(free for n in range(1, len(taken) + 2) if (free := f"task-{n}") not in taken)
    values = {"name": name or numbered, "named": bool(name), "capacity": DEFAULT_CAPACITY, "audit_cutoff": AUDIT_SHARE}
    return connection.execute(queues.insert().values(values).returning(queues)).one()
