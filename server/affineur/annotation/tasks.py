"""Which queue a bundle or a command works on. A database holds one for each task."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict

import sqlalchemy as sa

from affineur.annotation import shortlist
from affineur.annotation.database import Database
from affineur.annotation.label_list import LabelList
from affineur.annotation.options import AUDIT_SHARE, DEFAULT_CAPACITY, LEADER_SECONDS
from affineur.annotation.queue import Queue, Row, Turn
from affineur.annotation.records import name_fault
from affineur.annotation.tables import answers, models, queues
from affineur.bundle import Bundle
from affineur.calibration import temperature_table
from affineur.choices import Device
from affineur.errors import ConflictError, InputError, NotFoundError
from affineur.files.names import listing
from affineur.texts import Columns

ANONYMOUS = re.compile(
    r"(label|class)?[_ -]?\d+(\.0)?|yes|no|oui|non|true|false|vrai|faux|pos|neg|posit(ive|if)|n[eé]gat(ive|if)", re.I
)
"""Labels that say nothing of their task: two models that share them may have nothing else in common."""


def join(database: Database, bundle: Bundle, device: Device = "cpu", name: str | None = None) -> Queue:
    """Return the queue of a bundle's task, created if need be, and make that bundle the one whose scores count."""
    with database.transaction(write=True) as connection:
        database.lock_all(connection)
        found = _queues(connection)
        if name:
            matches = [row for row in found if row.name == name]
        else:
            unnamed = sorted((row for row in found if not row.named), key=lambda row: row.model_id is None)
            matches = [row for row in unnamed if _knows(connection, row.id, bundle)]
            matches += [row for row in unnamed if _same_task(row, bundle)]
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
            matches = [row for row in found if _knows(connection, row.id, bundle)]
        if create and not matches:
            matches = [_create(connection, name, found)]
    if len(matches) == 1:
        return Queue(database, matches[0].id, matches[0].name)
    choices = "".join(f"\n  {row.name}: {listing(row.labels, limit=5) or 'no labels yet'}" for row in found)
    if matches:
        raise InputError(f"{database.name} holds several queues. Choose one with --queue:{choices}")
    wanted = f"queue that {bundle.path} has served" if bundle and not name else "such queue"
    raise NotFoundError(f"{database.name} has no {wanted}. Check --db and --queue.{choices}")


def adopt(turn: Turn, bundle: Bundle, device: Device) -> None:
    """Make a bundle the queue's model. Other models' scores stop counting at once, and are replaced in time."""
    if (model_id := register(turn, bundle, device)) != turn.state.model_id:
        shortlist.clear(turn)
        turn.set(model_id=model_id, scored_to=0, leader=None, led_until=turn.now + LEADER_SECONDS)


def register(turn: Turn, bundle: Bundle, device: Device) -> int:
    """Record that a bundle belongs to this queue, with any label that it brings, and return its model's id."""
    manifest, state = bundle.manifest, turn.state
    known = sa.select(models.c.id).where(models.c.queue_id == turn.queue_id, models.c.version == bundle.version)
    if (model_id := turn.connection.scalar(known)) is not None:
        return int(model_id)
    ours, multi_label = list(map(turn.labels.current, manifest.labels)), manifest.task == "multi-label"
    nested = set(ours) <= set(state.labels) or set(ours) >= set(state.labels)
    if state.model_id and (multi_label != state.multi_label or not nested):
        raise ConflictError(
            f"The queue {state.name!r} is for another task: its labels are {listing(state.labels, 10)}, and this "
            f"{manifest.task} bundle's are {listing(manifest.labels, 10)}. Choose another --queue."
        )
    if (labels := list(dict.fromkeys([*state.labels, *ours]))) != state.labels:
        shortlist.clear(turn)
    turn.set(labels=labels, multi_label=multi_label)
    return _insert_model(turn, bundle, device)


def relabel(turn: Turn, change: Callable[[LabelList], LabelList]) -> LabelList:
    """Change the list of labels, and return it."""
    if (changed := change(turn.labels)) != turn.labels:
        turn.set(**asdict(changed))
        shortlist.clear(turn)
    return changed


def file_columns(turn: Turn) -> Columns:
    """Return the columns that the queue's model was trained on."""
    found = turn.connection.scalar(sa.select(models.c.file_columns).where(models.c.id == turn.state.model_id))
    return Columns(tuple(found["text"]), found["pair"], found["label"]) if found else Columns()


def _knows(connection: sa.Connection, queue_id: int, bundle: Bundle) -> bool:
    known = sa.exists().where(models.c.queue_id == queue_id, models.c.weights == _weights(bundle))
    return bool(connection.scalar(sa.select(known)))


def _same_task(queue: Row, bundle: Bundle) -> bool:
    if queue.model_id is None:
        return True
    labels, multi_label = bundle.manifest.labels, bundle.manifest.task == "multi-label"
    same = LabelList(queue.labels, queue.successors).currents(labels) == sorted(queue.labels)
    return same and queue.multi_label == multi_label and not all(map(ANONYMOUS.fullmatch, labels))


def _insert_model(turn: Turn, bundle: Bundle, device: Device) -> int:
    manifest, variant = bundle.manifest, bundle.variant(device)
    layers = variant.stages[-1].layers
    model = models.insert().values(
        queue_id=turn.queue_id,
        version=bundle.version,
        weights=_weights(bundle),
        labels=[] if manifest.task == "embedding" else manifest.labels,
        temperatures=temperature_table(variant.calibration.temperatures, layers)[layers].tolist(),
        thresholds=manifest.label_thresholds if manifest.task == "multi-label" else None,
        file_columns=asdict(manifest.columns),
        last_answer=sa.select(sa.func.coalesce(sa.func.max(answers.c.id), 0)).scalar_subquery(),
    )
    return int(turn.connection.execute(model.returning(models.c.id)).scalar_one())


def _weights(bundle: Bundle) -> str:
    manifest = bundle.manifest
    return hashlib.sha256("\0".join([*sorted(manifest.files.values()), *manifest.labels]).encode()).hexdigest()[:16]


def _queues(connection: sa.Connection) -> Sequence[Row]:
    return connection.execute(queues.select().order_by(queues.c.id)).all()


def _create(connection: sa.Connection, name: str | None, others: Sequence[Row]) -> Row:
    if name and (fault := name_fault(name)):
        raise InputError(f"--queue {fault}.")
    taken = {row.name for row in others}
    numbered = next(free for n in range(1, len(taken) + 2) if (free := f"task-{n}") not in taken)
    values = {"name": name or numbered, "named": bool(name), "capacity": DEFAULT_CAPACITY, "audit_cutoff": AUDIT_SHARE}
    return connection.execute(queues.insert().values(values).returning(queues)).one()
