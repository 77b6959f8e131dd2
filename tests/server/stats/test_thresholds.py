import numpy as np
import pytest

from affineur.stats.thresholds import (
    FALSE_ALARMS,
    SENSITIVE_MISSED,
    novelty_threshold,
    review_threshold,
    sensitive_threshold,
)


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


def test_with_a_thousand_labels_one_sure_mistake_does_not_cost_a_weak_model_its_threshold():
    margins = np.linspace(1, 0, 900)
    wrong = np.arange(900) >= 200
    wrong[10] = True
    automated = ~review_threshold(margins, wrong, 0.05).flags(margins)
    assert 200 <= automated.sum() < 210


def test_too_few_rows_make_no_promise_and_say_how_many_are_missing():
    review = review_threshold(np.ones(44), np.zeros(44, bool), 0.05)
    assert (review.threshold, review.labels_missing) == (None, 1100 - 44)
    assert "drawn at random" in review.reason
    assert review_threshold(np.ones(45), np.zeros(45, bool), 0.05).threshold == 1


def test_the_advice_is_the_same_for_any_sample_of_one_size():
    rng = np.random.default_rng(0)
    reviews = [review_threshold(rng.random(150), rng.random(150) < 0.25, 0.05) for _ in range(20)]
    assert {review.labels_missing for review in reviews} == {950}


def test_the_reason_speaks_of_the_surest_texts_only_when_they_are_not_all():
    margins = np.linspace(1, 0, 300)
    every_other = np.arange(300) % 2 == 0
    assert "on 300 labelled texts." in review_threshold(margins, every_other, 0.01).reason
    assert "surest of 300 labelled texts." in review_threshold(margins, every_other, 0.05).reason


def test_equal_margins_are_accepted_together_or_not_at_all():
    review = review_threshold(np.ones(1000), np.arange(1000) >= 800, 0.05)
    assert review.threshold is None
    assert "--target-error" in review.reason


def test_the_novelty_threshold_costs_four_points_of_automation_on_average():
    rng = np.random.default_rng(0)
    costs = []
    for _ in range(300):
        novelty = rng.random(200)
        automated = novelty < 0.95  # the least familiar texts are flagged for their margin anyway
        costs.append(0.95 - novelty_threshold(novelty, automated))
    assert np.mean(costs) == pytest.approx(FALSE_ALARMS, abs=0.003)


def test_a_weak_models_ambiguous_texts_are_not_all_called_unfamiliar():
    novelty = np.random.default_rng(0).random(1000)
    assert (novelty > novelty_threshold(novelty, novelty < 0.5)).mean() == pytest.approx(0.12, abs=0.002)


@pytest.mark.parametrize("automated", [0, 1, 30])
def test_a_few_texts_still_give_a_novelty_threshold(automated):
    assert novelty_threshold(np.arange(30.0)[::-1], np.arange(30) < automated) == 29


def test_the_sensitive_threshold_misses_two_percent_when_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.08, 0.9, 200_000)
    sensitive = rng.random(len(probabilities)) < probabilities
    threshold = sensitive_threshold(probabilities[:2000])
    assert (probabilities[sensitive] < threshold).mean() == pytest.approx(SENSITIVE_MISSED, abs=0.005)


def test_a_sensitive_label_that_is_absent_from_the_sample_does_not_flag_every_text():
    probabilities = np.random.default_rng(0).uniform(0, 0.002, 200)
    assert sensitive_threshold(probabilities) > probabilities.max()
