"""Which exits to keep, and how sure each must be: pure functions on arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from affineur.engine.guard import DISAGREEMENT_BUDGET
from affineur.stats.intervals import trials_needed, upper_bound
from affineur.tasks import Task
from affineur.types import Flags, Floats, Ints

CONFIDENCE = 0.95
MIN_ROWS = trials_needed(DISAGREEMENT_BUDGET, CONFIDENCE)
UNCERTAINTIES = np.geomspace(1e-4, 1, 200)  # the 1 - margin that the student may answer with, from the strictest
EXIT_COST = 0.08  # in layers
LAST_LAYER_COST = 0.25  # it computes [CLS] alone
MIN_SAVING = 0.03  # the share of the work that an exit must save

Exits = tuple[int, ...]
"""Some exits, in order, each given by the layers that have run when it answers."""


@dataclass(frozen=True)
class ExitLogits:
    """What the exits and the full model say of the same texts."""

    task: Task
    by_exit: Mapping[int, Floats]  # [texts, classes]
    full: Floats
    lengths: Ints  # in tokens
    layers: int  # of the full model
    max_tokens: int  # a longer text is unlike any that the exits have seen, and takes none


@dataclass(frozen=True)
class ExitOutcome:
    """What a set of thresholds does to those texts."""

    thresholds: dict[int, float]  # by exit
    layers: Ints  # that ran for each text
    logits: Floats  # of whichever answered
    differs: Flags  # from the full model, for each text that is no near-tie
    work: float  # as a share of the full depth's

    @property
    def disagreement_bound(self) -> float:
        """With 95 % confidence, at most this share of such texts get another label than at full depth."""
        return upper_bound(int(self.differs.sum()), len(self.differs), CONFIDENCE)


def choose_exits(logits: ExitLogits) -> Exits:
    """Return the exits that do the least work for the same disagreement. Each must save 3 % of it."""

    def cost(exits: Exits) -> float:
        outcome_at = _outcome_function(logits, exits)
        outcomes = [outcome_at(uncertainty) for uncertainty in UNCERTAINTIES[::4]]
        # Several budgets are averaged, as each one alone is noisy.
        works = [_least_work(outcomes, share * DISAGREEMENT_BUDGET) for share in (0.25, 0.5, 0.75, 1)]
        return float(np.mean(works)) * (1 + MIN_SAVING) ** len(exits)

    candidates = sorted(logits.by_exit)
    subsets = [exits for count in range(len(candidates) + 1) for exits in combinations(candidates, count)]
    return min(subsets, key=cost)


def certify(logits: ExitLogits, exits: Exits, acceptable: Callable[[Floats], bool]) -> ExitOutcome | None:
    """Return the loosest thresholds that keep the disagreement in bounds and give `acceptable` logits, if any do.

    The search goes from the strictest and stops at the first failure, so that trying many costs no confidence.
    """
    outcome_at = _outcome_function(logits, exits)
    passed = None
    for uncertainty in UNCERTAINTIES:
        outcome = outcome_at(uncertainty)
        if outcome.disagreement_bound > DISAGREEMENT_BUDGET or not acceptable(outcome.logits):
            break
        passed = outcome
    return passed


def _least_work(outcomes: list[ExitOutcome], disagreement: float) -> float:
    allowed = [outcome for outcome in outcomes if outcome.differs.sum() <= disagreement * len(outcome.differs)]
    return min((outcome.work for outcome in allowed), default=1.0)


def _outcome_function(logits: ExitLogits, exits: Exits) -> Callable[[float], ExitOutcome]:
    """Return uncertainty -> outcome. A late exit saves less than an early one, so it must be surer."""
    task = logits.task
    # A row for each exit, then one for the full model.
    layers = np.array([*exits, logits.layers])
    answers = np.stack([*(logits.by_exit[layer] for layer in exits), logits.full])
    margins = np.stack([task.margins(task.probabilities(answer)) for answer in answers])
    margins[:, logits.lengths > logits.max_tokens] = -1
    differs = np.stack([~task.agree(answer, logits.full) for answer in answers])
    full_cost = logits.layers - 1 + LAST_LAYER_COST
    exits_run = np.minimum(np.arange(len(layers)) + 1, len(exits))
    costs = np.minimum(layers, full_cost) + EXIT_COST * exits_run
    texts = np.arange(len(logits.full))
    counted = ~task.near_ties(logits.full)

    def outcome_at(uncertainty: float) -> ExitOutcome:
        thresholds = 1 - uncertainty * np.sqrt(1 - layers[:-1] / logits.layers)
        sure_enough = margins >= np.append(thresholds, -np.inf)[:, None]  # the full model always answers
        answering = sure_enough.argmax(0)
        return ExitOutcome(
            thresholds=dict(zip(exits, thresholds.tolist(), strict=True)),
            layers=layers[answering],
            logits=answers[answering, texts],
            differs=differs[answering, texts][counted],
            work=float(np.average(costs[answering], weights=logits.lengths) / full_cost),
        )

    return outcome_at
