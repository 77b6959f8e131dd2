"""Reading a bounded part of a queue, from which its next shortlist is made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from affineur.active.strategies import WINDOW
from affineur.annotation.label_list import LabelList
from affineur.annotation.store import audit, drawing, scoring, shortlist
from affineur.annotation.store.labels import LABELLED, has_label
from affineur.annotation.store.queue import DbRow, Transaction, on_lease
from affineur.annotation.store.sample import SAMPLED
from affineur.annotation.store.stored_model import StoredModel
from affineur.annotation.store.tables import answers, texts

MAX_LABELLED = 10_000  # the latest ones, which the learner is fitted on
MAX_LEASED = 1000
MAX_AUDITED = 2000  # the latest draws, which it is tested on


@dataclass(frozen=True)
class RankingInputs:
    """Rows of `scores`, all from one model, and their labels. An empty list of labels is "none of these"."""

    model: StoredModel
    label_list: LabelList
    pool: list[DbRow]  # the texts to choose from
    leased: list[DbRow]
    labelled: list[DbRow]  # with active labels only, so that the audit ones stay a fair test
    labels: list[list[str]]  # of `labelled`
    audited: list[DbRow]  # once for each draw
    audit_labels: list[list[str]]  # of `audited`
    may_suggest: bool  # there are enough labels for that


def read(transaction: Transaction, model: StoredModel, rng: np.random.Generator) -> RankingInputs:
    """Read the inputs of the next shortlist. `model` is the queue's."""
    names = transaction.labels
    held = sa.select(texts.c.id, texts.c.shape).where(on_lease(transaction), ~texts.c.audit)
    leased = transaction.rows(held.limit(MAX_LEASED))
    first_of_template = {row.shape: row.id for row in reversed(_window(transaction, rng))}
    for row in leased:
        first_of_template.pop(row.shape, None)

    active = sa.select(texts.c.id, answers.c.labels).select_from(LABELLED)
    active = active.where(answers.c.origin == "active", has_label(transaction))
    latest = transaction.rows(active.order_by(texts.c.answer_id.desc()).limit(MAX_LABELLED))
    labels_of = {row.id: names.currents(row.labels) for row in latest}
    labelled = scoring.load(transaction, list(labels_of))

    unbiased = audit.unbiased(audit.answered(transaction), last_answer=math.inf)  # it learns every active label
    drawn = [row for row in unbiased[-MAX_AUDITED:] if row.logits is not None]
    audited = scoring.load(transaction, [row.text_id for row in drawn])
    return RankingInputs(
        model=model,
        label_list=names,
        pool=list(scoring.load(transaction, sorted(first_of_template.values())).values()),
        leased=list(scoring.load(transaction, [row.id for row in leased]).values()),
        labelled=list(labelled.values()),
        labels=[labels_of[text_id] for text_id in labelled],
        audited=[audited[row.text_id] for row in drawn],
        audit_labels=[names.currents(row.labels) for row in drawn],
        may_suggest=not shortlist.labels_needed(transaction),
    )


def _window(transaction: Transaction, rng: np.random.Generator) -> Sequence[DbRow]:
    """Return the `id` and `shape` of the unlabelled texts to choose from: all those of a small pool.

    Of a large one, half are the most ambiguous to the model. The other half are drawn anew every time, because the
    learner can be uncertain of texts that the model is sure of.
    """
    ambiguous = scoring.by_margin(transaction).where(texts.c.answer_id.is_(None), ~SAMPLED)
    if transaction.state.pending <= WINDOW:
        return transaction.rows(ambiguous)
    half = WINDOW // 2
    drawn = drawing.draw(transaction, sa.select(texts.c.id, texts.c.shape, texts.c.answer_id), half, rng)
    return [*transaction.rows(ambiguous.limit(half)), *(row for row in drawn if row.answer_id is None)]
