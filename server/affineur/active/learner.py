"""The learner: a logistic regression on the texts' features, and the shortlist that it ranks. Pure functions on arrays.

The queue and `affineur simulate` make the same calls:

    projection = fit_projection(vectors, ngrams)                   # once per model, and again as a small pool grows
    pool = Features(projection.project(vectors, ngrams), prior)    # the same for the labelled and the leased texts
    learner = refit(labelled, targets, task, learner)              # after each few labels; the last is a warm start
    rows = shortlist(learner, pool, 200, leased)                   # lease from the front

A bundle with no head has no `prior`. In a single-label task, "none of these" is one more class. In a multi-label one,
each label has its own regression. The pool may be a part of a larger one, such as its most ambiguous texts and a
random sample, tens of thousands in all.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from affineur.active.features import Features, unit
from affineur.active.geometry import deduplicate, facility_location, top_up
from affineur.active.strategies import WINDOW
from affineur.tasks import Task
from affineur.types import Floats, Ints

INVERSE_PENALTY = 12.0  # of the squared weights, for vectors of unit length
MULTI_LABEL_INVERSE_PENALTY = 48.0  # a label has few examples against all the other texts, so it needs larger weights
BIAS = 0.3  # the value of the constant feature
LABELS_PER_CLASS = 2  # before which a learner with no prior is not trusted
MIN_LABELS = 10
CANDIDATES = 1000  # texts that may be picked
AMBIGUOUS_SHARE = 0.2  # of a small pool: the others follow, by margin
TEXTS_TO_COVER = 3000  # texts that the picks are meant to stand for
NEAR_COPY = 0.03  # tighter than `deduplicate`'s own: a paraphrase of a labelled text can still be worth a label


@dataclass(frozen=True)
class Learner:
    """A logistic regression that corrects the prior, from `refit`. With no label yet, it says what the prior says.

    Attributes:
        task: What its logits mean.
        weights: [dimensions + 1, classes]. The last row is the bias.
        labelled: The features on which it was fitted [labelled texts, dimensions].
        trusted: Whether its margins are worth following: it has a prior, or enough labels of several classes.
    """

    task: Task
    weights: Floats
    labelled: Floats
    trusted: bool

    def probabilities(self, features: Features) -> Floats:
        """Return each class's probability [texts, classes]. They rank texts and labels, but are not calibrated."""
        return self.task.probabilities(self.logits(features))

    def margins(self, features: Features) -> Floats:
        """Return how clear each decision is, from 0 to 1. Every uncertain label of a multi-label text lowers it."""
        probabilities = self.probabilities(features)
        if self.task.multi_label:
            return np.asarray(np.maximum(probabilities, 1 - probabilities).prod(1))
        return self.task.margins(probabilities)

    def logits(self, features: Features) -> Floats:
        """Return the logits [texts, classes], from which `task` decides."""
        return _logits(self.weights, features)


def refit(labelled: Features, targets: Ints, task: Task, previous: Learner | None = None) -> Learner:
    """Fit a learner on all the labelled texts.

    scikit-learn's regression takes neither a prior nor a class without an example, hence the loss written out.

    Args:
        labelled: The labelled texts. There may be none.
        targets: Their labels, as `task.encode` gives them.
        task: Has every class, including those with no example yet.
        previous: The last learner, whose features came from the same projection. It only saves time, and is
            ignored if the number of classes has changed or the labels have more than doubled.
    """
    from scipy.optimize import minimize

    classes = len(task.labels)
    start = np.zeros((labelled.values.shape[1] + 1, classes), np.float32)
    steps = 100
    if previous is not None and previous.weights.shape == start.shape and len(targets) <= 2 * len(previous.labelled):
        start = previous.weights.astype(np.float32)
        steps = 20
    inverse_penalty = MULTI_LABEL_INVERSE_PENALTY if task.multi_label else INVERSE_PENALTY
    indicators = task.indicators(targets)

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape).astype(np.float32)
        probabilities = task.probabilities(_logits(weights, labelled))
        likelihoods = np.maximum(task.likelihoods(probabilities, targets), 1e-300)
        loss = -np.log(likelihoods).sum() + np.square(flat).sum() / (2 * inverse_penalty)
        errors = probabilities - indicators
        gradient = np.vstack([labelled.values.T @ errors.astype(np.float32), BIAS * errors.sum(0)])
        return float(loss), gradient.ravel() + flat / inverse_penalty

    options: Any = {"maxiter": steps, "maxcor": 5, "ftol": 1e-6}
    fitted = minimize(loss_and_gradient, start.ravel().astype(np.float64), jac=True, method="L-BFGS-B", options=options)
    enough = len(targets) >= max(MIN_LABELS, LABELS_PER_CLASS * classes) and len(np.unique(targets, axis=0)) > 1
    trusted = (classes > 1 or task.multi_label) and (enough or labelled.prior is not None)
    return Learner(task, fitted.x.reshape(start.shape).astype(np.float32), labelled.values, trusted)


def shortlist(learner: Learner, pool: Features, size: int, leased: Features | None = None, seed: int = 0) -> Ints:
    """Return the rows of the unlabelled texts most worth labelling, best first.

    Each one is chosen knowing those before it, so any front part is a well-spread batch. Until the learner is trusted,
    they are typical of the parts of the pool that have no label. Then they are ambiguous, and like many other
    ambiguous texts. The work is bounded, but for one pass of the learner over the pool.

    Args:
        learner: What `refit` gave for the labels so far.
        pool: The unlabelled texts that nobody holds.
        size: How many to return. A smaller pool is returned whole.
        leased: The texts that annotators hold now. Near-copies of these, of labelled texts and of earlier picks come
            last.
        seed: Breaks ties, and draws the texts that an untrusted learner looks at in a large pool.
    """
    size = min(size, len(pool))
    if not size:
        return np.empty(0, np.int64)
    if leased is None:
        leased = pool[:0]
    window = np.random.default_rng(seed).permutation(len(pool))
    if learner.trusted:
        margins = learner.margins(pool)
        window = window[np.argsort(margins[window], kind="stable")]
    window = window[: max(WINDOW, size)]

    # `distinct` and `candidates` hold places in the window.
    asked = np.concatenate([learner.labelled, leased.values])
    distinct = deduplicate(pool.values[window], max(CANDIDATES, size), known=asked, radius=NEAR_COPY)
    candidates = distinct[:CANDIDATES]
    if learner.trusted:
        candidates = candidates[: int(AMBIGUOUS_SHARE * len(window)) + 1]
    to_cover = pool[window[top_up(candidates, TEXTS_TO_COVER, total=len(window))]]
    if learner.trusted:
        picked = _pick_ambiguous(learner, to_cover, size, candidates=len(candidates), leased=leased)
    else:
        picked = _pick_typical(to_cover.values, size, candidates=len(candidates), asked=asked)
    picked = distinct[top_up(picked, size, total=len(distinct))]
    return window[top_up(picked, size, total=len(window))]


def _pick_typical(texts: Floats, k: int, *, candidates: int, asked: Floats) -> Ints:
    """Pick among the first `candidates` texts, so as to give every text a close labelled neighbour."""
    similarity = np.maximum(texts[:candidates] @ texts.T, 0) ** 2
    coverage = (asked @ texts.T).max(0, initial=0) ** 2
    return facility_location(similarity, k, weights=np.ones(len(texts), np.float32), coverage=coverage)


def _pick_ambiguous(learner: Learner, texts: Features, k: int, *, candidates: int, leased: Features) -> Ints:
    """Pick among the first `candidates` texts, so that every ambiguous text has one that moves the learner its way.

    A label's gradient is the text's features times its error on each class, so the similarity of two gradients is a
    product of two cosines. Directions that the labelled texts already pin down are shrunk first.
    """
    gram = learner.labelled.T @ learner.labelled
    shrink = np.linalg.cholesky(np.linalg.inv(gram + np.eye(len(gram)))).astype(np.float32)

    directions = unit(texts.values @ shrink)
    errors = _error_directions(learner, texts)
    similarity = directions[:candidates] @ directions.T
    similarity *= errors[:candidates] @ errors.T

    leased_directions = unit(leased.values @ shrink)
    leased_errors = _error_directions(learner, leased)
    coverage = ((leased_directions @ directions.T) * (leased_errors @ errors.T)).max(0, initial=0)

    uncertainty = (1 - learner.margins(texts)).astype(np.float32)
    return facility_location(similarity, k, weights=uncertainty**3, coverage=coverage)


def _error_directions(learner: Learner, texts: Features) -> Floats:
    """Return the direction of each text's error [texts, classes], if the learner's decision is the right one."""
    task = learner.task
    logits = learner.logits(texts)
    return unit(task.probabilities(logits) - task.indicators(task.decide(logits)))


def _logits(weights: Floats, features: Features) -> Floats:
    logits: Floats = features.values @ weights[:-1] + BIAS * weights[-1]
    return logits if features.prior is None else logits + features.prior
