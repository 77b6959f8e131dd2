"""Which texts were classified lately, whether or not they were kept.

A ticket that was classified has had its chance of joining the audit sample, so adding it later gives it no second one.
Otherwise the tickets that people add in order to correct them would be drawn twice as often as the others.
"""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from affineur.annotation.records import FINGERPRINT_BYTES, fingerprint
from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Transaction
from affineur.annotation.store.tables import classified, draws, texts
from affineur.types import Flags

BLOCK_BYTES = 1000 * FINGERPRINT_BYTES  # of one row of `classified`
BLOCKS = 1000  # that a queue keeps
BUFFER_SECONDS = 60  # by which a classification may be stored later than the addition of its text


def record(transaction: Transaction, fingerprints: bytes) -> None:
    """Remember classified texts. If some were added while their classification was buffered, cancel those draws."""
    if not fingerprints:
        return
    _append(transaction, fingerprints)
    query = sa.select(draws.c.id, texts.c.digest).join_from(draws, texts)
    just_added = query.where(
        draws.c.queue_id == transaction.queue_id,
        draws.c.added,
        draws.c.at > transaction.now - BUFFER_SECONDS,
        ~draws.c.taken,
    )
    rows = transaction.rows(just_added)
    repeated = _among([row.digest for row in rows], fingerprints)
    for batch in batches([row.id for row, is_repeat in zip(rows, repeated, strict=True) if is_repeat]):
        transaction.execute(draws.delete().where(draws.c.id.in_(batch)))


def were_classified(transaction: Transaction, digests: Sequence[bytes]) -> Flags:
    """Say for each of these texts whether it is among the last million that were classified."""
    query = sa.select(classified.c.fingerprints).where(classified.c.queue_id == transaction.queue_id)
    blocks = transaction.values(query) if digests else []
    return _among(digests, b"".join(blocks))


def _append(transaction: Transaction, fingerprints: bytes) -> None:
    """Fill up the newest block and start others. Then drop the oldest, if there are too many."""
    in_queue = classified.c.queue_id == transaction.queue_id
    newest_first = sa.select(classified.c.id).where(in_queue).order_by(classified.c.id.desc())
    remove_newest = classified.delete().where(classified.c.id == newest_first.limit(1).scalar_subquery())
    newest = b"".join(transaction.values(remove_newest.returning(classified.c.fingerprints)))
    joined = newest + fingerprints
    blocks = [joined[start : start + BLOCK_BYTES] for start in range(0, len(joined), BLOCK_BYTES)]
    transaction.insert(classified, [{"queue_id": transaction.queue_id, "fingerprints": block} for block in blocks])
    if len(blocks) > 1:
        too_old = classified.c.id <= newest_first.offset(BLOCKS).limit(1).scalar_subquery()
        transaction.execute(classified.delete().where(in_queue, too_old))


def _among(digests: Sequence[bytes], fingerprints: bytes) -> Flags:
    dtype = f"u{FINGERPRINT_BYTES}"
    asked = np.frombuffer(b"".join(map(fingerprint, digests)), dtype)
    known = np.frombuffer(fingerprints, dtype)
    return np.isin(asked, known[np.isin(known, asked)])  # spares sorting the long array
