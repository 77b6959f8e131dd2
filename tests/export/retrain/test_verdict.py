import numpy as np
import pytest
from scipy.stats import multinomial

from affineur.statistics import paired_lower_bound, upper_bound
from affineur_export.retrain.verdict import judge


def verdict(wins, losses, rows):
    at = np.arange(rows)
    return judge(at >= losses, at < rows - wins, "the current one")


def test_with_no_discordant_pair_the_bound_is_the_exact_one():
    assert paired_lower_bound(0, 0, 80, 0.9) == pytest.approx(-upper_bound(0, 80, 0.9), 0.01)
    assert (verdict(0, 0, 110).passed, verdict(0, 0, 115).passed) == (False, True)


def test_with_many_pairs_it_is_the_normal_one():
    normal = 0.01 - 1.2816 * np.sqrt((0.09 - 0.01**2) / 10_000)
    assert paired_lower_bound(500, 400, 10_000, 0.9) == pytest.approx(normal, abs=3e-4)


def test_the_bound_holds_nine_times_in_ten_at_the_least():
    rows = 12
    counts = [(wins, losses, rows - wins - losses) for wins in range(rows + 1) for losses in range(rows + 1 - wins)]
    bounds = np.array([paired_lower_bound(wins, losses, rows, 0.9) for wins, losses, _ in counts])
    for gain in np.arange(0, 0.6, 0.02):
        for loss in np.arange(0, 0.4, 0.02):
            assert multinomial.pmf(counts, rows, [gain, loss, 1 - gain - loss])[bounds > gain - loss].sum() <= 0.1


def test_a_refusal_tells_a_worse_model_from_too_few_rows():
    assert verdict(12, 2, 60).passed
    assert "seems worse" in verdict(2, 20, 200).explanation
    assert "too few to tell" in verdict(3, 2, 60).explanation
    assert not verdict(0, 0, 0).passed
