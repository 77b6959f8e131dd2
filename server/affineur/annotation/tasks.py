"""Which queue a bundle or a command works on. A database holds one for each task."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import asdict

import sqlalchemy as sa

from affineur.annotation.database import Database
from affineur.annotation.options import AUDIT_SHARE, DEFAULT_CAPACITY
from affineur.annotation.queue import Queue, Row, Turn
from affineur.annotation.records import name_fault
from affineur.annotation.tables import models, queues, shortlist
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
            row = next((row for row in found if row.name == name), None)
        else:
            unnamed = sorted((row for row in found if not row.named), key=lambda row: row.model_id is None)
            row = next((row for row in unnamed if _same_task(connection, row, bundle)), None)
        row = row or _create(connection, name, found)
        state = connection.execute(queues.select().where(queues.c.id == row.id).with_for_update()).one()
        adopt(Turn(connection, state, 0), bundle, device)
    return Queue(database, row.id, row.name)


def find(database: Database, name: str | None = None, *, create: bool = False) -> Queue:
    """Return the queue of that name, or the only one. A queue created here takes its labels from its first bundle."""
    with database.transaction(write=create) as connection:
        if create:
            database.lock_all(connection)
        found = _queues(connection)
        matches = [row for row in found if name in (None, row.name)]
        if create and not matches:
            matches = [_create(connection, name, found)]
    if len(matches) == 1:
        return Queue(database, matches[0].id, matches[0].name)
    choices = "".join(f"\n  {row.name}: {listing(row.labels, limit=5) or 'no labels yet'}" for row in found)
    if matches:
        raise InputError(f"{database.name} holds several queues. Choose one with --queue:{choices}")
    raise NotFoundError(f"{database.name} has no such queue. Check --db and --queue.{choices}")


def adopt(turn: Turn, bundle: Bundle, device: Device) -> None:
    """Make a bundle the queue's model. Other models' scores stop counting at once, and are replaced in time."""
    manifest, state = bundle.manifest, turn.state
    known = sa.select(models.c.id).where(models.c.queue_id == turn.queue_id, models.c.version == bundle.version)
    if (model_id := turn.connection.scalar(known)) is None:
        ours, theirs, multi_label = set(manifest.labels), set(state.labels), manifest.task == "multi-label"
        if state.model_id and (multi_label != state.multi_label or not (ours <= theirs or theirs <= ours)):
            raise ConflictError(
                f"The queue {state.name!r} is for another task: its labels are {listing(state.labels, 10)}, and this "
                f"{manifest.task} bundle's are {listing(manifest.labels, 10)}. Choose another --queue."
            )
        turn.set(labels=list(dict.fromkeys([*state.labels, *manifest.labels])), multi_label=multi_label)
        model_id = _register(turn, bundle, device)
    if model_id != state.model_id:
        turn.connection.execute(shortlist.delete().where(shortlist.c.queue_id == turn.queue_id))
        turn.set(model_id=model_id, scored_to=0, unranked=1, shortlisted=0)


def file_columns(turn: Turn) -> Columns:
    """Return the columns that the queue's model was trained on."""
    found = turn.connection.scalar(sa.select(models.c.file_columns).where(models.c.id == turn.state.model_id))
    return Columns(tuple(found["text"]), found["pair"], found["label"]) if found else Columns()


def _same_task(connection: sa.Connection, queue: Row, bundle: Bundle) -> bool:
    manifest = bundle.manifest
    served = connection.execute(models.select().where(models.c.queue_id == queue.id)).all()
    if not served or any(model.version == bundle.version for model in served):
        return True
    if set(queue.labels) != set(manifest.labels) or queue.multi_label != (manifest.task == "multi-label"):
        return False
    return not all(map(ANONYMOUS.fullmatch, manifest.labels)) or any(m.weights == _weights(bundle) for m in served)


def _register(turn: Turn, bundle: Bundle, device: Device) -> int:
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
    )
    return int(turn.connection.execute(model.returning(models.c.id)).scalar_one())


def _weights(bundle: Bundle) -> str:
    return hashlib.sha256("".join(sorted(bundle.manifest.files.values())).encode()).hexdigest()[:16]


def _queues(connection: sa.Connection) -> Sequence[Row]:
    return connection.execute(queues.select().order_by(queues.c.id)).all()


def _create(connection: sa.Connection, name: str | None, others: Sequence[Row]) -> Row:
    if name and (fault := name_fault(name)):
        raise InputError(f"--queue {fault}.")
    taken = {row.name for row in others}
    numbered = next(free for n in range(1, len(taken) + 2) if (free := f"task-{n}") not in taken)
    values = {"name": name or numbered, "named": bool(name), "capacity": DEFAULT_CAPACITY, "audit_cutoff": AUDIT_SHARE}
    return connection.execute(queues.insert().values(values).returning(queues)).one()
