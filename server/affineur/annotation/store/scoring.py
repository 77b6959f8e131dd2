"""The logits and vectors of the pool. A text has those of one model, and only the queue's current model's count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Row, Transaction
from affineur.annotation.store.tables import failures, scores, texts
from affineur.bundle import Bundle
from affineur.types import Flags, Floats

HALF_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Scored:
    """What a model made of some texts, at full depth."""

    rows: Sequence[int]  # the texts on which it did not fail
    logits: Floats  # [rows, classes]
    vectors: Floats | None  # [rows, hidden]
    learnt: Flags  # [rows]


def unscored(turn: Transaction) -> sa.ColumnElement[bool]:
    scored = sa.exists().where(scores.c.text_id == texts.c.id, scores.c.model_id == turn.state.model_id)
    tried = sa.exists().where(failures.c.text_id == texts.c.id, failures.c.model_id == turn.state.model_id)
    return sa.and_(texts.c.queue_id == turn.queue_id, texts.c.id > turn.state.scored_to, ~scored, ~tried)


def failed(turn: Transaction) -> sa.Select[int]:
    """Select the texts on which the queue's model has failed."""
    return sa.select(texts.c.id).join_from(failures, texts).where(failures.c.model_id == turn.state.model_id)


def next_to_score(turn: Transaction, count: int) -> tuple[Sequence[Row], int]:
    """Return the oldest texts that need a score, and the `scored_to` that holds once they have it."""
    query = sa.select(texts.c.id, texts.c.text, texts.c.text_pair).where(unscored(turn))
    rows = turn.rows(query.order_by(texts.c.id).limit(count))
    if len(rows) == count:
        return rows, rows[-1].id
    newest = sa.select(sa.func.max(texts.c.id)).where(texts.c.queue_id == turn.queue_id)
    return rows, turn.connection.scalar(newest) or 0


def store(turn: Transaction, bundle: Bundle, ids: Sequence[int], scored: Scored) -> bool:
    """Keep what a bundle's model made of these texts. Return False if another model has taken over since."""
    scorer = turn.scorer
    if scorer is None or not scorer.is_of(bundle):
        return False
    for batch in batches(ids):
        for table in (scores, failures):
            turn.connection.execute(table.delete().where(table.c.text_id.in_(batch)))
    surviving, kept = turn.surviving(ids), [ids[row] for row in scored.rows]
    turn.insert(failures, [{"text_id": text_id, "model_id": scorer.id} for text_id in surviving.difference(kept)])
    if not kept:
        return True
    # With no head, no text is more ambiguous than another: random margins make the front of the pool a sample.
    margins = scorer.calibrate(scored.logits)[1] if scorer.labels else np.random.default_rng().random(len(kept))
    logits = scored.logits.astype("<f4")
    halved = None if scored.vectors is None else scored.vectors.clip(-HALF_MAX, HALF_MAX).astype("<f2")
    rows = [
        {
            "text_id": text_id,
            "model_id": scorer.id,
            "margin": float(margins[at]),
            "logits": logits[at].tobytes(),
            "vector": None if halved is None else halved[at].tobytes(),
            "learnt": bool(scored.learnt[at]),
        }
        for at, text_id in enumerate(kept)
        if text_id in surviving
    ]
    turn.insert(scores, rows)
    turn.increase(unranked=len(rows))
    return True


def update_margins(turn: Transaction, count: int) -> int:
    """After a calibration, compute the next margins again from their stored logits. Return how many there were."""
    scorer, start = turn.scorer, turn.state.margins_to
    if scorer is None or start is None:
        return 0
    query = sa.select(scores.c.text_id, scores.c.model_id, scores.c.logits).join_from(texts, scores)
    query = query.where(texts.c.queue_id == turn.queue_id, texts.c.id > start).order_by(texts.c.id)
    rows = turn.rows(query.limit(count)) if scorer.labels else []
    if ours := [row for row in rows if row.model_id == scorer.id]:
        margins = scorer.calibrate(scorer.logits([row.logits for row in ours]))[1].tolist()
        changes = [{"text": row.text_id, "margin": margin} for row, margin in zip(ours, margins, strict=True)]
        turn.connection.execute(scores.update().where(scores.c.text_id == sa.bindparam("text")), changes)
    turn.set(margins_to=rows[-1].text_id if len(rows) == count else None)
    turn.increase(unranked=len(ours))
    return len(rows)


def load(turn: Transaction, ids: Sequence[int]) -> dict[int, Row]:
    """Return the current model's scores of these texts, where it has given some."""
    found = (row for batch in batches(ids) for row in turn.rows(scores.select().where(scores.c.text_id.in_(batch))))
    return {row.text_id: row for row in found if row.model_id == turn.state.model_id}


def read_vectors(stored: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(stored), "<f2").reshape(len(stored), -1).astype(np.float32)


def by_margin(turn: Transaction, *conditions: sa.ColumnElement[bool]) -> sa.Select[int, int]:
    """Select the id and shape of scored texts, from the most ambiguous."""
    query = sa.select(texts.c.id, texts.c.shape).join_from(scores, texts)
    return query.where(scores.c.model_id == turn.state.model_id, *conditions).order_by(scores.c.margin)
