"""Which texts are most worth labelling: pure functions on arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from affineur.arguments import check_choice, check_integer
from affineur.errors import InputError
from affineur.types import Flags, Floats, Ints

Strategy = Literal["margin", "entropy", "random", "diversity", "margin-diversity", "margin-cluster"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
MAX_DIVERSE = 1000  # picks of a strategy that compares vectors
CANDIDATES_PER_PICK = 5
CLUSTER_SIZE = 10  # ambiguous texts to a cluster, on average
WINDOW = 10_000  # the most ambiguous texts, past which `margin-cluster` does not look
NEAR_COPY = 0.1  # a squared distance, as a share of the pool's squared radius: about a cosine of 0.95


@dataclass(frozen=True)
class Pool:
    """Unlabelled texts, as a model sees them."""

    margins: Floats  # [texts]
    entropies: Floats  # [texts]
    vectors: Floats | None = None  # [texts, hidden]


def needs_vectors(strategy: Strategy) -> bool:
    return strategy not in ("margin", "entropy", "random")


def check_request(strategy: Strategy, k: int | None) -> None:
    """Refuse what `select` cannot do, before any text is scored."""
    check_choice("strategy", strategy, STRATEGIES)
    if k is not None:
        check_integer("k", k)
    if needs_vectors(strategy) and (k is None or k > MAX_DIVERSE):
        raise InputError(f"The {strategy} strategy needs a k of at most {MAX_DIVERSE}.")


def select(pool: Pool, k: int | None, strategy: Strategy, rng: np.random.Generator) -> Ints:
    """Return the rows of `k` texts, or of all, starting with the one most worth labelling."""
    check_request(strategy, k)
    count = min(k or len(pool.margins), len(pool.margins))
    return _SELECTORS[strategy](pool, count, rng) if count else np.empty(0, np.int64)


def k_centre(vectors: Floats, k: int, first: int) -> Ints:
    """Pick, each time, the row farthest from those already picked (Sener and Savarese, 2018)."""
    norms = np.einsum("ij,ij->i", vectors, vectors)
    nearest = np.full(len(vectors), np.inf)
    picked = [first]
    while len(picked) < k:
        last = picked[-1]
        nearest = np.minimum(nearest, norms + norms[last] - 2 * (vectors @ vectors[last]))
        nearest[last] = -np.inf
        picked.append(int(nearest.argmax()))
    return np.array(picked)


def sketch(vectors: Floats, k: int) -> Floats:
    """Return float32 vectors, shortened by a random projection where `k` picks would be slow on whole ones."""
    vectors = vectors.astype(np.float32, copy=False)
    if k <= 100 or vectors.shape[1] <= 64:
        return vectors
    return vectors @ np.random.default_rng(0).standard_normal((vectors.shape[1], 64), np.float32)


def deduplicate(vectors: Floats, limit: int, known: Floats | None = None, radius: float = NEAR_COPY) -> Ints:
    """Return the first `limit` rows that are near-copies neither of one another nor of a `known` vector."""
    if not len(vectors):
        return np.empty(0, np.int64)
    sample = vectors[:: len(vectors) // 1000 + 1]
    mean = sample.mean(0)
    # A high quantile, because a flood of copies shrinks the average.
    near = radius * np.quantile(np.square(sample - mean).sum(1), 0.99)
    rows, kept = np.empty(0, np.int64), vectors[:0] if known is None else known - mean
    for start in range(0, len(vectors), 256):
        block = vectors[start : start + 256] - mean
        fresh = np.all(~_within(block, kept, near), axis=1)
        copies = np.triu(_within(block, block, near), 1)
        for row in np.flatnonzero(copies.any(1)):
            if fresh[row]:
                fresh &= ~copies[row]
        rows, kept = np.concatenate([rows, start + np.flatnonzero(fresh)]), np.concatenate([kept, block[fresh]])
        if len(rows) >= limit:
            break
    return rows[:limit]


def cover(likeness: Floats, weights: Floats, covered: Floats, k: int) -> Ints:
    """Pick, each time, the candidate that most raises the texts' weighted likeness to their closest pick.

    `likeness` is [candidates, texts], and `covered` [texts] is the likeness that each text starts with. This is greedy
    facility location: gains only ever shrink, so a stale one is computed again only when it leads.
    """
    gains = np.maximum(likeness - covered, 0) @ weights
    picked: list[int] = []
    fresh = np.ones(len(gains), bool)
    while len(picked) < min(k, len(gains)):
        best = int(gains.argmax())
        if fresh[best]:
            picked.append(best)
            gains[best], covered, fresh[:] = -1, np.maximum(covered, likeness[best]), False
        else:
            gains[best], fresh[best] = np.maximum(likeness[best] - covered, 0) @ weights, True
    return np.array(picked, np.int64)


def top_up(picked: Ints, rows: int, k: int) -> Ints:
    """Complete `picked` to `k` with the first of the other rows."""
    return np.concatenate([picked, np.setdiff1d(np.arange(rows), picked)[: k - len(picked)]])


def _representatives(vectors: Floats, k: int) -> Ints:
    """Return, in order, the row nearest to the centre of each k-means cluster. Row 0 stands for its own."""
    from sklearn.cluster import KMeans, kmeans_plusplus

    # The seed is fixed so that the same request gets the same answer.
    _, seeds = kmeans_plusplus(vectors.astype(np.float64), k, random_state=0, n_local_trials=1)
    means = KMeans(k, init=vectors[seeds], max_iter=8).fit(vectors)
    distances = np.linalg.norm(vectors - means.cluster_centers_[means.labels_], axis=1)
    distances[0] = -1
    order = np.argsort(distances, kind="stable")
    return np.sort(order[np.unique(means.labels_[order], return_index=True)[1]])


def _within(vectors: Floats, others: Floats, squared_distance: float) -> Flags:
    """Return which pairs are that close, rounding aside [vectors, others]."""
    left, right = (np.einsum("ij,ij->i", each, each) * (0.5 - 1e-5) for each in (vectors, others))
    close: Flags = vectors @ others.T - right >= (left - float(squared_distance) / 2)[:, None]
    return close


def _margin(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    """The narrowest gaps between the two likeliest labels (Scheffer et al., 2001)."""
    return np.argsort(pool.margins, kind="stable")[:k]


def _entropy(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    return np.argsort(-pool.entropies, kind="stable")[:k]


def _random(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    return rng.choice(len(pool.margins), k, replace=False)


def _diversity(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    assert pool.vectors is not None
    return k_centre(pool.vectors, k, first=int(pool.margins.argmin()))


def _margin_diversity(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    assert pool.vectors is not None
    candidates = _margin(pool, CANDIDATES_PER_PICK * k, rng)
    return candidates[k_centre(pool.vectors[candidates], k, first=0)]


def _margin_cluster(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    """A typical text of each cluster of ambiguous ones (after Zhdanov, 2019). Near-copies come last."""
    assert pool.vectors is not None
    window = _margin(pool, WINDOW, rng)
    vectors = sketch(pool.vectors[window], k)
    picked = deduplicate(vectors, CLUSTER_SIZE * k)
    if len(picked) > k:
        picked = picked[_representatives(vectors[picked], k)]
    return window[top_up(picked, len(window), k)]


_SELECTORS: dict[Strategy, Callable[[Pool, int, np.random.Generator], Ints]] = {
    "margin": _margin,
    "entropy": _entropy,
    "random": _random,
    "diversity": _diversity,
    "margin-diversity": _margin_diversity,
    "margin-cluster": _margin_cluster,
}
