"""Who was handed each text. That outlasts the lease, and tells a late answer from a deliberate correction."""

from collections.abc import Sequence

import sqlalchemy as sa

from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Transaction
from affineur.annotation.store.tables import handouts, texts


def hold(turn: Transaction, annotator: str, ids: Sequence[int], until: float) -> None:
    """Lease texts to an annotator, and await their answers."""
    turn.update_texts(ids, holder=annotator, held_until=until)
    for batch in batches(ids):
        turn.connection.execute(handouts.delete().where(_of(annotator, batch)))
    turn.insert(handouts, [{"text_id": text_id, "annotator": annotator, "awaited": True} for text_id in ids])


def mark(turn: Transaction, annotator: str, ids: Sequence[int], *, awaited: bool) -> None:
    """Say whether an annotator still owes an answer, for those of these texts that they were handed."""
    for batch in batches(ids):
        turn.connection.execute(handouts.update().where(_of(annotator, batch)).values(awaited=awaited))


def handed(annotator: str) -> sa.Exists:
    """The condition that a row of `texts` was handed to an annotator, now or before."""
    return sa.exists().where(handouts.c.text_id == texts.c.id, handouts.c.annotator == annotator)


def awaited(annotator: str) -> sa.Label[bool]:
    return handed(annotator).where(handouts.c.awaited).label("awaited")


def _of(annotator: str, ids: Sequence[int]) -> sa.ColumnElement[bool]:
    return handouts.c.text_id.in_(ids) & (handouts.c.annotator == annotator)
