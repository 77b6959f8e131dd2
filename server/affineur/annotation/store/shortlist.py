"""The next texts to hand out, ranked ahead of time so that a lease costs the same whatever the size of the pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from affineur.active.learner import MIN_LABELS
from affineur.annotation.store.labels import LABELLED, has_label
from affineur.annotation.store.queue import DbRow, Transaction, not_on_lease
from affineur.annotation.store.tables import answers, shortlist, texts
from affineur.types import Floats

REFIT_LABELS = 10  # new labels that make the shortlist stale
REFIT_SHARE = 0.01  # of the pool: so many newly scored texts do too
MAX_AGE = 60  # seconds that fewer labels or texts than these may wait


@dataclass(frozen=True)
class Shortlist:
    """A new shortlist, and what the learner that chose it has to say."""

    text_ids: list[int]  # best first
    leased_ids: list[int]  # not chosen, but stored with the others so that a renewal brings their suggestions
    probabilities: Floats | None = None  # [text_ids + leased_ids, labels]; None until the learner makes suggestions
    audit_draws: int = 0  # on which the learner was tested
    audit_right: int = 0  # where it decided on the labels that were given


def in_order(transaction: Transaction) -> sa.Select[*tuple[Any, ...]]:
    """Select the ids of the shortlist's texts, best first. The query can take conditions on `texts`."""
    query = sa.select(shortlist.c.text_id).join(texts).where(shortlist.c.queue_id == transaction.queue_id)
    return query.order_by(shortlist.c.position)


def probabilities(transaction: Transaction, text_ids: Sequence[int]) -> dict[int, dict[str, float]]:
    """Return the learner's probability of each label, for those of these texts that it has suggestions for."""
    return {
        row.text_id: dict(zip(transaction.state.labels, np.frombuffer(row.chances, "<f4").tolist(), strict=True))
        for row in transaction.rows_among(shortlist.select(), shortlist.c.text_id, text_ids)
        if row.chances
    }


def labels_needed(transaction: Transaction) -> int:
    """Count the labels that are missing before the learner makes suggestions. At least one must be an active one."""
    labelled = sa.select(answers.c.id).select_from(LABELLED).where(has_label(transaction))
    if missing := MIN_LABELS - len(transaction.values(labelled.limit(MIN_LABELS))):
        return missing
    has_active_label = transaction.value(labelled.where(answers.c.origin == "active").limit(1)) is not None
    return 0 if has_active_label else 1


def suggestions_are_due(transaction: Transaction) -> bool:
    """Tell whether annotators get no suggestion, although a new shortlist would have some."""
    model = transaction.model
    if model is None or model.task.has_head or transaction.state.suggesting:
        return False
    return _has_news(transaction.state) and not labels_needed(transaction)


def is_stale(transaction: Transaction) -> bool:
    """Tell whether enough texts have been labelled, scored or handed out since the shortlist was built."""
    state = transaction.state
    if state.unlearnt >= REFIT_LABELS or state.unranked >= max(1, REFIT_SHARE * state.pending):
        return True
    if _has_news(state) and transaction.now - state.ranked_at > MAX_AGE:
        return True
    return suggestions_are_due(transaction) or bool(_count_free(transaction) < state.shortlisted / 2)


def clear(transaction: Transaction) -> None:
    """Drop a shortlist that was made with another model, or for other labels."""
    transaction.execute(shortlist.delete().where(shortlist.c.queue_id == transaction.queue_id))
    transaction.set(unranked=1, ranked_at=0, shortlisted=0, suggesting=False, learner_judged=0, learner_right=0)


def replace(transaction: Transaction, new: Shortlist, state_when_read: DbRow) -> None:
    """Store a shortlist, less the texts that have been labelled or deleted since its inputs were read."""
    text_ids = [*new.text_ids, *new.leased_ids]
    unlabelled = transaction.existing(text_ids, texts.c.answer_id.is_(None))
    encoded = None if new.probabilities is None else new.probabilities.astype("<f4")
    rows = [
        {
            "queue_id": transaction.queue_id,
            "position": position,
            "text_id": text_id,
            "chances": None if encoded is None else encoded[position].tobytes(),
        }
        for position, text_id in enumerate(text_ids)
        if text_id in unlabelled
    ]
    transaction.execute(shortlist.delete().where(shortlist.c.queue_id == transaction.queue_id))
    transaction.insert(shortlist, rows)
    transaction.set(
        unranked=max(0, transaction.state.unranked - state_when_read.unranked),
        unlearnt=max(0, transaction.state.unlearnt - state_when_read.unlearnt),
        ranked_at=transaction.now,
        shortlisted=len(unlabelled.intersection(new.text_ids)),
        suggesting=new.probabilities is not None,
        learner_judged=new.audit_draws,
        learner_right=new.audit_right,
    )


def _has_news(state: DbRow) -> bool:
    return bool(state.unlearnt or state.unranked)


def _count_free(transaction: Transaction) -> int:
    """Count the texts of the shortlist that nobody holds."""
    in_queue = shortlist.c.queue_id == transaction.queue_id
    return transaction.count(shortlist.join(texts), in_queue, not_on_lease(transaction))
