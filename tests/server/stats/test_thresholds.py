import numpy as np

from affineur.stats.thresholds import review_threshold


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


def test_the_reason_speaks_of_the_surest_texts_only_when_they_are_not_all():
    margins = np.linspace(1, 0, 300)
    every_other = np.arange(300) % 2 == 0
    assert "on 300 labelled texts." in review_threshold(margins, every_other, 0.01).reason
    assert "surest of 300 labelled texts." in review_threshold(margins, every_other, 0.05).reason


def test_equal_margins_are_accepted_together_or_not_at_all():
    review = review_threshold(np.ones(1000), np.arange(1000) >= 800, 0.05)
    assert review.threshold is None
    assert "--target-error" in review.reason
