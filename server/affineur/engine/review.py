"""Which answers a person should check, and why."""

from itertools import compress, product
from typing import get_args

import numpy as np

from affineur.bundle import Variant
from affineur.engine.scores import Scores
from affineur.tasks import Task
from affineur.types import Flags, Floats, ReviewReason

REASONS: tuple[ReviewReason, ...] = get_args(ReviewReason)
_COMBINATIONS = [tuple(compress(REASONS, holds)) for holds in product((False, True), repeat=len(REASONS))]
_PLACE_VALUES = 2 ** np.arange(len(REASONS))[::-1]  # a row of flags, read as a binary number, finds its combination


class ReviewPolicy:
    """Applies a variant's thresholds. Each text is judged by those of the depth at which it ran."""

    def __init__(self, task: Task, variant: Variant) -> None:
        self._task = task
        self._calibration = calibration = variant.calibration
        self._novelty_thresholds = variant.novelty_thresholds
        self._sensitive_classes = task.classes_of(calibration.sensitive.labels if calibration.sensitive else [])
        self._none_classes = task.classes_of([calibration.none_label])

    def reasons(self, scores: Scores, probabilities: Floats, margins: Floats) -> Flags:
        """Say which of `REASONS` hold for each text: [texts, reasons]. A text with any of them needs review."""
        review = self._calibration.review[scores.depth]
        reasons = np.zeros((len(margins), len(REASONS)), bool)
        ambiguous, unfamiliar, sensitive, uncertified = reasons.T
        (uncertified if review.threshold is None else ambiguous)[:] = review.flags(margins)
        if scores.novelty is not None:
            unfamiliar[:] = scores.novelty > self._novelty_thresholds[scores.answered_by]
        if self._none_classes:  # a model that was trained elsewhere may have a class for off-topic texts
            unfamiliar |= self._answers_any(scores, self._none_classes)
        if self._calibration.sensitive:
            threshold = self._calibration.sensitive.thresholds.get(scores.depth, np.inf)
            sensitive[:] = self._answers_any(scores, self._sensitive_classes)
            sensitive |= probabilities[:, self._sensitive_classes].sum(1) >= threshold
        return reasons

    def _answers_any(self, scores: Scores, classes: list[int]) -> Flags:
        answered = self._task.indicators(self._task.decide(scores.logits))
        return np.asarray(answered[:, classes].any(1))


def named(reasons: Flags) -> list[list[ReviewReason]]:
    """Turn what `ReviewPolicy.reasons` gives into a list of names for each text."""
    return [list(_COMBINATIONS[number]) for number in (reasons @ _PLACE_VALUES).tolist()]
