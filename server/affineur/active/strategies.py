"""The strategies that choose which texts to label from one scoring of the pool. Pure functions on arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from affineur.active.geometry import cluster_representatives, deduplicate, k_centre, top_up
from affineur.arguments import check_choice, check_integer
from affineur.errors import InputError
from affineur.types import Floats, Ints

Strategy = Literal["margin", "entropy", "random", "diversity", "margin-diversity", "margin-cluster"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
MAX_DIVERSE = 1000  # picks of a strategy that compares vectors
CANDIDATES_PER_PICK = 5
CLUSTER_SIZE = 10  # ambiguous texts to a cluster, on average
WINDOW = 10_000  # the most ambiguous texts, past which `margin-cluster` does not look


@dataclass(frozen=True)
class Pool:
    """Unlabelled texts, as a model sees them.

    Attributes:
        margins: How clear each text's decision is, from 0 to 1 [texts].
        entropies: The entropy of each text's probabilities [texts].
        vectors: Each text's vector [texts, hidden]. Only the strategies for which `needs_vectors` is true read them.
    """

    margins: Floats
    entropies: Floats
    vectors: Floats | None = None


def needs_vectors(strategy: Strategy) -> bool:
    """Say whether the strategy compares texts with one another, and so reads the pool's `vectors`."""
    return strategy not in ("margin", "entropy", "random")


def check_request(strategy: Strategy, k: int | None) -> None:
    """Raise an `InputError` for what `select` cannot do. Call it first, so as not to score texts in vain."""
    check_choice("strategy", strategy, STRATEGIES)
    if k is not None:
        check_integer("k", k)
    if needs_vectors(strategy) and (k is None or k > MAX_DIVERSE):
        raise InputError(f"The {strategy} strategy needs a k of at most {MAX_DIVERSE}.")


def select(pool: Pool, k: int | None, strategy: Strategy, rng: np.random.Generator) -> Ints:
    """Return the rows of the texts to label, starting with the one most worth it.

    Args:
        pool: The texts to choose from. It is only read.
        k: How many to pick, or None for all. A smaller pool is returned whole. A strategy that needs vectors needs a
            `k` too, of at most `MAX_DIVERSE`.
        strategy: One of `STRATEGIES`.
        rng: Only `random` draws from it. The others break ties by row, so the same pool gives the same picks.
    """
    check_request(strategy, k)
    count = min(k or len(pool.margins), len(pool.margins))
    return _SELECTORS[strategy](pool, count, rng) if count else np.empty(0, np.int64)


def _margin(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    """The narrowest gaps between the two likeliest labels (Scheffer et al., 2001)."""
    return np.argsort(pool.margins, kind="stable")[:k]


def _entropy(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    """The flattest probabilities."""
    return np.argsort(-pool.entropies, kind="stable")[:k]


def _random(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    return rng.choice(len(pool.margins), k, replace=False)


def _diversity(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    """The most ambiguous text, then texts as far apart as can be."""
    assert pool.vectors is not None
    return k_centre(pool.vectors, k, first=int(pool.margins.argmin()))


def _margin_diversity(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    """Among the most ambiguous texts, those farthest apart."""
    assert pool.vectors is not None
    candidates = _margin(pool, CANDIDATES_PER_PICK * k, rng)
    return candidates[k_centre(pool.vectors[candidates], k, first=0)]


def _margin_cluster(pool: Pool, k: int, rng: np.random.Generator) -> Ints:
    """A typical text of each cluster of ambiguous ones (after Zhdanov, 2019). Near-copies come last."""
    assert pool.vectors is not None
    window = _margin(pool, WINDOW, rng)
    vectors = _random_projection(pool.vectors[window], k)
    picked = deduplicate(vectors, CLUSTER_SIZE * k)
    if len(picked) > k:
        picked = picked[cluster_representatives(vectors[picked], k)]
    return window[top_up(picked, k, total=len(window))]


def _random_projection(vectors: Floats, k: int) -> Floats:
    """Return float32 vectors, shortened to 64 dimensions where `k` picks would be slow on whole ones."""
    vectors = vectors.astype(np.float32, copy=False)
    if k <= 100 or vectors.shape[1] <= 64:
        return vectors
    projected: Floats = vectors @ np.random.default_rng(0).standard_normal((vectors.shape[1], 64), np.float32)
    return projected


_SELECTORS: dict[Strategy, Callable[[Pool, int, np.random.Generator], Ints]] = {
    "margin": _margin,
    "entropy": _entropy,
    "random": _random,
    "diversity": _diversity,
    "margin-diversity": _margin_diversity,
    "margin-cluster": _margin_cluster,
}
