"""The next texts to hand out, ranked ahead of time so that a lease costs the same whatever the size of the pool."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from affineur.annotation import scoring
from affineur.annotation.queue import Queue, Row, Scorer, Turn, on_lease
from affineur.annotation.sample import SAMPLED
from affineur.annotation.tables import shortlist, texts
from affineur.arrays import Flags, Floats, Ints
from affineur.probabilities import entropies
from affineur.selection import CLUSTER_SIZE, Pool, originals, select, top_up

LENGTH = 2000
SCANNED = 10 * LENGTH  # to get past a flood of texts from one template
CLUSTERED_SHARE = 0.1  # of the pool: beyond, texts are hardly ambiguous
MIN_CLUSTERED = 100
UNCLUSTERED = -1
NEWS_SHARE = 0.01  # of the pool: fewer new texts than this wait for MAX_AGE
MAX_AGE = 60  # seconds


def length(turn: Turn) -> int:
    """Count the clustered texts that have no label yet."""
    return turn.count(shortlist, shortlist.c.queue_id == turn.queue_id, shortlist.c.cluster != UNCLUSTERED)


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
        leased = sa.select(texts.c.id, texts.c.shape).where(on_lease(turn))
        held = turn.rows(leased.limit(LENGTH // 2))
        candidates = _candidates(turn, held)
    clustered = min(LENGTH, max(MIN_CLUSTERED, int(CLUSTERED_SHARE * turn.state.pending)))
    order: Ints = np.empty(0, np.int64)
    clusters = order
    if candidates:
        holding = np.isin([row.text_id for row in candidates], [row.id for row in held])
        order, clusters = _arrange(_pool(scorer, candidates), holding, clustered, rng)
    ids = [candidates[at].text_id for at in order]
    with queue.writing() as turn:
        if turn.state.model_id != scorer.id:
            return
        unlabelled = turn.surviving(ids, texts.c.answer_id.is_(None))
        rows = [
            {"queue_id": queue.id, "position": position, "text_id": text_id, "cluster": cluster}
            for position, (text_id, cluster) in enumerate(zip(ids, clusters.tolist(), strict=True))
            if text_id in unlabelled
        ]
        turn.connection.execute(shortlist.delete().where(shortlist.c.queue_id == queue.id))
        turn.insert(shortlist, rows)
        turn.set(unranked=max(0, turn.state.unranked - news), ranked_at=turn.now, shortlisted=length(turn))


def _candidates(turn: Turn, held: Sequence[Row]) -> list[Row]:
    """Return the scores of the most ambiguous texts, one of each shape, and of those on lease."""
    ambiguous = scoring.by_margin(turn, texts.c.answer_id.is_(None), ~SAMPLED)
    firsts: dict[int, int] = {}
    for limit in (2 * LENGTH, SCANNED):
        for row in (*held, *turn.rows(ambiguous.limit(limit))):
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


def _arrange(pool: Pool, held: Flags, clustered: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return the rows to hand out, in order, and their clusters.

    Near-copies of a leased or more ambiguous text are left out. The `clustered` most ambiguous texts come first, one
    from each cluster in turn, starting with the strategy's picks. The others follow by margin.
    """
    assert pool.vectors is not None
    rows = np.lexsort((pool.margins, ~held))
    rows = rows[originals(pool.vectors[rows], len(rows))]
    rows = rows[pool.margins[rows].argsort(kind="stable")]
    # Where many were left out, the rest must not be made up from far down the pool.
    widest = np.sort(pool.margins)[: 2 * clustered][-1]
    first, others = np.split(rows, [max(1, min(clustered, (pool.margins[rows] <= widest).sum()))])
    vectors = pool.vectors[first]
    ambiguous = Pool(pool.margins[first], pool.entropies[first], vectors)
    picks = select(ambiguous, max(1, clustered // CLUSTER_SIZE), "margin-cluster", rng)
    clusters = _nearest(vectors, vectors[picks])
    turns, seen = np.zeros(len(first), np.int64), Counter[int]()
    for at in top_up(picks, len(first), len(first)):
        turns[at] = seen[clusters[at]]
        seen[clusters[at]] += 1
    order = turns.argsort(kind="stable")
    return np.concatenate([first[order], others]), np.concatenate([clusters[order], np.full(len(others), UNCLUSTERED)])


def _nearest(vectors: Floats, centres: Floats) -> Ints:
    nearest: Ints = (np.einsum("ij,ij->i", centres, centres) - 2 * vectors @ centres.T).argmin(1)
    return nearest
