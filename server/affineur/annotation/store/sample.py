"""The audit sample: a uniform draw from all traffic, taken before any filtering or merging of repeats.

Every arrival gets a random key, and the lowest keys are the sample (Cohen and Kaplan's bottom-k). Their texts are
kept out of active selection and of eviction, either of which would leave the sample with the easy ones.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from affineur.annotation.options import AUDIT_SHARE
from affineur.annotation.store.queue import Transaction
from affineur.annotation.store.tables import draws, texts

RESERVE = 2000  # draws kept waiting for an annotator

SAMPLED = sa.exists().where(draws.c.text_id == texts.c.id).correlate(texts)


def is_drawn(turn: Transaction, key: float | None) -> bool:
    return key is not None and key < turn.state.audit_cutoff


def record(turn: Transaction, arrivals: Sequence[tuple[int, float | None]], *, at: float, added: bool) -> None:
    """Offer (text, key) pairs to the sample. `at` is when the first of them arrived."""
    cutoff = turn.state.audit_cutoff
    drawn = [(text_id, key) for text_id, key in arrivals if is_drawn(turn, key)]
    shared = {"queue_id": turn.queue_id, "at": at, "added": added}
    turn.insert(draws, [shared | {"text_id": text_id, "key": key} for text_id, key in drawn])
    if not drawn and cutoff == AUDIT_SHARE:
        return
    reserve = max(1, min(RESERVE, turn.state.capacity // 4))
    waiting = (draws.c.queue_id == turn.queue_id) & ~draws.c.taken
    count = turn.count(draws, waiting)
    if count > reserve:
        [cutoff] = turn.values(sa.select(draws.c.key).where(waiting).order_by(draws.c.key).offset(reserve).limit(1))
        turn.connection.execute(draws.delete().where(waiting, draws.c.key >= cutoff))
        turn.set(audit_cutoff=cutoff)
    elif count < reserve / 2:
        turn.set(audit_cutoff=min(AUDIT_SHARE, 2 * cutoff))


def take(turn: Transaction, count: int, available: sa.ColumnElement[bool]) -> list[int]:
    """Return up to `count` audit texts, by order of key.

    A draw that falls on a text with a label or a holder is taken too, and counts with the label that the text gets.
    """
    if not count:
        return []
    mine = draws.c.queue_id == turn.queue_id
    query = sa.select(draws.c.text_id, draws.c.key).join(texts).where(mine, available).order_by(draws.c.key)
    keys: dict[int, float] = {}
    while len(keys) < count and (rows := turn.rows(query.where(texts.c.id.not_in([*keys])).limit(count - len(keys)))):
        for text_id, key in rows:
            keys.setdefault(text_id, key)
    reached = max(keys.values()) if len(keys) == count else 1.0
    turn.connection.execute(draws.update().where(mine, ~draws.c.taken, draws.c.key <= reached).values(taken=True))
    return list(keys)
