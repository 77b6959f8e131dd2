"""The next texts to hand out, ranked ahead of time so that a lease costs the same whatever the size of the pool."""

import numpy as np
import sqlalchemy as sa

from affineur.annotation import scoring
from affineur.annotation.queue import Queue, Row, Scorer, Turn
from affineur.annotation.sample import SAMPLED
from affineur.annotation.tables import shortlist, texts
from affineur.arrays import Floats, Ints
from affineur.probabilities import entropies
from affineur.selection import Pool, originals, select

LENGTH = 2000
SCANNED = 10 * LENGTH  # to get past a flood of texts from one template
TEXTS_PER_CLUSTER = 10
MIN_CLUSTERS = 20
NEWS_SHARE = 0.01  # of the pool: fewer new texts than this wait for MAX_AGE
MAX_AGE = 60  # seconds


def length(turn: Turn) -> int:
    return turn.count(shortlist, shortlist.c.queue_id == turn.queue_id)


def is_stale(turn: Turn) -> bool:
    """Tell whether enough texts have been scored, or labelled, since the shortlist was built."""
    state = turn.state
    if state.unranked and (state.unranked >= NEWS_SHARE * state.pending or turn.now - state.ranked_at > MAX_AGE):
        return True
    return bool(length(turn) < state.shortlisted / 2)


def rebuild(queue: Queue, rng: np.random.Generator) -> None:
    """Replace the shortlist. Clustering happens between two transactions, so leases go on meanwhile."""
    with queue.reading() as turn:
        scorer, news = turn.scorer, turn.state.unranked
        if scorer is None:
            return
        candidates = _candidates(turn)
    order, clusters = _arrange(_pool(scorer, candidates), rng) if candidates else (np.empty(0, int),) * 2
    ids = [candidates[at].text_id for at in order]
    with queue.writing() as turn:
        if turn.state.model_id != scorer.id:
            return
        unlabelled = turn.surviving(ids, texts.c.answer_id.is_(None))
        rows = [
            {"queue_id": queue.id, "position": position, "text_id": text_id, "cluster": cluster}
            for position, (text_id, cluster) in enumerate(zip(ids, clusters[order].tolist(), strict=True))
            if text_id in unlabelled
        ]
        turn.connection.execute(shortlist.delete().where(shortlist.c.queue_id == queue.id))
        turn.insert(shortlist, rows)
        turn.set(unranked=max(0, turn.state.unranked - news), ranked_at=turn.now, shortlisted=len(rows))


def _candidates(turn: Turn) -> list[Row]:
    """Return the scores of the most ambiguous texts, one of each shape, and of those on lease."""
    held = sa.select(texts.c.id, texts.c.shape).where(texts.c.queue_id == turn.queue_id, texts.c.held_until > turn.now)
    ambiguous = scoring.by_margin(turn, texts.c.answer_id.is_(None), ~SAMPLED)
    firsts: dict[int, int] = {}
    for limit in (2 * LENGTH, SCANNED):
        for row in (*turn.rows(held.limit(LENGTH // 2)), *turn.rows(ambiguous.limit(limit))):
            firsts.setdefault(row.shape, row.id)
        if len(firsts) >= min(LENGTH, turn.state.pending):
            break
    return list(scoring.load(turn, list(firsts.values())[:LENGTH]).values())


def _pool(scorer: Scorer, candidates: list[Row]) -> Pool:
    """Return the candidates as the model sees them. Logits stand in for vectors if its graph gives none."""
    logits, margins = scorer.logits([row.logits for row in candidates]), np.array([row.margin for row in candidates])
    vectors = logits if candidates[0].vector is None else scoring.read_vectors([row.vector for row in candidates])
    spread = entropies(scorer.weigh(logits)[0], scorer.thresholds is not None) if scorer.labels else margins
    return Pool(margins, spread, vectors)


def _arrange(pool: Pool, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return an order and each text's cluster. The order goes round the clusters, from the strategy's picks."""
    assert pool.vectors is not None
    count = len(pool.margins)
    picks = select(pool, max(MIN_CLUSTERS, count // TEXTS_PER_CLUSTER), "margin-cluster", rng)
    picks = picks[originals(pool.vectors[picks], len(picks))]  # the strategy makes up its number with near-copies
    clusters = _nearest(pool.vectors, pool.vectors[picks])
    clusters[picks] = np.arange(len(picks))
    grouped = np.lexsort((pool.margins, ~np.isin(np.arange(count), picks), clusters))
    rounds = np.empty(count, np.int64)
    rounds[grouped] = np.arange(count) - np.searchsorted(clusters[grouped], clusters[grouped])
    return np.lexsort((pool.margins, rounds)), clusters


def _nearest(vectors: Floats, centres: Floats) -> Ints:
    nearest: Ints = (np.einsum("ij,ij->i", centres, centres) - 2 * vectors @ centres.T).argmin(1)
    return nearest
