"""How sure the student must be to answer: pure functions on arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from affineur.bundle import Exit
from affineur.engine.guard import DISAGREEMENT_BUDGET
from affineur.stats.intervals import trials_needed, upper_bound
from affineur.stats.thresholds import novelty_band
from affineur.tasks import Task
from affineur.types import Flags, Floats, Ints

CONFIDENCE = 0.95
MIN_ROWS = trials_needed(DISAGREEMENT_BUDGET, CONFIDENCE)
THRESHOLDS = 1 - np.geomspace(1e-4, 1, 200)  # the margins that the student may answer from, from the strictest
STUDENT_COST = 0.08  # in layers
LAST_LAYER_COST = 0.25  # it computes [CLS] alone
MIN_SAVING = 0.03  # the share of the work that the student must save


@dataclass(frozen=True)
class Answers:
    """What the student and the full model say of the same texts."""

    task: Task
    student: Floats  # logits [texts, classes]
    novelty: Floats  # as the student estimates it
    full: Floats  # logits
    unfamiliar: Flags | None  # at full depth, if the model is calibrated
    lengths: Ints  # in tokens
    layers: int  # of the full model


@dataclass(frozen=True)
class ExitOutcome:
    """What an exit does to those texts."""

    exit: Exit
    leaving: Flags
    logits: Floats  # of whichever answered
    differs: Flags  # from the full model, for each text that is no near-tie
    work: float  # as a share of the full depth's

    @property
    def disagreement_bound(self) -> float:
        """With 95 % confidence, at most this share of such texts get another label than at full depth."""
        return upper_bound(int(self.differs.sum()), len(self.differs), CONFIDENCE)


def certify(answers: Answers, closed: Exit, acceptable: Callable[[Floats], bool]) -> ExitOutcome | None:
    """Open an exit as far as keeps the disagreement in bounds and gives `acceptable` logits, if it can be at all.

    The search goes from the strictest threshold and stops at the first failure, so trying many costs no confidence.
    """
    margins = answers.task.margins(answers.task.probabilities(answers.student))
    counted = ~answers.task.near_ties(answers.full)
    differs = ~answers.task.agree(answers.student, answers.full)
    passed = None
    for threshold in THRESHOLDS.tolist():
        exit_ = closed.model_copy(update={"threshold": threshold})
        if answers.unfamiliar is not None:
            confident = exit_.lets_leave(margins, answers.lengths, answers.novelty)
            band = novelty_band(answers.novelty, answers.unfamiliar, confident)
            exit_ = exit_.model_copy(update={"novelty_band": band})
        leaving = exit_.lets_leave(margins, answers.lengths, answers.novelty)
        outcome = ExitOutcome(
            exit=exit_,
            leaving=leaving,
            logits=np.where(leaving[:, None], answers.student, answers.full),
            differs=(differs & leaving)[counted],
            work=_work(answers, leaving),
        )
        if outcome.disagreement_bound > DISAGREEMENT_BUDGET or not acceptable(outcome.logits):
            break
        passed = outcome
    return passed


def _work(answers: Answers, leaving: Flags) -> float:
    full_cost = answers.layers - 1 + LAST_LAYER_COST
    return float(np.average(~leaving, weights=answers.lengths)) + STUDENT_COST / full_cost
