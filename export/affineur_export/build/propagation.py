"""Soft labels for unlabelled texts, from a first guess and from their neighbours (Zhou et al., 2004)."""

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from affineur.tasks import Task
from affineur.types import Flags, Floats

NEIGHBOURS = 10
ROUNDS = 3
OWN_SHARE = 0.5  # of a text's first guess, beside its neighbours' probabilities
FAMILIAR_SHARE = 0.95  # of texts like the labelled ones
TINY = 1e-9


def propagate(labelled: Floats, targets: Floats, unlabelled: Floats, guesses: Floats) -> Floats:
    """Return the unlabelled texts' probabilities, given both kinds' vectors, `targets` and first `guesses`."""
    units = _units(np.vstack([labelled, unlabelled]), labelled)
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(units))).fit(units)
    neighbours = search.kneighbors(units[len(labelled) :], return_distance=False)[:, 1:]  # the first is the text itself
    probabilities = guesses
    for _ in range(ROUNDS):
        everything = np.vstack([targets, probabilities])
        probabilities = OWN_SHARE * guesses + (1 - OWN_SHARE) * everything[neighbours].mean(1)
    return probabilities.astype(np.float32)


def sharpened(task: Task, probabilities: Floats) -> Floats:
    """Square the odds, which averaging over neighbours has flattened."""
    logits = np.log(np.maximum(probabilities, TINY))
    if task.multi_label:
        logits -= np.log(np.maximum(1 - probabilities, TINY))
    return task.probabilities(2 * logits).astype(np.float32)


def familiar(labelled: Floats, unlabelled: Floats) -> Flags:
    """Say which unlabelled texts are as near to a labelled one as most labelled ones are to another.

    The others may be off topic. A model that learnt to give them a label would no longer find them unfamiliar.
    """
    search = NearestNeighbors(n_neighbors=1).fit(np.unique(_units(labelled, labelled), axis=0))
    usual, _ = search.kneighbors()
    distances, _ = search.kneighbors(_units(unlabelled, labelled))
    near: Flags = distances[:, 0] <= np.quantile(usual, FAMILIAR_SHARE)
    return near


def _units(vectors: Floats, labelled: Floats) -> Floats:
    units: Floats = normalize(vectors - labelled.mean(0))
    return units
