"""Choosing rows by their vectors: apart from one another, or close to many others. Pure functions on arrays."""

import numpy as np

from affineur.types import Flags, Floats, Ints

NEAR_COPY = 0.1  # a squared distance, as a share of the pool's squared radius: about a cosine of 0.95
_BLOCK = 256  # rows that `deduplicate` compares at a time


def k_centre(vectors: Floats, k: int, first: int) -> Ints:
    """Return `k` rows: `first`, then each time the farthest from those already picked (Sener and Savarese, 2018).

    The picks are spread out, but they favour outliers. `k` must be from 1 to the number of rows.
    """
    norms = np.einsum("ij,ij->i", vectors, vectors)
    nearest = np.full(len(vectors), np.inf)
    picked = [first]
    while len(picked) < k:
        last = picked[-1]
        nearest = np.minimum(nearest, norms + norms[last] - 2 * (vectors @ vectors[last]))
        nearest[last] = -np.inf
        picked.append(int(nearest.argmax()))
    return np.array(picked)


def cluster_representatives(vectors: Floats, k: int) -> Ints:
    """Return, in order, the row nearest to the centre of each of `k` k-means clusters. Row 0 stands for its own.

    A cluster that ends up empty gives no row, so there may be fewer than `k`.
    """
    from sklearn.cluster import KMeans, kmeans_plusplus

    # The seed is fixed so that the same request gets the same answer.
    _, seeds = kmeans_plusplus(vectors.astype(np.float64), k, random_state=0, n_local_trials=1)
    means = KMeans(k, init=vectors[seeds], max_iter=8).fit(vectors)
    distances = np.linalg.norm(vectors - means.cluster_centers_[means.labels_], axis=1)
    distances[0] = -1
    order = np.argsort(distances, kind="stable")
    _, first_of_each_cluster = np.unique(means.labels_[order], return_index=True)
    return np.sort(order[first_of_each_cluster])


def facility_location(similarity: Floats, k: int, *, weights: Floats, coverage: Floats) -> Ints:
    """Pick candidates so that every text has a pick that is similar to it, the heaviest texts above all.

    A text's coverage is its similarity to its closest pick. Each pick is the candidate that most raises the weighted
    sum of the coverages. The search is greedy, so the first picks do not depend on `k`. It is lazy too: a candidate's
    gain can only shrink, so it is computed again only when it leads.

    Args:
        similarity: How well each candidate stands for each text [candidates, texts].
        k: How many to pick. There are fewer if the candidates run out.
        weights: How much each text counts [texts]. None may be negative.
        coverage: Each text's coverage before any pick [texts], such as its similarity to the closest labelled text.

    Returns:
        Rows of `similarity`, in the order picked. Once nothing is left to gain, the others follow in row order.
    """
    gains = np.maximum(similarity - coverage, 0) @ weights
    up_to_date = np.ones(len(gains), bool)
    picked: list[int] = []
    while len(picked) < min(k, len(gains)):
        best = int(gains.argmax())
        if up_to_date[best]:
            picked.append(best)
            gains[best] = -1
            coverage = np.maximum(coverage, similarity[best])
            up_to_date[:] = False
        else:
            gains[best] = np.maximum(similarity[best] - coverage, 0) @ weights
            up_to_date[best] = True
    return np.array(picked, np.int64)


def deduplicate(vectors: Floats, limit: int, known: Floats | None = None, radius: float = NEAR_COPY) -> Ints:
    """Return, in order, the first rows that are near-copies neither of an earlier kept row nor of a `known` vector.

    Args:
        vectors: The texts [texts, dimensions], from the most wanted: of several near-copies, the first is kept.
        limit: The most rows to return. The search stops there, which bounds its cost.
        known: The vectors of texts that were already taken [texts, dimensions].
        radius: The squared distance that makes a near-copy, as a share of the squared radius of `vectors`. So whether
            two texts are near-copies depends on how spread out the others are.
    """
    rows = np.empty(0, np.int64)
    if not len(vectors):
        return rows
    sample = vectors[:: len(vectors) // 1000 + 1]
    mean = sample.mean(0)
    # A high quantile, because a flood of copies shrinks the average.
    near = radius * float(np.quantile(np.square(sample - mean).sum(1), 0.99))
    kept = vectors[:0] if known is None else known - mean
    for start in range(0, len(vectors), _BLOCK):
        block = vectors[start : start + _BLOCK] - mean
        keep = np.all(~_within(block, kept, near), axis=1)
        later_copies = np.triu(_within(block, block, near), 1)
        for row in np.flatnonzero(later_copies.any(1)):
            if keep[row]:
                keep &= ~later_copies[row]
        rows = np.concatenate([rows, start + np.flatnonzero(keep)])
        kept = np.concatenate([kept, block[keep]])
        if len(rows) >= limit:
            break
    return rows[:limit]


def top_up(picked: Ints, k: int, *, total: int) -> Ints:
    """Return `picked`, followed by the first of the other rows of `range(total)`, until there are `k`."""
    others = np.setdiff1d(np.arange(total), picked)
    return np.concatenate([picked, others[: k - len(picked)]])


def _within(vectors: Floats, others: Floats, squared_distance: float) -> Flags:
    """Return which pairs are that close, rounding aside [vectors, others]."""
    half = 0.5 - 1e-5  # a little less, so that exact copies are close even at a distance of 0
    left = np.einsum("ij,ij->i", vectors, vectors) * half
    right = np.einsum("ij,ij->i", others, others) * half
    close: Flags = vectors @ others.T - right >= (left - float(squared_distance) / 2)[:, None]
    return close
