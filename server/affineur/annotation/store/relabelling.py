"""Storing a change to a queue's list of labels."""

from collections.abc import Callable

from affineur.annotation.label_list import LabelList
from affineur.annotation.store import shortlist
from affineur.annotation.store.queue import Transaction


def relabel(transaction: Transaction, change: Callable[[LabelList], LabelList]) -> LabelList:
    """Apply a change to the list of labels, and return the new list. Suggestions for the former list are dropped."""
    changed = change(transaction.labels)
    if changed != transaction.labels:
        transaction.set(labels=changed.labels, successors=changed.successors)
        shortlist.clear(transaction)
    return changed
