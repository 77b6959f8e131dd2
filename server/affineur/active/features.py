"""What the learner reads of a text: its vector, its character n-grams, and what the model says of it.

A frozen encoder misses the words that are particular to a task, and n-grams catch them. Both are reduced to their
principal axes in the pool, so a text takes the same time and memory whatever its length.
"""

from dataclasses import dataclass

import numpy as np

from affineur.active.ngrams import Ngrams
from affineur.active.strategies import WINDOW
from affineur.types import Flags, Floats, Ints

DIMENSIONS = 192  # kept of the vectors, and as many of the n-grams
NGRAM_SHARE = 0.35  # of the features' squared length
NGRAM_SAMPLE = 4000  # texts on which the n-grams' axes are fitted
PRIOR_FLOOR = 1e-3  # so that a few labels can overturn a model that is sure and wrong
_BLOCK = 256  # texts whose n-grams are unpacked at a time


@dataclass(frozen=True)
class Features:
    """Texts, as the learner sees them. Index it like an array to get some of them.

    Attributes:
        values: What `Projection.project` gave [texts, dimensions].
        prior: What `log_prior` or `log_odds_prior` gave [texts, classes], or None if the bundle has no head.
    """

    values: Floats
    prior: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Ints | Flags | slice) -> Features:
        return Features(self.values[rows], None if self.prior is None else self.prior[rows])


@dataclass(frozen=True)
class PCA:
    """A pool's principal axes."""

    mean: Floats  # [hidden]
    axes: Floats  # [hidden, dimensions]

    def project(self, vectors: Floats) -> Floats:
        """Turn vectors [texts, hidden] into shorter ones of unit length [texts, dimensions]."""
        return unit((unit(vectors) - self.mean) @ self.axes)


@dataclass(frozen=True)
class LSA:
    """A latent semantic analysis: the principal axes of the tf-idf of a pool's n-grams."""

    idf: Floats  # how rare each bucket is in the pool [buckets]
    axes: Floats  # [buckets, dimensions], each row multiplied by its idf
    mean: Floats  # [dimensions]

    def project(self, ngrams: Ngrams) -> Floats:
        """Turn texts' n-grams into vectors of unit length [texts, dimensions]. A text with none gets zeros."""
        projected = np.empty((len(ngrams), len(self.mean)), np.float32)
        for start in range(0, len(ngrams), _BLOCK):
            present = _unpack(ngrams, start)
            lengths = np.sqrt(present @ np.square(self.idf))
            projected[start : start + _BLOCK] = present @ self.axes - lengths[:, None] * self.mean
        return unit(projected)


@dataclass(frozen=True)
class Projection:
    """How a pool's texts become features, from `fit_projection`. Features from two of them cannot be mixed."""

    pca: PCA
    lsa: LSA

    def project(self, vectors: Floats, ngrams: Ngrams) -> Floats:
        """Return texts' features, of unit length [texts, dimensions]."""
        meaning = (1 - NGRAM_SHARE) ** 0.5 * self.pca.project(vectors)
        spelling = NGRAM_SHARE**0.5 * self.lsa.project(ngrams)
        return unit(np.hstack([meaning, spelling]))


def fit_projection(vectors: Floats, ngrams: Ngrams) -> Projection:
    """Find the axes of one text or more, given their vectors [texts, hidden] and their n-grams."""
    return Projection(fit_pca(vectors), fit_lsa(ngrams))


def fit_pca(vectors: Floats) -> PCA:
    """Find the principal axes of one vector or more [texts, hidden]. A few thousand, drawn at random, are enough."""
    sample = unit(vectors[:: len(vectors) // WINDOW + 1])
    mean = sample.mean(0)
    centred = sample - mean
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors  # from the least variance to the most
    return PCA(mean, np.ascontiguousarray(axes[:, -DIMENSIONS:]))


def fit_lsa(ngrams: Ngrams) -> LSA:
    """Find the principal axes of the n-grams of one text or more."""
    from scipy.sparse import csr_array, vstack
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    sample = ngrams[np.random.default_rng(0).permutation(len(ngrams))[:NGRAM_SAMPLE]]
    present = vstack([csr_array(_unpack(sample, start)) for start in range(0, len(sample), _BLOCK)], format="csr")
    weighting = TfidfTransformer().fit(present)
    tf_idf = weighting.transform(present, copy=False)
    _, _, axes = randomized_svd(tf_idf, DIMENSIONS, n_iter=1, random_state=0)  # [dimensions, buckets]
    idf = weighting.idf_.astype(np.float32)
    return LSA(idf, idf[:, None] * axes.T, (tf_idf @ axes.T).mean(0))


def log_prior(probabilities: Floats, columns: Ints, classes: int) -> Floats:
    """Turn a single-label model's probabilities into a prior on the learner's classes [texts, classes].

    Args:
        probabilities: The model's calibrated probabilities [texts, the model's labels].
        columns: The learner's class for each of the model's labels. Labels that were merged share one, and add up.
        classes: How many classes the learner has. One that was added after the model was trained gets almost 0.
    """
    merged = probabilities @ np.eye(classes)[columns]
    logits: Floats = np.log(merged + PRIOR_FLOOR, dtype=np.float32)
    return logits


def log_odds_prior(probabilities: Floats, columns: Ints, classes: int) -> Floats:
    """Do as `log_prior` for a multi-label model. Of labels that were merged, the likeliest counts."""
    merged = np.zeros((len(probabilities), classes))
    np.maximum.at(merged.T, columns, probabilities.T)
    return np.log((merged + PRIOR_FLOOR) / (1 - merged + PRIOR_FLOOR), dtype=np.float32)


def unit(vectors: Floats) -> Floats:
    """Scale each row to a length of 1, in float32. A row of zeros stays so."""
    vectors = vectors.astype(np.float32, copy=False)
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    return scaled


def _unpack(ngrams: Ngrams, start: int) -> Floats:
    """Return one block of texts as zeros and ones [texts, buckets]. A whole pool would take hundreds of megabytes."""
    return np.unpackbits(ngrams[start : start + _BLOCK], axis=1).astype(np.float32)
