"""Who was handed each text. That record outlasts the lease, and tells a late answer from a deliberate correction."""

from collections.abc import Sequence

import sqlalchemy as sa

from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Condition, Transaction
from affineur.annotation.store.tables import handouts, texts


def hold(transaction: Transaction, annotator: str, text_ids: Sequence[int], until: float) -> None:
    """Lease texts to an annotator, and await their answers."""
    transaction.update_texts(text_ids, holder=annotator, held_until=until)
    for batch in batches(text_ids):
        transaction.execute(handouts.delete().where(_of(annotator, batch)))
    rows = [{"text_id": text_id, "annotator": annotator, "awaited": True} for text_id in text_ids]
    transaction.insert(handouts, rows)


def mark(transaction: Transaction, annotator: str, text_ids: Sequence[int], *, awaited: bool) -> None:
    """Record whether an annotator still owes an answer, for those of these texts that they were handed."""
    for batch in batches(text_ids):
        transaction.execute(handouts.update().where(_of(annotator, batch)).values(awaited=awaited))


def handed_to(annotator: str) -> sa.Exists:
    """Return the condition that a row of `texts` was handed to an annotator, now or before."""
    return sa.exists().where(handouts.c.text_id == texts.c.id, handouts.c.annotator == annotator)


def awaited_from(annotator: str) -> sa.Exists:
    """Return the condition that an annotator was handed a row of `texts`, and has not answered or released it."""
    return handed_to(annotator).where(handouts.c.awaited)


def _of(annotator: str, text_ids: Sequence[int]) -> Condition:
    return handouts.c.text_id.in_(text_ids) & (handouts.c.annotator == annotator)
