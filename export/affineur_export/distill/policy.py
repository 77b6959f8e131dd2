"""Which exits to keep, and how sure each must be: pure functions on arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from affineur.stats.intervals import trials_needed, upper_bound
from affineur.tasks import Task, softmax, top_margins
from affineur.types import Flags, Floats, Ints

DISAGREEMENT = 0.01  # with the bundle's own full depth
CONFIDENCE = 0.95
MIN_ROWS = trials_needed(DISAGREEMENT, CONFIDENCE)
DOUBTS = np.geomspace(1e-4, 1, 200)  # 1 - margin that the first exit tolerates, from the strictest
HEAD_COST = 0.08  # in layers
LAST_LAYER_COST = 0.25  # it computes [CLS] alone
WORTHWHILE = 0.03  # the share of the work that an exit must save


@dataclass(frozen=True)
class Evidence:
    """What the heads and the full model say of the same texts."""

    task: Task
    heads: Mapping[int, Floats]  # by depth, logits [texts, classes]
    full: Floats
    lengths: Ints
    layers: int
    max_tokens: int  # a longer text is unlike any that the heads have seen, and takes no exit


@dataclass(frozen=True)
class Routing:
    """What a set of thresholds does to those texts."""

    thresholds: dict[int, float]
    depths: Ints
    logits: Floats
    differs: Flags  # from the full model, for each text that is no near-tie
    work: float  # as a share of the full depth's


def router(evidence: Evidence, exits: tuple[int, ...]) -> Callable[[float], Routing]:
    """Return doubt -> routing. A late exit saves less than an early one, so it must be surer."""
    depths, rows = np.array([*exits, evidence.layers]), np.arange(len(evidence.full))
    logits = np.stack([*(evidence.heads[depth] for depth in exits), evidence.full])
    margins = np.where(evidence.lengths <= evidence.max_tokens, top_margins(softmax(logits)), -1)
    differs, counted = logits.argmax(2) != evidence.full.argmax(1), ~evidence.task.near_ties(evidence.full)
    whole = evidence.layers - 1 + LAST_LAYER_COST
    costs = np.minimum(depths, whole) + HEAD_COST * np.minimum(np.arange(len(depths)) + 1, len(exits))

    def route(doubt: float) -> Routing:
        thresholds = np.append(1 - doubt * np.sqrt(1 - depths[:-1] / evidence.layers), -np.inf)
        taken = (margins >= thresholds[:, None]).argmax(0)
        work = float(np.average(costs[taken], weights=evidence.lengths) / whole)
        by_exit = dict(zip(exits, thresholds.tolist(), strict=False))
        return Routing(by_exit, depths[taken], logits[taken, rows], differs[taken, rows][counted], work)

    return route


def paying_exits(evidence: Evidence) -> tuple[int, ...]:
    """Return the exits that do the least work for the same disagreement. Each must pay for itself."""

    def price(exits: tuple[int, ...]) -> float:
        routings = list(map(router(evidence, exits), DOUBTS[::4]))
        works = [
            min((r.work for r in routings if r.differs.sum() <= share * DISAGREEMENT * len(r.differs)), default=1.0)
            for share in (0.25, 0.5, 0.75, 1)  # several budgets, as each one alone is noisy
        ]
        return float(np.mean(works)) * (1 + WORTHWHILE) ** len(exits)

    depths = sorted(evidence.heads)
    return min((exits for count in range(len(depths) + 1) for exits in combinations(depths, count)), key=price)


def certify(evidence: Evidence, exits: tuple[int, ...], acceptable: Callable[[Floats], bool]) -> Routing | None:
    """Loosen the thresholds until the first that fails, which costs no confidence, and return the last that passed."""
    passed = None
    for routing in map(router(evidence, exits), DOUBTS):
        if bound(routing) > DISAGREEMENT or not acceptable(routing.logits):
            break
        passed = routing
    return passed


def bound(routing: Routing) -> float:
    return upper_bound(int(routing.differs.sum()), len(routing.differs), CONFIDENCE)
