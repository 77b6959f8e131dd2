"""Temperature scaling: dividing logits by one number, so that probabilities match how often they come true."""

from collections.abc import Callable

import numpy as np

from affineur.tasks import Task, softmax
from affineur.types import Floats, Ints

TEMPERATURE_RANGE = (0.02, 50.0)


def fit_temperatures(task: Task, logits: Floats, truth: Ints) -> list[float]:
    """Return one temperature, or one for each label of a multi-label task."""
    return [fit_temperature(*problem) for problem in task.calibration_problems(logits, truth)]


def fit_temperature(logits: Floats, truth: Ints) -> float:
    """Return the temperature with the lowest negative log-likelihood (Guo et al., 2017)."""
    # With no mistake at all, the best temperature would be zero. So, as in Platt's targets, the loss
    # counts one imaginary mistake, spread over the runners-up.
    smoothing = 1 / (len(truth) + 2)
    rows = np.arange(len(truth))
    wrong_logits = logits.copy()
    wrong_logits[rows, truth] = -np.inf
    runners_up = wrong_logits.argmax(1)

    def loss(log_temperature: float) -> float:
        probabilities = softmax(logits / np.exp(log_temperature))
        losses = -np.log(np.maximum(probabilities, 1e-300))
        return float((1 - smoothing) * losses[rows, truth].mean() + smoothing * losses[rows, runners_up].mean())

    return _minimise(loss)


def match_temperature(logits: Floats, probabilities: Floats) -> float:
    """Return the temperature that brings logits closest to another model's calibrated probabilities."""

    def loss(log_temperature: float) -> float:
        own = softmax(logits / np.exp(log_temperature))
        return float(-(probabilities * np.log(np.maximum(own, 1e-300))).sum(1).mean())

    return _minimise(loss)


def _minimise(loss: Callable[[float], float]) -> float:
    """Return the temperature whose logarithm has the lowest loss."""
    from scipy.optimize import minimize_scalar

    low, high = np.log(TEMPERATURE_RANGE)
    return float(np.exp(minimize_scalar(loss, bounds=(low, high), method="bounded").x))
