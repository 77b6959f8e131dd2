"""The audit sample: a uniform draw from all traffic, taken before any filtering or merging of repeats.

Every arrival gets a random key, and the lowest keys are the sample (Cohen and Kaplan's bottom-k). Their texts are
kept out of active selection and of eviction, either of which would leave the sample with the easy ones.

A draw waits until a lease reaches its key. It is then taken, and counts in the estimates.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from affineur.annotation.options import AUDIT_SHARE
from affineur.annotation.store.queue import Condition, Transaction
from affineur.annotation.store.tables import draws, texts

RESERVE = 2000  # draws kept waiting for an annotator

SAMPLED = sa.exists().where(draws.c.text_id == texts.c.id).correlate(texts)
"""The condition that a row of `texts` has a draw."""


def is_drawn(transaction: Transaction, key: float | None) -> bool:
    """Tell whether an arrival with this key joins the sample."""
    return key is not None and key < transaction.state.audit_cutoff


def record(transaction: Transaction, arrivals: Sequence[tuple[int, float | None]], *, at: float, added: bool) -> None:
    """Offer pairs of a text's id and a key to the sample.

    `at` is when the first of them arrived. `added` says that they were added, rather than classified.
    """
    rows = [
        {"queue_id": transaction.queue_id, "text_id": text_id, "key": key, "at": at, "added": added}
        for text_id, key in arrivals
        if is_drawn(transaction, key)
    ]
    transaction.insert(draws, rows)
    if rows or transaction.state.audit_cutoff != AUDIT_SHARE:
        _adjust_cutoff(transaction)


def take(transaction: Transaction, count: int, available: Condition) -> list[int]:
    """Return the ids of up to `count` available audit texts, by order of key.

    Every draw with a lower key is taken too. If its text has a label or a holder, it counts with that text's label.
    """
    if not count:
        return []
    in_queue = draws.c.queue_id == transaction.queue_id
    query = sa.select(draws.c.text_id, draws.c.key).join(texts).where(in_queue, available).order_by(draws.c.key)
    lowest_keys: dict[int, float] = {}
    while len(lowest_keys) < count:  # one text can have several draws
        rows = transaction.rows(query.where(texts.c.id.not_in(list(lowest_keys))).limit(count - len(lowest_keys)))
        if not rows:
            break
        for text_id, key in rows:
            lowest_keys.setdefault(text_id, key)
    reached = max(lowest_keys.values()) if len(lowest_keys) == count else 1.0
    transaction.execute(draws.update().where(in_queue, ~draws.c.taken, draws.c.key <= reached).values(taken=True))
    return list(lowest_keys)


def _adjust_cutoff(transaction: Transaction) -> None:
    """Lower the cutoff when too many draws are waiting, and raise it again when few are."""
    reserve = max(1, min(RESERVE, transaction.state.capacity // 4))
    waiting = (draws.c.queue_id == transaction.queue_id) & ~draws.c.taken
    count = transaction.count(draws, waiting)
    if count > reserve:
        keys = sa.select(draws.c.key).where(waiting).order_by(draws.c.key)
        cutoff = transaction.value(keys.offset(reserve).limit(1))
        transaction.execute(draws.delete().where(waiting, draws.c.key >= cutoff))
        transaction.set(audit_cutoff=cutoff)
    elif count < reserve / 2:
        transaction.set(audit_cutoff=min(AUDIT_SHARE, 2 * transaction.state.audit_cutoff))
