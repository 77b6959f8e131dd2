"""From stored scores to the order in which texts are asked about. The method itself is in `active.learner`."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affineur.active import learner
from affineur.active.geometry import deduplicate
from affineur.active.strategies import CLUSTER_SIZE, Pool, select
from affineur.annotation.store import ranking_inputs, shortlist
from affineur.annotation.store.queue import DbRow, Queue
from affineur.annotation.store.ranking_inputs import RankingInputs
from affineur.annotation.store.scoring import read_vectors
from affineur.annotation.store.shortlist import Shortlist
from affineur.annotation.store.stored_model import StoredModel
from affineur.types import Floats

LENGTH = 500  # of a shortlist
PCA_GROWTH = 1.5  # the PCA is fitted again once there are this many times more texts


@dataclass(frozen=True)
class WarmStart:
    """What one fit leaves to the next. It only saves time, so a new process does without."""

    model_id: int
    labels: list[str]
    pca: learner.PCA
    pca_texts: int  # on which `pca` was fitted
    fitted: learner.Learner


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
        if inputs.model.task.multi_label:
            ranked = _rank_by_clusters(inputs, seed)
        else:
            ranked, self._warm_start = _rank_with_learner(inputs, self._warm_start, seed)
        with queue.writing() as transaction:
            if transaction.state.model_id == inputs.model.id and transaction.labels == inputs.label_list:
                shortlist.replace(transaction, ranked, state_when_read)


def _rank_with_learner(
    inputs: RankingInputs, previous: WarmStart | None, seed: int
) -> tuple[Shortlist, WarmStart | None]:
    """Refit the learner on the labels so far, and let it choose the next texts."""
    if not inputs.pool and not inputs.labelled:
        return Shortlist([], []), previous
    model = inputs.model
    labels = inputs.label_list.labels
    rows = [*inputs.pool, *inputs.leased, *inputs.labelled]
    pool_end = len(inputs.pool)
    leased_end = pool_end + len(inputs.leased)
    vectors = _vectors(model, rows)

    same_task = previous is not None and previous.model_id == model.id and previous.labels == labels
    if previous and (not same_task or len(rows) > PCA_GROWTH * previous.pca_texts):
        previous = None
    pca = previous.pca if previous else learner.fit_pca(vectors)

    class_of = {label: number for number, label in enumerate(labels)}
    none_of_these = len(labels)  # one more class, if anybody has answered it
    targets = np.array([class_of[given[0]] if given else none_of_these for given in inputs.labels], np.int64)
    classes = max(len(labels), int(targets.max(initial=0)) + 1)

    def features_of(scored: Sequence[DbRow], scored_vectors: Floats) -> learner.Features:
        if not model.task.has_head:
            return learner.Features(pca.project(scored_vectors))
        probabilities = model.probabilities(model.read_logits([row.logits for row in scored]))
        columns = np.array([class_of[label] for label in model.task.labels])
        return learner.Features(pca.project(scored_vectors), learner.log_prior(probabilities, columns, classes))

    features = features_of(rows, vectors)
    fitted = learner.refit(features[leased_end:], targets, classes, previous.fitted if previous else None)
    picked = learner.shortlist(fitted, features[:pool_end], LENGTH, features[pool_end:leased_end], seed)
    text_ids = [inputs.pool[index].text_id for index in picked]
    pca_texts = previous.pca_texts if previous else len(rows)
    warm_start = WarmStart(model_id=model.id, labels=labels, pca=pca, pca_texts=pca_texts, fitted=fitted)
    if not inputs.may_suggest or not inputs.labelled:
        return Shortlist(text_ids, []), warm_start

    right = 0
    if inputs.audited:
        tested = fitted.probabilities(features_of(inputs.audited, _vectors(model, inputs.audited)))
        suggested = tested[:, :none_of_these].argmax(1)
        right = sum([labels[number]] == truth for number, truth in zip(suggested, inputs.audit_labels, strict=True))
    ranked = Shortlist(
        text_ids=text_ids,
        leased_ids=[row.text_id for row in inputs.leased],
        probabilities=fitted.probabilities(features[np.r_[picked, pool_end:leased_end]])[:, :none_of_these],
        audit_draws=len(inputs.audited),
        audit_right=right,
    )
    return ranked, warm_start


def _rank_by_clusters(inputs: RankingInputs, seed: int) -> Shortlist:
    """The learner takes one label a text. A multi-label queue clusters its model's ambiguous texts instead."""
    if not inputs.pool:
        return Shortlist([], [])
    margins = np.array([row.margin for row in inputs.pool])
    vectors = _vectors(inputs.model, [*inputs.pool, *inputs.leased, *inputs.labelled])
    already_asked = vectors[len(inputs.pool) :]
    by_margin = margins.argsort(kind="stable")
    distinct = by_margin[deduplicate(vectors[by_margin], learner.CANDIDATES, already_asked)]
    pool = Pool(margins[distinct], margins[distinct], vectors[distinct])  # this strategy reads no entropy
    # Few picks, since they are only ambiguous while the strategy has many texts to choose each one from.
    clusters = min(LENGTH, len(distinct) // CLUSTER_SIZE + 1)
    picked = distinct[select(pool, clusters, "margin-cluster", np.random.default_rng(seed))]
    return Shortlist([inputs.pool[index].text_id for index in picked], [])


def _vectors(model: StoredModel, rows: Sequence[DbRow]) -> Floats:
    """Logits stand in for vectors if the model's graph gives none."""
    if rows[0].vector is None:
        return model.read_logits([row.logits for row in rows])
    return read_vectors([row.vector for row in rows])
