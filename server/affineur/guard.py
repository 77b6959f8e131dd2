"""Watching early answers in production, where traffic drifts away from the texts that certified them."""

import logging
import random
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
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
MAX_PENDING = 500  # sampled answers that wait to be counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GuardStatus:
    sampled: int
    disagreements: int
    disagreement: float | None
    budget: float
    tripped: bool  # if so, every text now runs at full depth


@dataclass
class _Sample:
    """The answers drawn from one request."""

    size: int
    disagreements: int = 0
    done: bool = False
    failed: bool = False


class Guard:
    """Re-runs a random share of early answers at full depth, in the background.

    Only early answers need a re-run, so whatever drops or delays re-runs would favour the others, which always agree.
    Hence a re-run is never refused, and samples count in the order drawn. A guard that falls behind stops drawing.
    """

    def __init__(self, classifier: Classifier, share: float, rng: random.Random | None = None) -> None:
        self._classifier, self._share, self._rng = classifier, share, rng or random.Random()
        self._lock = threading.Lock()
        self._latest: deque[bool] = deque(maxlen=max(WINDOWS))
        self._pending: deque[_Sample] = deque()
        self._pending_size = 0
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
        if not scores.adaptive or self._pending_size >= MAX_PENDING:
            return None
        drawn = [row for row in range(len(texts)) if self._rng.random() < self._share]
        if not drawn:
            return None
        sample = _Sample(len(drawn))
        with self._lock:
            self._pending.append(sample)
            self._pending_size += sample.size
        early = [row for row in drawn if scores.layers[row] < self._classifier.model.layers]
        try:
            rerun = self._classifier.submit([texts[row] for row in early], "full", priority=Priority.GUARD)
        except AffineurError as error:  # the model has been replaced and closed
            rerun = Future()
            rerun.set_exception(error)
        rerun.add_done_callback(partial(self._compare, sample, scores.logits[early].argmax(1)))
        return rerun

    def status(self) -> GuardStatus:
        with self._lock:
            sampled, disagreements = len(self._latest), sum(self._latest)
        return GuardStatus(sampled, disagreements, disagreements / sampled if sampled else None, BUDGET, self._tripped)

    def _compare(self, sample: _Sample, early: Ints, rerun: Future[Scores]) -> None:
        sample.failed = rerun.cancelled() or rerun.exception() is not None
        if len(early) and not sample.failed:
            full = rerun.result().logits
            sample.disagreements = int(((full.argmax(1) != early) & ~near_ties(full, None)).sum())
        with self._lock:
            sample.done = True
            while self._pending and self._pending[0].done:
                self._count(self._pending.popleft())

    def _count(self, sample: _Sample) -> None:
        """Move a sample into the windows, and trip if one is over budget. The caller holds the lock."""
        self._pending_size -= sample.size
        if sample.failed:
            return
        counts = [sample.disagreements, sample.size - sample.disagreements]
        self._latest.extend(self._rng.sample([True, False], sample.size, counts=counts))
        if self._tripped or not sample.disagreements:
            return
        latest = np.array(self._latest)
        if any(_over_budget(latest[-window:]) for window in WINDOWS):
            self._tripped = True
            log.warning("Early answers disagree with the full model beyond the budget: serving at full depth from now.")


def _over_budget(differing: np.ndarray) -> bool:
    return chance_of_at_least(int(differing.sum()), len(differing), BUDGET) < 1 - CONFIDENCE
