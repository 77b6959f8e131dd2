"""The logits, vectors and n-grams of the pool. A text has those of one model, and only the current model's count."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from affineur.active.ngrams import BUCKETS, Ngrams
from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Condition, DbRow, Transaction
from affineur.annotation.store.stored_model import StoredModel
from affineur.annotation.store.tables import LACKS_NGRAMS, failures, scores, texts
from affineur.bundle import Bundle
from affineur.types import Flags, Floats

FLOAT16_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Scored:
    """What a model made of some texts, at full depth."""

    rows: Sequence[int]  # the positions of the texts on which it did not fail
    logits: Floats  # [rows, classes]
    vectors: Floats | None  # [rows, hidden]
    ngrams: Ngrams
    learnt: Flags  # [rows]: whether the bundle records that the text trained it


def unscored(transaction: Transaction) -> Condition:
    """Return the condition that a row of `texts` is in this queue, and that its model has not been run on it."""
    state = transaction.state
    has_score = sa.exists().where(scores.c.text_id == texts.c.id, scores.c.model_id == state.model_id)
    has_failed = sa.exists().where(failures.c.text_id == texts.c.id, failures.c.model_id == state.model_id)
    return sa.and_(texts.c.queue_id == state.id, texts.c.id > state.scored_to, ~has_score, ~has_failed)


def failed(transaction: Transaction) -> sa.Select[*tuple[Any, ...]]:
    """Select the ids of the texts on which the queue's model has failed."""
    return sa.select(texts.c.id).join_from(failures, texts).where(failures.c.model_id == transaction.state.model_id)


def by_margin(transaction: Transaction) -> sa.Select[*tuple[Any, ...]]:
    """Select the `id` and `shape` of the scored texts, from the most ambiguous."""
    query = sa.select(texts.c.id, texts.c.shape).join_from(scores, texts)
    return query.where(scores.c.model_id == transaction.state.model_id).order_by(scores.c.margin)


def count_unscored(transaction: Transaction) -> int:
    """Count the texts that the queue's model has not been run on."""
    return transaction.count(texts, unscored(transaction))


def count_failed(transaction: Transaction) -> int:
    """Count the texts on which the queue's model has failed."""
    return transaction.count(failed(transaction).subquery())


def next_to_score(transaction: Transaction, count: int) -> tuple[Sequence[DbRow], int]:
    """Return the oldest texts that need a score, and the `scored_to` that holds once they have it."""
    query = sa.select(texts.c.id, texts.c.text, texts.c.text_pair).where(unscored(transaction))
    rows = transaction.rows(query.order_by(texts.c.id).limit(count))
    if len(rows) == count:
        return rows, rows[-1].id
    newest = sa.select(sa.func.max(texts.c.id)).where(texts.c.queue_id == transaction.queue_id)
    return rows, transaction.value(newest) or 0


def store(transaction: Transaction, bundle: Bundle, text_ids: Sequence[int], scored: Scored) -> bool:
    """Keep what a bundle's model made of these texts. If another model has taken over since, only return False."""
    model = transaction.model
    if model is None or not model.matches(bundle):
        return False
    for batch in batches(text_ids):
        for table in (scores, failures):
            transaction.execute(table.delete().where(table.c.text_id.in_(batch)))
    existing = transaction.existing(text_ids)  # the others were erased or evicted while the model ran
    scored_ids = [text_ids[row] for row in scored.rows]
    failed_ids = existing.difference(scored_ids)
    transaction.insert(failures, [{"text_id": text_id, "model_id": model.id} for text_id in failed_ids])
    if scored_ids:
        rows = [row for row in _encode(model, scored_ids, scored) if row["text_id"] in existing]
        transaction.insert(scores, rows)
        transaction.increase(unranked=len(rows))
    return True


def update_margins(transaction: Transaction, count: int) -> int:
    """After a calibration, compute the next margins again from their stored logits. Return how many were read."""
    model = transaction.model
    start = transaction.state.margins_to
    if model is None or start is None:
        return 0
    query = sa.select(scores.c.text_id, scores.c.model_id, scores.c.logits).join_from(texts, scores)
    query = query.where(texts.c.queue_id == transaction.queue_id, texts.c.id > start).order_by(texts.c.id)
    rows = transaction.rows(query.limit(count)) if model.task.has_head else []
    current = [row for row in rows if row.model_id == model.id]
    if current:
        margins = model.margins(model.read_logits([row.logits for row in current])).tolist()
        changes = [{"text": row.text_id, "margin": margin} for row, margin in zip(current, margins, strict=True)]
        transaction.execute(scores.update().where(scores.c.text_id == sa.bindparam("text")), changes)
    transaction.set(margins_to=rows[-1].text_id if len(rows) == count else None)
    transaction.increase(unranked=len(current))
    return len(rows)


def without_ngrams(transaction: Transaction, count: int) -> Sequence[DbRow]:
    """Return up to `count` texts whose scores date from schema 0001, which had no n-grams."""
    query = sa.select(texts.c.id, texts.c.text, texts.c.text_pair).join_from(scores, texts)
    return transaction.rows(query.where(scores.c.model_id == transaction.state.model_id, LACKS_NGRAMS).limit(count))


def store_ngrams(transaction: Transaction, text_ids: Sequence[int], ngrams: Ngrams) -> None:
    """Add n-grams to the scores of one text or more, unless those have been replaced or deleted since."""
    changes = [{"text": id_, "ngrams": _compress(bits)} for id_, bits in zip(text_ids, ngrams, strict=True)]
    transaction.execute(scores.update().where(scores.c.text_id == sa.bindparam("text"), LACKS_NGRAMS), changes)
    transaction.increase(unranked=len(changes))


def load(transaction: Transaction, text_ids: Sequence[int]) -> dict[int, DbRow]:
    """Return the current model's rows of `scores`, for those of these texts that have one."""
    found = transaction.rows_among(scores.select(), scores.c.text_id, text_ids)
    return {row.text_id: row for row in found if row.model_id == transaction.state.model_id}


def probabilities(transaction: Transaction, text_ids: Sequence[int]) -> dict[int, dict[str, float]]:
    """Return the model's calibrated probability of each label, for those of these texts that it has classified."""
    model = transaction.model
    if model is None or not model.task.has_head:
        return {}
    stored = load(transaction, text_ids)
    calibrated = model.probabilities(model.read_logits([row.logits for row in stored.values()]))
    return {text_id: model.by_label(row) for text_id, row in zip(stored, calibrated, strict=True)}


def read_vectors(stored: Sequence[bytes]) -> Floats:
    """Decode values of `scores.vector` into an array [texts, hidden]."""
    return np.frombuffer(b"".join(stored), "<f2").reshape(len(stored), -1).astype(np.float32)


def read_ngrams(stored: Sequence[bytes | None]) -> Ngrams:
    """Decode values of `scores.ngrams`. A null one has no bit set."""
    bits = b"".join(zlib.decompress(value) if value else bytes(BUCKETS // 8) for value in stored)
    return np.frombuffer(bits, np.uint8).reshape(len(stored), BUCKETS // 8)


def _compress(bits: Ngrams) -> bytes:
    return zlib.compress(bits.tobytes())


def _encode(model: StoredModel, text_ids: Sequence[int], scored: Scored) -> list[dict[str, Any]]:
    """Return rows of `scores`."""
    # With no head, no text is more ambiguous than another: random margins make the front of the pool a sample.
    margins = model.margins(scored.logits) if model.task.has_head else np.random.default_rng().random(len(text_ids))
    logits = scored.logits.astype("<f4")
    vectors = None if scored.vectors is None else scored.vectors.clip(-FLOAT16_MAX, FLOAT16_MAX).astype("<f2")
    return [
        {
            "text_id": text_id,
            "model_id": model.id,
            "margin": float(margins[index]),
            "logits": logits[index].tobytes(),
            "vector": None if vectors is None else vectors[index].tobytes(),
            "ngrams": _compress(scored.ngrams[index]),
            "learnt": bool(scored.learnt[index]),
        }
        for index, text_id in enumerate(text_ids)
    ]
