"""Storing a change to a queue's list of labels."""

from collections.abc import Callable

import sqlalchemy as sa

from affineur.annotation.label_list import LabelList
from affineur.annotation.store import shortlist
from affineur.annotation.store.queue import Transaction
from affineur.annotation.store.tables import answers, models, texts
from affineur.console import plural
from affineur.errors import ConflictError


def relabel(transaction: Transaction, change: Callable[[LabelList], LabelList]) -> LabelList:
    """Apply a change to the list of labels, and return the new list. Suggestions for the former list are dropped."""
    changed = change(transaction.labels)
    if changed.multi_label != transaction.labels.multi_label:
        _check_task_may_change(transaction)
    if changed != transaction.labels:
        transaction.set(labels=changed.labels, successors=changed.successors, multi_label=changed.multi_label)
        shortlist.clear(transaction)
    return changed


def _check_task_may_change(transaction: Transaction) -> None:
    """Stored logits and answers must keep their meaning."""
    state = transaction.state
    heads = transaction.values(sa.select(models.c.labels).where(models.c.queue_id == state.id))
    if any(heads):
        task = "multi-label" if state.multi_label else "single-label"
        raise ConflictError(
            f"The queue {state.name!r} has had a trained {task} model, so its task cannot change. "
            "Serve a bundle from `affineur export --no-head` with another --queue."
        )
    # An answer that was corrected counts again if the correction is undone.
    standing = sa.select(answers.c.labels).join_from(answers, texts, answers.c.text_id == texts.c.id)
    standing = standing.where(texts.c.queue_id == state.id, ~answers.c.withdrawn)
    if several := sum(len(labels) > 1 for labels in transaction.values(standing)):
        raise ConflictError(
            f"The queue {state.name!r} has {plural(several, 'answer')} with several labels, so it stays multi-label. "
            "Undo those answers, or erase their texts."
        )
