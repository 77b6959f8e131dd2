"""Watching early answers in production, where traffic drifts away from the texts that certified them."""

import logging
import random
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from affineur.arrays import Ints
from affineur.choices import Depth
from affineur.classifier import Classifier
from affineur.engine.job import Priority
from affineur.errors import AffineurError
from affineur.probabilities import near_ties
from affineur.scores import Scores
from affineur.statistics import chance_of_at_least
from affineur.texts import Text

BUDGET = 0.01  # of all adaptive answers
CONFIDENCE = 0.9999  # high, since the test is repeated for as long as the server runs
WINDOWS = (100, 500, 3000)  # of the latest samples: a sudden shift shows in the first, a slight one in the last

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GuardStatus:
    sampled: int
    disagreements: int
    disagreement: float | None
    budget: float
    tripped: bool  # if so, every text now runs at full depth


class Guard:
    """Re-runs a random share of early answers at full depth, in the background."""

    def __init__(self, classifier: Classifier, share: float, rng: random.Random | None = None) -> None:
        self._classifier, self._share, self._rng = classifier, share, rng or random.Random()
        self._lock = threading.Lock()
        self._latest: deque[bool] = deque(maxlen=max(WINDOWS))
        self._tripped = False

    def depth(self, asked: Depth) -> Depth:
        return "full" if self._tripped else asked

    def succeed(self, earlier: "Guard") -> None:
        """Stay tripped if the exits are the same: a new calibration does not mend them."""
        mine, theirs = (
            (each.manifest.files, each.model.variant.stages) for each in (self._classifier, earlier._classifier)
        )
        self._tripped = earlier._tripped and mine == theirs

    def watch(self, texts: Sequence[Text], scores: Scores) -> Future[Scores] | None:
        """Sample these answers. Return the re-run, if there is one; nobody needs to wait for it."""
        sampled = [row for row in range(len(texts)) if self._rng.random() < self._share] if scores.adaptive else []
        if not sampled:
            return None
        early = [row for row in sampled if scores.layers[row] < self._classifier.model.layers]
        # Texts that reached the last layer agree by definition, and count only with the others of their sample.
        with suppress(AffineurError):  # under overload, the sample is dropped
            rerun = self._classifier.submit([texts[row] for row in early], "full", priority=Priority.BACKGROUND)
            rerun.add_done_callback(partial(self._compare, scores.logits[early].argmax(1), len(sampled)))
            return rerun
        return None

    def status(self) -> GuardStatus:
        with self._lock:
            sampled, disagreements = len(self._latest), sum(self._latest)
        return GuardStatus(sampled, disagreements, disagreements / sampled if sampled else None, BUDGET, self._tripped)

    def _compare(self, early: Ints, sampled: int, rerun: Future[Scores]) -> None:
        if rerun.cancelled() or rerun.exception():
            return
        full = rerun.result().logits
        differing = int(((full.argmax(1) != early) & ~near_ties(full, None)).sum()) if len(early) else 0
        with self._lock:
            self._latest.extend(self._rng.sample([True, False], sampled, counts=[differing, sampled - differing]))
            latest = np.array(self._latest) if differing and not self._tripped else None
        if latest is not None and any(_over_budget(latest[-window:]) for window in WINDOWS):
            self._tripped = True
            log.warning("Early answers disagree with the full model beyond the budget: serving at full depth from now.")


def _over_budget(differing: np.ndarray) -> bool:
    return chance_of_at_least(int(differing.sum()), len(differing), BUDGET) < 1 - CONFIDENCE
