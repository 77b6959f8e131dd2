import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp
from sklearn.metrics import roc_auc_score

from affineur.stats.intervals import (
    auroc,
    binomial_tail,
    interval,
    mean_interval,
    significantly_worse,
    trials_needed,
    upper_bound,
    wilcoxon,
)


@pytest.mark.parametrize(("events", "trials"), [(0, 10), (3, 200), (50, 50)])
def test_intervals_are_the_exact_ones(events, trials):
    assert interval(events, trials) == pytest.approx(tuple(binomtest(events, trials).proportion_ci()))


@pytest.mark.parametrize(("events", "trials"), [(0, 10), (3, 100), (55, 3000), (900, 3000)])
def test_the_tail_is_the_exact_one(events, trials):
    expected = binomtest(events, trials, 0.01, alternative="greater").pvalue
    assert binomial_tail(events, trials, 0.01) == pytest.approx(expected, abs=1e-9)


def test_one_percent_takes_299_rows():
    assert trials_needed(0.01, 0.95) == 299
    assert upper_bound(0, 299, 0.95) <= 0.01 < upper_bound(0, 298, 0.95)


@pytest.mark.parametrize(("losses", "wins", "worse"), [(0, 0, False), (4, 0, False), (5, 0, True), (20, 15, False)])
def test_paired_losses_count_only_when_chance_cannot_explain_them(losses, wins, worse):
    assert significantly_worse(losses, wins) is worse


def test_mean_intervals_are_students():
    samples = np.random.default_rng(0).random((7, 3))
    np.testing.assert_allclose(mean_interval(samples), ttest_1samp(samples, 0).confidence_interval())


def test_signed_ranks_are_two_sided_and_leave_equal_pairs_out():
    ours, theirs = np.array([1.0, 2, 3, 4, 5, 6, 0]), np.zeros(7)
    assert wilcoxon(ours, theirs) == wilcoxon(theirs, ours) == pytest.approx(2 / 2**6)
    assert wilcoxon(np.full(9, 0.1 + 0.2), np.full(9, 0.3)) == 1


def test_auroc_is_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    positives, negatives = rng.integers(2, 9, 50).astype(float), rng.integers(0, 6, 80).astype(float)
    expected = roc_auc_score([1] * 50 + [0] * 80, np.concatenate([positives, negatives]))
    assert auroc(positives, negatives) == pytest.approx(expected)
