"""Checking early answers at full depth, since traffic drifts away from the texts that certified the exits."""

import logging
import random
import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import numpy as np

from affineur.engine.job import Inspector, JobOptions, Priority
from affineur.engine.pipeline import Pipeline
from affineur.engine.scores import Scores
from affineur.errors import InferenceError
from affineur.stats.intervals import binomial_tail
from affineur.types import Depth, Flags, Floats, TruncationSide

DISAGREEMENT_BUDGET = 0.01  # the share of all adaptive answers that may differ from full depth's
CONFIDENCE = 0.9999  # high, since the test is repeated for as long as the model runs
WINDOWS = (100, 500, 3000)  # of the latest samples: a sudden shift shows in the first, a slight one in the last
MAX_PENDING = 500  # sampled answers that wait to be counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GuardStatus:
    """What the guard has found in its latest samples. Once it has `tripped`, every text runs at full depth."""

    sampled: int
    disagreements: int
    disagreement: float | None
    budget: float
    tripped: bool


@dataclass
class _Sample:
    """The answers drawn from one request."""

    size: int
    disagreements: int = 0
    done: bool = False
    failed: bool = False


class Guard:
    """Re-runs a random `share` of early answers in the background, and closes the exits if too many differ.

    Only early answers need a re-run, so whatever drops or delays re-runs would favour the others, which always agree.
    Hence a re-run is never refused, and samples count in the order drawn. A guard that falls behind stops drawing.
    """

    def __init__(self, pipeline: Pipeline, share: float, rng: random.Random | None = None) -> None:
        self.tripped = False
        self._pipeline = pipeline
        self._share = share
        self._rng = rng or random.Random()
        self._lock = threading.Lock()
        self._latest: deque[bool] = deque(maxlen=max(WINDOWS))  # whether each sampled answer differed
        self._pending: deque[_Sample] = deque()
        self._pending_size = 0

    def depth(self, asked: Depth) -> Depth:
        """Return the depth at which a request really runs."""
        return asked if self._pipeline.model.exits and not self.tripped else "full"

    def draw(self, count: int, truncation_side: TruncationSide | None = None) -> Inspector | None:
        """Draw from `count` texts that will run at adaptive depth. If any is drawn, return what checks the answers."""
        drawn = [row for row in range(count) if self._rng.random() < self._share]
        return partial(self._rerun, drawn, truncation_side) if drawn else None

    def status(self) -> GuardStatus:
        """Return the counts of the latest samples, and whether the exits are closed."""
        with self._lock:
            sampled = len(self._latest)
            disagreements = sum(self._latest)
        share = disagreements / sampled if sampled else None
        return GuardStatus(sampled, disagreements, disagreement=share, budget=DISAGREEMENT_BUDGET, tripped=self.tripped)

    def _rerun(self, drawn: list[int], truncation_side: TruncationSide | None, scores: Scores) -> None:
        if self._pending_size >= MAX_PENDING:
            return
        sample = _Sample(len(drawn))
        with self._lock:
            self._pending.append(sample)
            self._pending_size += sample.size
        early = [row for row in drawn if scores.answered_by[row] != self._pipeline.model.last_stage]
        options = JobOptions(Priority.GUARD, truncation_side=truncation_side)
        try:
            rerun = self._pipeline.submit([scores.texts[row] for row in early], options)
        except InferenceError as error:  # the classifier has been closed
            rerun = Future()
            rerun.set_exception(error)
        rerun.add_done_callback(partial(self._compare, sample, scores.logits[early]))

    def _compare(self, sample: _Sample, early_logits: Floats, rerun: Future[Scores]) -> None:
        sample.failed = rerun.cancelled() or rerun.exception() is not None
        if len(early_logits) and not sample.failed:
            task = self._pipeline.model.task
            full_logits = rerun.result().logits
            differs = ~task.agree(early_logits, full_logits) & ~task.near_ties(full_logits)
            sample.disagreements = int(differs.sum())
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
        if self.tripped or not sample.disagreements:
            return
        latest = np.array(self._latest)
        if any(_over_budget(latest[-window:]) for window in WINDOWS):
            self.tripped = True
            log.warning("Too many early answers differ from the full model's, so every text now runs at full depth.")


def _over_budget(differs: Flags) -> bool:
    return binomial_tail(int(differs.sum()), len(differs), DISAGREEMENT_BUDGET) < 1 - CONFIDENCE
