"""The models that have served a queue. Bundles that give the same logits, as after a calibration, are one model."""

from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from affineur.annotation.options import LEADER_SECONDS
from affineur.annotation.store import shortlist
from affineur.annotation.store.queue import Row, Transaction, gives_logits_of, truncation_of
from affineur.annotation.store.tables import answers, models
from affineur.bundle import Bundle
from affineur.types import Device


def find(turn: Transaction, bundle: Bundle) -> Row | None:
    """Return a bundle's model. Schema 0001 had one for each calibration, of which the one that counts comes first."""
    rows = turn.rows(models.select().where(models.c.queue_id == turn.queue_id).order_by(models.c.id.desc()))
    same = [row for row in rows if gives_logits_of(bundle, row.weights, row.truncation)]
    return min(same, key=lambda row: row.id != turn.state.model_id, default=None)


def insert(turn: Transaction, bundle: Bundle, device: Device) -> int:
    manifest = bundle.manifest
    model = models.insert().values(
        queue_id=turn.queue_id,
        weights=bundle.weights,
        truncation=truncation_of(bundle),
        lineage=bundle.lineage,
        labels=manifest.labels if bundle.task.has_head else [],
        file_columns=asdict(manifest.columns),
        last_answer=sa.select(sa.func.coalesce(sa.func.max(answers.c.id), 0)).scalar_subquery(),
        **_calibration(bundle, device),
    )
    return int(turn.connection.execute(model.returning(models.c.id)).scalar_one())


def extend_lineage(turn: Transaction, model: Row, bundle: Bundle) -> None:
    """The same weights, exported again, may have more ancestors."""
    if (lineage := list(dict.fromkeys([*model.lineage, *bundle.lineage]))) != model.lineage:
        _update(turn, model.id, lineage=lineage)


def make_current(turn: Transaction, model_id: int, bundle: Bundle, device: Device) -> None:
    """Make a model's scores the ones that count, as this bundle calibrates them."""
    replaced = model_id != turn.state.model_id
    recalibrated = turn.values(sa.select(models.c.version).where(models.c.id == model_id)) != [bundle.version]
    if replaced:
        shortlist.clear(turn)
        turn.set(model_id=model_id, scored_to=0)
    if recalibrated:
        _update(turn, model_id, truncation=truncation_of(bundle), **_calibration(bundle, device))
        turn.set(margins_to=0)
    if replaced or recalibrated:
        turn.set(leader=None, led_until=turn.now + LEADER_SECONDS)


def _calibration(bundle: Bundle, device: Device) -> dict[str, Any]:
    manifest, variant = bundle.manifest, bundle.variant(device)
    return {
        "version": bundle.version,
        "temperatures": variant.temperatures[-1].tolist(),
        "thresholds": manifest.label_thresholds or None,
    }


def _update(turn: Transaction, model_id: int, **values: object) -> None:
    turn.connection.execute(models.update().where(models.c.id == model_id).values(values))
