"""The time and the memory that the learner takes, on a pool from `synthetic_pool`."""

import resource
import time
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from affineur.annotation.options import DEFAULT_LEASE_SECONDS, locate
from affineur.annotation.ranking import Ranker
from affineur.annotation.records import Answer
from affineur.annotation.store import answering, joining, labels, leases, relabelling
from affineur.annotation.store.database import Database
from affineur.annotation.store.queue import Queue
from affineur.errors import InputError
from affineur_bench.operations.leases import ANNOTATOR
from affineur_bench.operations.synthetic_pool import QUEUE

CLASSES = 60  # made up for a queue that has no label to choose from
LEASE_SIZE = 500


@dataclass(frozen=True)
class LearnerCost:
    """What rebuilding a shortlist takes. Seconds are of CPU time."""

    first_seconds: float  # with the imports, the principal axes, and a regression from zero
    next_seconds: float
    megabytes: float  # by which the process's peak memory grew


def measure_learner(db: str, active_labels: int) -> LearnerCost:
    """Label texts at random until `active_labels` can be learnt from, then rebuild the shortlist twice."""
    rng = np.random.default_rng(0)
    with closing(Database(locate(db))) as database:
        queue = joining.find(database, QUEUE)
        _label_at_random(queue, active_labels, rng)
        before = _peak_megabytes()
        ranker = Ranker()
        seconds = []
        for _ in range(2):
            began = time.process_time()
            ranker.rebuild(queue, rng)
            seconds.append(time.process_time() - began)
    return LearnerCost(first_seconds=seconds[0], next_seconds=seconds[1], megabytes=_peak_megabytes() - before)


def _label_at_random(queue: Queue, active_labels: int, rng: np.random.Generator) -> None:
    with queue.writing() as transaction:
        made_up = [] if transaction.labels.labels else [f"label {number}" for number in range(CLASSES)]
        names = relabelling.relabel(transaction, lambda names: names.including(made_up)).labels
    while True:
        with queue.writing() as transaction:
            missing = active_labels - labels.count(transaction).by_origin["active"]
            if missing <= 0:
                return
            size = min(missing, LEASE_SIZE)
            leased = leases.lease(transaction, ANNOTATOR, size, top_k=0, seconds=DEFAULT_LEASE_SECONDS)
            if not leased:
                raise InputError("The pool has run out. Run `fill` first, with a larger --size.")
            answers = [Answer(item.id, "label", (str(rng.choice(names)),)) for item in leased]
            answering.record(transaction, ANNOTATOR, dict(enumerate(answers)), DEFAULT_LEASE_SECONDS)


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6  # Linux counts in KiB
