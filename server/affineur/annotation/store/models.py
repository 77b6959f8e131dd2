"""The models that have served a queue. Bundles that give the same logits, as after a calibration, are one model."""

from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from affineur.annotation.label_list import LabelList
from affineur.annotation.options import LEADER_SECONDS
from affineur.annotation.store import shortlist
from affineur.annotation.store.queue import DbRow, Transaction
from affineur.annotation.store.relabelling import relabel
from affineur.annotation.store.stored_model import gives_same_logits, truncation_of
from affineur.annotation.store.tables import answers, models
from affineur.bundle import Bundle
from affineur.console import listing
from affineur.errors import ConflictError
from affineur.types import Columns, Device


def adopt(transaction: Transaction, bundle: Bundle, device: Device) -> None:
    """Make a bundle the queue's model.

    Another model's scores stop counting at once, and the background work replaces them. If only the calibration has
    changed, the scores stay, and it computes their margins again.
    """
    model_id = register(transaction, bundle, device)
    replaced = model_id != transaction.state.model_id
    recalibrated = transaction.value(sa.select(models.c.version).where(models.c.id == model_id)) != bundle.version
    if replaced:
        shortlist.clear(transaction)
        transaction.set(model_id=model_id, scored_to=0)
    if recalibrated:
        _update(transaction, model_id, truncation=truncation_of(bundle), **_calibration(bundle, device))
        transaction.set(margins_to=0)
    if replaced or recalibrated:  # the background work passes to a replica that has this bundle
        transaction.set(leader=None, led_until=transaction.now + LEADER_SECONDS)


def register(transaction: Transaction, bundle: Bundle, device: Device) -> int:
    """Record that a bundle belongs to this queue, add any label that it brings, and return its model's id."""
    if known := _find(transaction, bundle):
        lineage = list(dict.fromkeys([*known.lineage, *bundle.lineage]))
        if lineage != known.lineage:  # the same weights, exported again, may have more ancestors
            _update(transaction, known.id, lineage=lineage)
        return int(known.id)
    state = transaction.state
    manifest = bundle.manifest
    if not fits(state, bundle):
        task = "multi-label" if state.multi_label else "single-label"
        raise ConflictError(
            f"The queue {state.name!r} is for another task: it is {task}, and its labels are "
            f"{listing(state.labels, 10) or 'not set'}. This {manifest.task} bundle's are "
            f"{listing(manifest.labels, 10)}. Choose another --queue, or bring this one into line with "
            "`affineur queue labels`."
        )
    relabel(transaction, lambda names: names.including(manifest.labels))
    if bundle.task.has_head:
        transaction.set(multi_label=bundle.task.multi_label)
    return _insert(transaction, bundle, device)


def fits(queue: DbRow, bundle: Bundle) -> bool:
    """Tell whether a bundle could be for the task of a row of `queues`. It may add labels or lack some, not both.

    A bundle with no head suits both kinds of task.
    """
    same_kind = not bundle.task.has_head or queue.multi_label == bundle.task.multi_label
    if queue.model_id is None:
        return same_kind or not queue.multi_label  # only multi-label can have been chosen by then
    of_queue = set(queue.labels)
    of_bundle = set(LabelList(queue.labels, queue.successors).currents(bundle.manifest.labels))
    return same_kind and (of_bundle <= of_queue or of_bundle >= of_queue)


def file_columns(transaction: Transaction) -> Columns:
    """Return the columns that the queue's model was trained on."""
    found = transaction.value(sa.select(models.c.file_columns).where(models.c.id == transaction.state.model_id))
    if not found:
        return Columns()
    return Columns(text=tuple(found["text"]), pair=found["pair"], label=found["label"])


def _find(transaction: Transaction, bundle: Bundle) -> DbRow | None:
    """Return a bundle's model. Schema 0001 had a row for each calibration: prefer the current one, then the latest."""
    rows = transaction.rows(models.select().where(models.c.queue_id == transaction.queue_id))
    same = [row for row in rows if gives_same_logits(bundle, row.weights, row.truncation)]
    return max(same, key=lambda row: (row.id == transaction.state.model_id, row.id), default=None)


def _insert(transaction: Transaction, bundle: Bundle, device: Device) -> int:
    insert = models.insert().values(
        queue_id=transaction.queue_id,
        weights=bundle.weights,
        truncation=truncation_of(bundle),
        lineage=bundle.lineage,
        labels=bundle.task.labels if bundle.task.has_head else [],
        file_columns=asdict(bundle.manifest.columns),
        last_answer=sa.select(sa.func.coalesce(sa.func.max(answers.c.id), 0)).scalar_subquery(),
        **_calibration(bundle, device),
    )
    return int(transaction.value(insert.returning(models.c.id)))


def _calibration(bundle: Bundle, device: Device) -> dict[str, Any]:
    """Return the columns that a new calibration may change. The queue scores at full depth, which is the last stage."""
    return {
        "version": bundle.version,
        "temperatures": bundle.variant(device).temperatures[-1].tolist(),
        "thresholds": bundle.manifest.label_thresholds or None,
    }


def _update(transaction: Transaction, model_id: int, **values: object) -> None:
    transaction.execute(models.update().where(models.c.id == model_id).values(values))
