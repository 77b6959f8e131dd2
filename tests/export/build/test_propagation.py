import numpy as np

from affineur.tasks import MultiLabel, SingleLabel
from affineur_export.build.propagation import familiar, propagate, sharpened


def clusters(classes, rng):
    return np.eye(8)[classes] + rng.normal(size=(len(classes), 8)) / 10


def test_neighbours_overrule_a_weak_wrong_guess():
    rng = np.random.default_rng(0)
    classes = np.arange(60) % 2
    guesses = np.eye(2)[classes] * 0.4 + 0.3
    guesses[:6] = 1 - guesses[:6]
    probabilities = propagate(clusters(classes[:20], rng), np.eye(2)[classes[:20]], clusters(classes, rng), guesses)
    assert (probabilities.argmax(1) == classes).mean() > (guesses.argmax(1) == classes).mean()
    assert np.allclose(probabilities.sum(1), 1)


def test_sharpening_squares_the_odds_in_either_task():
    assert np.allclose(sharpened(SingleLabel("abc"), np.array([[0.75, 0.25, 0]])), [[0.9, 0.1, 0]])
    assert np.allclose(sharpened(MultiLabel("abc"), np.array([[0.75, 0.5, 1]])), [[0.9, 0.5, 1]])


def test_texts_on_another_topic_get_no_label():
    rng = np.random.default_rng(0)
    labelled = clusters(np.arange(100) % 2, rng).repeat(2, axis=0)  # a copy is no neighbour
    assert familiar(labelled, clusters(np.arange(200) % 2, rng)).mean() > 0.85
    assert not familiar(labelled, clusters(np.full(200, 5), rng)).any()
