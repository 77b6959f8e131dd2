"""The logits and vectors of the pool. A text has those of one model, and only the queue's current model's count."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from affineur.annotation.database import batches
from affineur.annotation.queue import Row, Turn
from affineur.annotation.tables import scores, texts
from affineur.arrays import Floats

HALF_MAX = float(np.finfo(np.float16).max)


def unscored(turn: Turn) -> sa.ColumnElement[bool]:
    scored = sa.exists().where(scores.c.text_id == texts.c.id, scores.c.model_id == turn.state.model_id)
    return sa.and_(texts.c.queue_id == turn.queue_id, texts.c.id > turn.state.scored_to, ~scored)


def next_to_score(turn: Turn, count: int) -> tuple[Sequence[Row], int]:
    """Return the oldest texts that need a score, and the `scored_to` that holds once they have it."""
    query = sa.select(texts.c.id, texts.c.text, texts.c.text_pair).where(unscored(turn))
    rows = turn.rows(query.order_by(texts.c.id).limit(count))
    if len(rows) == count:
        return rows, rows[-1].id
    newest = sa.select(sa.func.max(texts.c.id)).where(texts.c.queue_id == turn.queue_id)
    return rows, turn.connection.scalar(newest) or 0


def store(turn: Turn, version: str, ids: Sequence[int], logits: Floats, vectors: Floats | None) -> bool:
    """Keep the scores that a model gave at full depth. Return False if another model has taken over since."""
    scorer = turn.scorer
    if scorer is None or scorer.version != version:
        return False
    # With no head, no text is more ambiguous than another: random margins make the front of the pool a sample.
    margins = scorer.weigh(logits)[1] if scorer.labels else np.random.default_rng().random(len(ids))
    logits = logits.astype("<f4")
    halved = None if vectors is None else vectors.clip(-HALF_MAX, HALF_MAX).astype("<f2")
    surviving = turn.surviving(ids)
    rows = [
        {
            "text_id": text_id,
            "model_id": scorer.id,
            "margin": float(margins[at]),
            "logits": logits[at].tobytes(),
            "vector": None if halved is None else halved[at].tobytes(),
        }
        for at, text_id in enumerate(ids)
        if text_id in surviving
    ]
    for batch in batches(ids):
        turn.connection.execute(scores.delete().where(scores.c.text_id.in_(batch)))
    turn.insert(scores, rows)
    turn.increase(unranked=len(rows))
    return True


def load(turn: Turn, ids: Sequence[int]) -> dict[int, Row]:
    """Return the current model's scores of these texts, where it has given some."""
    found = (row for batch in batches(ids) for row in turn.rows(scores.select().where(scores.c.text_id.in_(batch))))
    return {row.text_id: row for row in found if row.model_id == turn.state.model_id}


def read_vectors(stored: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(stored), "<f2").reshape(len(stored), -1).astype(np.float32)


def by_margin(turn: Turn, *conditions: sa.ColumnElement[bool]) -> sa.Select[int, int]:
    """Select the id and shape of scored texts, from the most ambiguous."""
    query = sa.select(texts.c.id, texts.c.shape).join_from(scores, texts)
    return query.where(scores.c.model_id == turn.state.model_id, *conditions).order_by(scores.c.margin)
