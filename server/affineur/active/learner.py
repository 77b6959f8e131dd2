"""What to ask next: a light head on stored vectors, and a shortlist ranked by it. Pure functions on arrays.

The queue and `affineur simulate` make the same calls:

    space = fit_space(vectors)                         # once per model, and again as a small pool grows
    pool = Points(space.project(vectors), prior)       # the same for the labelled and the leased texts
    head = refit(labelled, targets, labels, head)      # after each few labels; the last head is a warm start
    rows = shortlist(head, pool, 200, leased)          # lease from the front

A bundle with no head has no `prior`. Tasks are single-label: "none of these" is one more label. The pool may be a
part of a larger one, such as its most ambiguous texts and a random sample, tens of thousands in all.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from affineur.active.strategies import WINDOW, cover, deduplicate, top_up
from affineur.tasks import softmax, top_margins
from affineur.types import Flags, Floats, Ints

DIMENSIONS = 192
INVERSE_PENALTY = 12.0  # scikit-learn's C, for vectors of unit length
BIAS = 0.3  # the value of the constant feature
PRIOR_FLOOR = 1e-3  # so that a few labels can overturn a model that is sure and wrong
LABELS_PER_CLASS = 2  # before which a head with no prior is not trusted
MIN_LABELS = 10
CANDIDATES = 1000  # texts that may be picked
AMBIGUOUS_SHARE = 0.2  # of a small pool: the others follow, by margin
AUDIENCE = 3000  # texts that a pick is meant to help
REPEAT = 0.03  # tighter than NEAR_COPY: a paraphrase of a labelled text can still be worth a label


@dataclass(frozen=True)
class Space:
    """A pool's principal axes. Features from two spaces cannot be mixed."""

    mean: Floats  # [hidden]
    axes: Floats  # [hidden, dimensions]

    def project(self, vectors: Floats) -> Floats:
        """Return features of unit length [texts, dimensions]."""
        return _unit((_unit(vectors) - self.mean) @ self.axes)


@dataclass(frozen=True)
class Points:
    """Texts, as the learner sees them."""

    features: Floats  # [texts, dimensions]
    prior: Floats | None = None  # [texts, labels], from `log_prior`

    def __getitem__(self, rows: Ints | Flags | slice) -> "Points":
        return Points(self.features[rows], None if self.prior is None else self.prior[rows])


@dataclass(frozen=True)
class Head:
    """A logistic regression that corrects the prior. With no label yet, it says what the prior says."""

    weights: Floats  # [dimensions + 1, labels]; the last row is the bias
    labelled: Floats  # [labelled texts, dimensions]
    trusted: bool  # whether its margins are worth following

    def probabilities(self, points: Points) -> Floats:
        return softmax(_logits(self.weights, points))


def fit_space(vectors: Floats) -> Space:
    """Find the axes of one vector or more. A few thousand, drawn at random, are enough."""
    sample = _unit(vectors[:: len(vectors) // WINDOW + 1])
    mean = sample.mean(0)
    centred = sample - mean
    return Space(mean, np.ascontiguousarray(np.linalg.eigh(centred.T @ centred)[1][:, -DIMENSIONS:]))


def log_prior(probabilities: Floats, columns: Ints, labels: int) -> Floats:
    """Turn a model's calibrated probabilities [texts, classes] into a prior on the queue's labels [texts, labels].

    `columns` [classes] gives each class's label: merged classes share one, and a label added since has no class.
    """
    merged = probabilities @ np.eye(labels)[columns]
    return np.log(merged + PRIOR_FLOOR, dtype=np.float32)


def refit(labelled: Points, targets: Ints, labels: int, previous: Head | None = None) -> Head:
    """Fit a head on all the labelled texts, if any. `previous`, from the same space, only saves time.

    scikit-learn's regression takes neither a prior nor a label without an example, hence the loss written out.
    """
    from scipy.optimize import minimize

    features, rows = labelled.features, np.arange(len(targets))
    start, steps = np.zeros((features.shape[1] + 1, labels), np.float32), 100
    if previous is not None and previous.weights.shape == start.shape and len(targets) <= 2 * len(previous.labelled):
        start, steps = previous.weights.astype(np.float32), 20

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape).astype(np.float32)
        errors = softmax(_logits(weights, labelled))
        value = -np.log(errors[rows, targets]).sum() + np.square(flat).sum() / (2 * INVERSE_PENALTY)
        errors[rows, targets] -= 1
        gradient = np.vstack([features.T @ errors.astype(np.float32), BIAS * errors.sum(0)])
        return float(value), gradient.ravel() + flat / INVERSE_PENALTY

    options: Any = {"maxiter": steps, "maxcor": 5, "ftol": 1e-6}
    fitted = minimize(loss, start.ravel().astype(np.float64), jac=True, method="L-BFGS-B", options=options)
    enough = len(targets) >= max(MIN_LABELS, LABELS_PER_CLASS * labels) and len(np.unique(targets)) > 1
    trusted = labels > 1 and (enough or labelled.prior is not None)
    return Head(fitted.x.reshape(start.shape).astype(np.float32), features, trusted)


def shortlist(head: Head, pool: Points, size: int, leased: Points | None = None, seed: int = 0) -> Ints:
    """Return the rows of the `size` unlabelled texts most worth asking about, best first.

    Each one is chosen knowing those before it, so any front part is a well-spread batch. Until the head is trusted,
    they are typical of the parts of the pool that have no label. Then they are ambiguous, and like many other
    ambiguous texts. Near-copies of a labelled, `leased` or earlier text come last. The work is bounded, but for one
    pass of the head over the pool.
    """
    leased, size = pool[:0] if leased is None else leased, min(size, len(pool.features))
    if not size:
        return np.empty(0, np.int64)
    order = np.random.default_rng(seed).permutation(len(pool.features))
    if head.trusted:
        order = order[np.argsort(top_margins(head.probabilities(pool))[order], kind="stable")]
    order = order[: max(WINDOW, size)]
    asked = np.concatenate([head.labelled, leased.features])
    candidates = deduplicate(pool.features[order], max(CANDIDATES, size), asked, REPEAT)
    eligible = candidates[: min(CANDIDATES, int(AMBIGUOUS_SHARE * len(order)) + 1) if head.trusted else CANDIDATES]
    audience = pool[order[top_up(eligible, len(order), AUDIENCE)]]  # starts with the eligible texts
    if head.trusted:
        picked = _ambiguous(head, audience, len(eligible), leased, size)
    else:
        picked = _typical(audience.features, len(eligible), asked, size)
    return order[top_up(candidates[top_up(picked, len(candidates), size)], len(order), size)]


def _typical(audience: Floats, candidates: int, asked: Floats, size: int) -> Ints:
    """Give every text a close labelled neighbour."""
    likeness = np.maximum(audience[:candidates] @ audience.T, 0) ** 2
    covered = (asked @ audience.T).max(0, initial=0) ** 2
    return cover(likeness, np.ones(len(audience), np.float32), covered, size)


def _ambiguous(head: Head, audience: Points, candidates: int, leased: Points, size: int) -> Ints:
    """Give every ambiguous text a labelled neighbour that would move the head the same way.

    A label's gradient is the text's features times its error on each label, so the likeness of two gradients is a
    product of two cosines. Directions that the labelled texts already pin down are shrunk first.
    """
    gram = head.labelled.T @ head.labelled
    shrink = np.linalg.cholesky(np.linalg.inv(gram + np.eye(len(gram)))).astype(np.float32)

    def gradients(points: Points) -> tuple[Floats, Floats, Floats]:
        errors = head.probabilities(points)
        doubts = (1 - top_margins(errors)).astype(np.float32)
        errors[np.arange(len(errors)), errors.argmax(1)] -= 1
        return _unit(points.features @ shrink), _unit(errors), doubts

    (features, errors, doubts), (leased_features, leased_errors, _) = gradients(audience), gradients(leased)
    likeness = features[:candidates] @ features.T
    likeness *= errors[:candidates] @ errors.T
    covered = ((leased_features @ features.T) * (leased_errors @ errors.T)).max(0, initial=0)
    return cover(likeness, doubts**3, covered, size)


def _logits(weights: Floats, points: Points) -> Floats:
    logits: Floats = points.features @ weights[:-1] + BIAS * weights[-1]
    return logits if points.prior is None else logits + points.prior


def _unit(vectors: Floats) -> Floats:
    vectors = vectors.astype(np.float32, copy=False)
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    return unit
