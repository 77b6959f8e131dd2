"""Logits -> probabilities, decisions and margins: pure functions on arrays.

`thresholds` is None in a single-label task. In a multi-label one, it is each label's uncalibrated probability
from which the label applies.
"""

import numpy as np

from affineur.arrays import Flags, Floats, Ints

NEAR_TIE = 0.05
"""An uncalibrated margin under which any change of arithmetic may flip the label."""


def softmax(logits: Floats) -> Floats:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    probabilities: Floats = exponentials / exponentials.sum(-1, keepdims=True)
    return probabilities


def sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = np.exp(-np.logaddexp(0, -logits, dtype=np.float64))
    return probabilities


def top_margins(probabilities: Floats) -> Floats:
    """Return the gap between each row's two highest probabilities."""
    highest = np.partition(probabilities, -2, axis=-1)
    return highest[..., -1] - highest[..., -2]


def decide(logits: Floats, thresholds: Floats | None) -> Ints | Flags:
    """Return each row's class [rows], or its labels [rows, labels]. No temperature changes them."""
    decisions: Ints | Flags = logits.argmax(1) if thresholds is None else logits >= _logit(thresholds)
    return decisions


def same(decisions: Ints | Flags, others: Ints | Flags) -> Flags:
    """Return the rows on which two sets of decisions agree entirely."""
    equal: Flags = decisions == others if decisions.ndim == 1 else (decisions == others).all(1)
    return equal


def weigh(logits: Floats, thresholds: Floats | None, temperatures: Floats | float = 1.0) -> tuple[Floats, Floats]:
    """Return probabilities [rows, classes] and margins [rows], which run from 0, ambiguous, to 1.

    A multi-label margin is the distance of the nearest label to its threshold, as a share of the room on that side.
    """
    if thresholds is None:
        probabilities = softmax(logits / temperatures)
        return probabilities, top_margins(probabilities)
    probabilities = sigmoid(logits / temperatures)
    cut = sigmoid(_logit(thresholds) / temperatures).clip(1e-12, 1 - 1e-12)
    return probabilities, np.maximum((probabilities - cut) / (1 - cut), (cut - probabilities) / cut).min(1)


def near_ties(logits: Floats, thresholds: Floats | None) -> Flags:
    return weigh(logits, thresholds)[1] < NEAR_TIE


def entropies(probabilities: Floats, multi_label: bool = False) -> Floats:
    """Return each row's entropy, in nats. Labels of a multi-label row count as independent."""
    if multi_label:
        probabilities = np.hstack([probabilities, 1 - probabilities])
    nats: Floats = -(probabilities * np.log(np.maximum(probabilities, 1e-30))).sum(1)
    return nats


def _logit(probabilities: Floats) -> Floats:
    logits: Floats = np.log(probabilities / (1 - probabilities))
    return logits
