import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur.calibration import TEMPERATURE_RANGE, calibrate, fit_temperature, review_threshold
from affineur.probabilities import decide, softmax, weigh
from affineur.scores import Scores


def overconfident(rows, classes, temperature, rng):
    honest = rng.normal(size=(rows, classes)) * 3
    truth = (softmax(honest).cumsum(1) < rng.random((rows, 1))).sum(1)
    return honest * temperature, truth


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_the_true_temperature_is_found(temperature):
    assert fit_temperature(*overconfident(5000, 7, temperature, np.random.default_rng(0))) == pytest.approx(
        temperature, rel=0.06
    )


def test_a_file_without_a_mistake_does_not_give_certainty():
    logits = np.tile([5.0, 0, 0], (100, 1))
    temperature = fit_temperature(logits, np.zeros(100, int))
    assert temperature > 10 * TEMPERATURE_RANGE[0]
    assert 0.97 < softmax(logits / temperature)[0, 0] < 0.995


def test_the_review_promise_holds_nine_times_in_ten():
    """The error at margin m is 0.2 (1 - m), so texts above a threshold t hold 0.1 (1 - t): 5 % at t = 0.5."""
    rng, thresholds = np.random.default_rng(0), []
    for _ in range(400):
        margins = rng.random(1500)
        thresholds.append(review_threshold(margins, rng.random(1500) < 0.2 * (1 - margins), 0.05).threshold or 1.0)
    assert np.mean(np.array(thresholds) < 0.5) <= 0.1
    assert np.median(thresholds) < 0.75


def test_mistakes_among_the_surest_texts_do_not_end_the_search():
    wrong = np.arange(1000) < 5
    assert review_threshold(np.linspace(1, 0, 1000), wrong, 0.05).threshold == 0


def test_too_few_rows_make_no_promise_and_say_how_many_are_missing():
    review = review_threshold(np.ones(44), np.zeros(44, bool), 0.05)
    assert (review.threshold, review.labels_missing) == (None, 1)
    assert review_threshold(np.ones(45), np.zeros(45, bool), 0.05).threshold == 1


def test_equal_margins_are_accepted_together_or_not_at_all():
    review = review_threshold(np.ones(1000), np.arange(1000) >= 800, 0.05)
    assert review.threshold is None
    assert "--target-error" in review.reason


def test_each_exit_has_its_temperature_and_small_ones_share_one():
    rng = np.random.default_rng(0)
    layers = np.repeat([0, 1, 2, 6], [2000, 150, 150, 700])
    honest, truth = overconfident(len(layers), 5, 1, rng)
    flags = np.zeros(len(layers), bool)
    scores = {
        "full": Scores(honest * 2, np.full(len(layers), 6), flags),
        "adaptive": Scores(honest * np.array([0.5, 4, 4, 0, 0, 0, 2])[layers, None], layers, flags),
    }
    fitted = calibrate(scores, truth, None, [0, 1, 2], 0.2).temperatures
    assert fitted[1] == fitted[2]
    assert [fitted[depth][0] for depth in (0, 1, 6)] == pytest.approx([0.5, 4, 2], rel=0.2)


def test_a_multi_label_margin_follows_the_label_nearest_its_threshold():
    probabilities = np.array([[0.99, 0.1, 0.85], [0.5, 0.9, 0.01]])
    margins = weigh(np.log(probabilities / (1 - probabilities)), np.array([0.5, 0.5, 0.8]))[1]
    assert margins == pytest.approx([0.25, 0])


@given(st.integers(0, 2**32), st.floats(0.02, 50), st.sampled_from([1e-3, 1, 1e4]), st.booleans())
def test_any_logits_give_valid_probabilities_and_the_same_decisions(seed, temperature, scale, multi_label):
    rng = np.random.default_rng(seed)
    logits, thresholds = rng.normal(size=(20, 4)) * scale, rng.uniform(0.1, 0.9, 4) if multi_label else None
    probabilities, margins = weigh(logits, thresholds, temperature)
    assert ((probabilities >= 0) & (probabilities <= 1) & (margins >= 0)[:, None] & (margins <= 1)[:, None]).all()
    if not multi_label:
        assert probabilities.sum(1) == pytest.approx(1)
        assert (probabilities.argmax(1) == decide(logits, None)).all()
