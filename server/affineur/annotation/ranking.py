"""From stored scores to the order in which texts are asked about. The method itself is `learner`'s."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affineur.active import learner
from affineur.active.geometry import deduplicate
from affineur.active.strategies import CLUSTER_SIZE, Pool, select
from affineur.annotation.label_list import LabelList
from affineur.annotation.store.queue import Row, Scorer
from affineur.annotation.store.scoring import read_vectors
from affineur.types import Floats, Ints


@dataclass(frozen=True)
class Evidence:
    """Rows of `scores`, all from one model."""

    scorer: Scorer
    labels: LabelList
    pool: list[Row]
    leased: list[Row]
    labelled: list[Row]
    answers: list[list[str]]  # of `labelled`; an empty one is "none of these"
    audit: list[Row]  # on which the head is tested; it is not given their labels
    suggest: bool  # there are enough labels for that


@dataclass(frozen=True)
class Ranking:
    """The last two are None until the head makes suggestions."""

    rows: Ints  # of the pool, best first
    chances: Floats | None = None  # [rows + leased, labels]
    audit_guesses: list[str] | None = None  # its first suggestion for each audit text


@dataclass(frozen=True)
class Memory:
    """What the last ranking leaves to the next. It only saves time, so a new process does without."""

    task: tuple[int, list[str]]  # the model and the labels
    texts: int  # on which the space was fitted
    space: learner.PCA
    head: learner.Learner


def rank(evidence: Evidence, size: int, memory: Memory | None, seed: int) -> tuple[Ranking, Memory | None]:
    """Refit the head on the labels so far, and let it choose the next `size` texts of the pool."""
    scorer, labels = evidence.scorer, evidence.labels.labels
    if not evidence.pool and (scorer.task.multi_label or not evidence.labelled):
        return Ranking(np.empty(0, np.int64)), memory
    if scorer.task.multi_label:
        return _without_head(evidence, size, seed), None
    rows, task = [*evidence.pool, *evidence.leased, *evidence.labelled], (scorer.id, labels)
    vectors, index = _vectors(scorer, rows), {label: at for at, label in enumerate(labels)}
    if memory and memory.task == task and len(rows) <= 1.5 * memory.texts:
        texts, space, previous = memory.texts, memory.space, memory.head
    else:
        texts, space, previous = len(rows), learner.fit_pca(vectors), None
    targets = np.array([index[answer[0]] if answer else len(labels) for answer in evidence.answers], np.int64)
    classes = max(len(labels), int(targets.max(initial=0)) + 1)

    def as_points(scored: Sequence[Row], scored_vectors: Floats) -> learner.Features:
        if not scorer.labels:
            return learner.Features(space.project(scored_vectors))
        probabilities, _ = scorer.calibrate(scorer.logits([row.logits for row in scored]))
        columns = np.array([index[label] for label in scorer.labels])
        return learner.Features(space.project(scored_vectors), learner.log_prior(probabilities, columns, classes))

    points = as_points(rows, vectors)
    first, second = len(evidence.pool), len(rows) - len(targets)
    head = learner.refit(points[second:], targets, classes, previous)
    picked = learner.shortlist(head, points[:first], size, points[first:second], seed)
    memory = Memory(task, texts, space, head)
    if not evidence.suggest or not evidence.labelled:
        return Ranking(picked), memory
    chances = head.probabilities(points[np.r_[picked, first:second]])[:, : len(labels)]
    guesses = []
    if evidence.audit:
        tested = head.probabilities(as_points(evidence.audit, _vectors(scorer, evidence.audit)))
        guesses = [labels[at] for at in tested[:, : len(labels)].argmax(1)]
    return Ranking(picked, chances, guesses), memory


def _without_head(evidence: Evidence, size: int, seed: int) -> Ranking:
    """The learner takes one label a text. A multi-label queue clusters its model's ambiguous texts instead."""
    margins = np.array([row.margin for row in evidence.pool])
    vectors = _vectors(evidence.scorer, [*evidence.pool, *evidence.leased, *evidence.labelled])
    rows = margins.argsort(kind="stable")
    rows = rows[deduplicate(vectors[rows], learner.CANDIDATES, vectors[len(rows) :])]
    pool = Pool(margins[rows], margins[rows], vectors[rows])
    # A short list, since the strategy's picks are only ambiguous while it has many texts to choose each one from.
    clusters = min(size, len(rows) // CLUSTER_SIZE + 1)
    return Ranking(rows[select(pool, clusters, "margin-cluster", np.random.default_rng(seed))])


def _vectors(scorer: Scorer, rows: Sequence[Row]) -> Floats:
    """Logits stand in for vectors if the model's graph gives none."""
    if rows[0].vector is None:
        return scorer.logits([row.logits for row in rows])
    return read_vectors([row.vector for row in rows])
