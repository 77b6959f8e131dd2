import numpy as np
import pytest

from affineur.engine.scores import Scores
from affineur.evaluation.calibration import stage_temperatures
from affineur.stats.calibration import TEMPERATURE_RANGE, fit_temperature
from affineur.tasks import SingleLabel, softmax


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


def test_each_exit_has_its_temperature_and_small_ones_share_one():
    rng = np.random.default_rng(0)
    stages = np.repeat([0, 1, 2, 3], [2000, 150, 150, 700])
    honest, truth = overconfident(len(stages), 5, 1, rng)

    def scores(logits, stages):
        # Every stage has run the same number of layers: only their ids tell them apart.
        return Scores([""] * len(truth), logits, stages, np.zeros(len(truth), int), np.zeros(len(truth), bool))

    by_depth = {
        "full": scores(honest * 2, np.full(len(truth), 3)),
        "adaptive": scores(honest * np.array([0.5, 4, 4, 2])[stages, None], stages),
    }
    fitted = stage_temperatures(SingleLabel("abcde"), ["big", "small", "tiny", "last"], by_depth, truth)
    assert fitted["small"] == fitted["tiny"]
    assert [fitted[name][0] for name in ("big", "small", "last")] == pytest.approx([0.5, 4, 2], rel=0.2)
