"""From stored scores to the order in which texts are asked about. The method itself is in `active.learner`."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from affineur.active import learner
from affineur.active.features import Features, Projection, fit_projection, log_odds_prior, log_prior
from affineur.active.ngrams import Ngrams
from affineur.annotation.label_list import LabelList
from affineur.annotation.store import ranking_inputs, shortlist
from affineur.annotation.store.queue import DbRow, Queue
from affineur.annotation.store.ranking_inputs import RankingInputs
from affineur.annotation.store.scoring import read_ngrams, read_vectors
from affineur.annotation.store.shortlist import Shortlist
from affineur.annotation.store.stored_model import StoredModel
from affineur.tasks import MultiLabel, SingleLabel, Task
from affineur.types import Floats, Ints

LENGTH = 500  # of a shortlist
GROWTH = 1.5  # the projection is fitted again once there are this many times more texts
NONE_OF_THESE = ""  # one more class of a single-label task, once somebody has answered it; no label is empty


@dataclass(frozen=True)
class WarmStart:
    """What one fit leaves to the next. It only saves time, so a new process does without."""

    model_id: int
    label_list: LabelList
    projection: Projection
    texts: int  # with n-grams, on which `projection` was fitted
    fitted: learner.Learner

    def suits(self, inputs: RankingInputs, texts: int) -> bool:
        """Tell whether it is for the same model and labels, and about as many texts."""
        same_task = self.model_id == inputs.model.id and self.label_list == inputs.label_list
        return same_task and texts <= GROWTH * self.texts


class Ranker:
    """Rebuilds shortlists for one process, and keeps track of the time that this takes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # only spares work: rebuilding twice at once would be harmless
        self._warm_start: WarmStart | None = None
        self._finished_at = 0.0
        self._cpu_seconds = 0.0

    def refresh(self, queue: Queue) -> None:
        """Rebuild a queue's shortlist if it is stale."""
        with self._lock:
            with queue.reading() as transaction:
                stale = shortlist.is_stale(transaction)
            if stale:
                began = time.thread_time()
                self.rebuild(queue, np.random.default_rng())
                self._cpu_seconds = time.thread_time() - began
                self._finished_at = time.monotonic()

    def has_rested(self, share: float) -> bool:
        """Tell whether another rebuild would keep ranking under this share of the time, or is overdue anyway."""
        rest = min(shortlist.MAX_AGE, self._cpu_seconds / share)
        return time.monotonic() - self._finished_at > rest

    def rebuild(self, queue: Queue, rng: np.random.Generator) -> None:
        """Replace a queue's shortlist. The learner is fitted between two transactions, so leases go on meanwhile."""
        with queue.reading() as transaction:
            if transaction.model is None:
                return
            state_when_read = transaction.state
            inputs = ranking_inputs.read(transaction, transaction.model, rng)
        seed = int(rng.integers(2**32))
        with _one_core():
            ranked, self._warm_start = _rank(inputs, self._warm_start, seed)
        with queue.writing() as transaction:
            if transaction.state.model_id == inputs.model.id and transaction.labels == inputs.label_list:
                shortlist.replace(transaction, ranked, state_when_read)


@contextmanager
def _one_core() -> Iterator[None]:
    """Keep linear algebra on the calling thread. On busy cores, its threads spin while they wait for one another."""
    import scipy.linalg  # noqa: F401 - SciPy brings a second BLAS, and only a loaded one can be limited

    with threadpool_limits(1, user_api="blas"):
        yield


def _rank(inputs: RankingInputs, previous: WarmStart | None, seed: int) -> tuple[Shortlist, WarmStart | None]:
    """Refit the learner on the labels so far, and let it choose the next texts."""
    if not inputs.pool and not inputs.labelled:
        return Shortlist([], []), previous
    model = inputs.model
    rows = [*inputs.pool, *inputs.leased, *inputs.labelled]
    pool_end = len(inputs.pool)
    leased_end = pool_end + len(inputs.leased)
    texts = sum(row.ngrams is not None for row in rows)

    if previous and not previous.suits(inputs, texts):
        previous = None
    projection = previous.projection if previous else fit_projection(*_vectors_and_ngrams(model, rows))
    task, targets = _task_and_targets(inputs)
    features = _features(model, rows, projection, task)
    fitted = learner.refit(features[leased_end:], targets, task, previous.fitted if previous else None)
    picked = learner.shortlist(fitted, features[:pool_end], LENGTH, features[pool_end:leased_end], seed)
    text_ids = [inputs.pool[index].text_id for index in picked]
    warm_start = WarmStart(model.id, inputs.label_list, projection, previous.texts if previous else texts, fitted)
    offered = len(inputs.label_list.labels)  # "none of these" is never suggested
    if not (inputs.may_suggest and inputs.labelled and offered):
        return Shortlist(text_ids, []), warm_start

    ranked = Shortlist(
        text_ids=text_ids,
        leased_ids=[row.text_id for row in inputs.leased],
        probabilities=fitted.probabilities(features[np.r_[picked, pool_end:leased_end]])[:, :offered],
        audit_draws=len(inputs.audited),
        audit_right=_count_right(inputs, projection, fitted),
    )
    return ranked, warm_start


def _task_and_targets(inputs: RankingInputs) -> tuple[Task, Ints]:
    """Return the learner's task, and the labels that it learns."""
    labels = inputs.label_list.labels
    if labels and inputs.label_list.multi_label:
        task: Task = MultiLabel(labels)
        return task, task.encode(inputs.labels)
    task = SingleLabel(labels if labels and all(inputs.labels) else [*labels, NONE_OF_THESE])
    return task, task.encode([given or [NONE_OF_THESE] for given in inputs.labels])


def _count_right(inputs: RankingInputs, projection: Projection, fitted: learner.Learner) -> int:
    """Count the audit draws for which the learner decides on exactly the labels that were given."""
    if not inputs.audited:
        return 0
    labels = np.array(inputs.label_list.labels)
    logits = fitted.logits(_features(inputs.model, inputs.audited, projection, fitted.task))[:, : len(labels)]
    decided = fitted.task.indicators(fitted.task.decide(logits))[:, : len(labels)]
    return sum(set(labels[chosen]) == set(truth) for chosen, truth in zip(decided, inputs.audit_labels, strict=True))


def _features(model: StoredModel, rows: Sequence[DbRow], projection: Projection, task: Task) -> Features:
    values = projection.project(*_vectors_and_ngrams(model, rows))
    if not model.task.has_head:
        return Features(values)
    probabilities = model.probabilities(model.read_logits([row.logits for row in rows]))
    columns = np.array([task.labels.index(label) for label in model.task.labels])
    as_prior = log_odds_prior if task.multi_label else log_prior
    return Features(values, as_prior(probabilities, columns, len(task.labels)))


def _vectors_and_ngrams(model: StoredModel, rows: Sequence[DbRow]) -> tuple[Floats, Ngrams]:
    """Logits stand in for vectors if the model's graph gives none."""
    ngrams = read_ngrams([row.ngrams for row in rows])
    if rows[0].vector is None:
        return model.read_logits([row.logits for row in rows]), ngrams
    return read_vectors([row.vector for row in rows]), ngrams
