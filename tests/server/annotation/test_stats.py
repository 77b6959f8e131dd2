import numpy as np
import pytest

from affineur.annotation.stats import calibration


@pytest.mark.parametrize("overconfidence", [0, 0.15])
def test_the_calibration_interval_covers_the_truth(overconfidence):
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(100):
        probabilities = 1 - 0.6 * rng.random(150) ** 3
        low, high = calibration(probabilities, rng.random(150) < probabilities - overconfidence).ece_interval
        covered += low <= overconfidence <= high
        assert high - low < 0.3
    assert covered >= 92
