"""Which texts are most worth labelling: pure functions on arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from affineur.arrays import Floats, Ints
from affineur.errors import InputError

Strategy = Literal["margin", "entropy", "random", "diversity", "margin-diversity"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
MAX_DIVERSE = 1000  # picks of a strategy that compares vectors
CANDIDATES_PER_PICK = 5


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
    if strategy not in STRATEGIES:
        raise InputError(f"Unknown strategy {strategy!r}. Choose one of: {', '.join(STRATEGIES)}.")
    if k is not None and k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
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


_SELECTORS: dict[Strategy, Callable[[Pool, int, np.random.Generator], Ints]] = {
    "margin": _margin,
    "entropy": _entropy,
    "random": _random,
    "diversity": _diversity,
    "margin-diversity": _margin_diversity,
}
