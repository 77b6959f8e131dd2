import pytest
from scipy.stats import binomtest

from affineur.statistics import interval, significantly_worse, trials_needed, upper_bound


@pytest.mark.parametrize(("events", "trials"), [(0, 10), (3, 200), (50, 50)])
def test_intervals_are_the_exact_ones(events, trials):
    assert interval(events, trials) == pytest.approx(tuple(binomtest(events, trials).proportion_ci()))


def test_one_percent_takes_299_rows():
    assert trials_needed(0.01, 0.95) == 299
    assert upper_bound(0, 299, 0.95) <= 0.01 < upper_bound(0, 298, 0.95)


@pytest.mark.parametrize(("losses", "wins", "worse"), [(0, 0, False), (4, 0, False), (5, 0, True), (20, 15, False)])
def test_paired_losses_count_only_when_chance_cannot_explain_them(losses, wins, worse):
    assert significantly_worse(losses, wins) is worse
