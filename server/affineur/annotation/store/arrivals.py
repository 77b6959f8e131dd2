"""Which texts were classified lately, kept or not. Adding one of them is no new arrival: the ticket has had its draw.

Otherwise the tickets that people add to correct them would be drawn twice as often as the others.
"""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from affineur.annotation.records import FINGERPRINT_BYTES, fingerprint
from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Transaction
from affineur.annotation.store.tables import classified, draws, texts
from affineur.types import Flags

BLOCK_BYTES = 1000 * FINGERPRINT_BYTES
BLOCKS = 1000
BUFFER_SECONDS = 60  # by which the news of a classification may trail the addition of its text


def record(turn: Transaction, fingerprints: bytes) -> None:
    """Remember live traffic, and cancel the draws of those of its texts that were added meanwhile."""
    if not fingerprints:
        return
    _append(turn, fingerprints)
    recent = (draws.c.queue_id == turn.queue_id) & draws.c.added & (draws.c.at > turn.now - BUFFER_SECONDS)
    rows = turn.rows(sa.select(draws.c.id, texts.c.digest).join_from(draws, texts).where(recent, ~draws.c.taken))
    repeated = _among([row.digest for row in rows], fingerprints)
    for batch in batches([row.id for row, is_repeat in zip(rows, repeated, strict=True) if is_repeat]):
        turn.connection.execute(draws.delete().where(draws.c.id.in_(batch)))


def were_classified(turn: Transaction, digests: Sequence[bytes]) -> Flags:
    query = sa.select(classified.c.fingerprints).where(classified.c.queue_id == turn.queue_id)
    return _among(digests, b"".join(turn.values(query)) if digests else b"")


def _append(turn: Transaction, fingerprints: bytes) -> None:
    ours = classified.c.queue_id == turn.queue_id
    latest = sa.select(classified.c.id).where(ours).order_by(classified.c.id.desc())
    reopened = classified.delete().where(classified.c.id == latest.limit(1).scalar_subquery())
    run = b"".join(turn.values(reopened.returning(classified.c.fingerprints))) + fingerprints
    blocks = [run[start : start + BLOCK_BYTES] for start in range(0, len(run), BLOCK_BYTES)]
    turn.insert(classified, [{"queue_id": turn.queue_id, "fingerprints": block} for block in blocks])
    if len(blocks) > 1:
        too_old = classified.c.id <= latest.offset(BLOCKS).limit(1).scalar_subquery()
        turn.connection.execute(classified.delete().where(ours, too_old))


def _among(digests: Sequence[bytes], fingerprints: bytes) -> Flags:
    kind = f"u{FINGERPRINT_BYTES}"
    asked, known = np.frombuffer(b"".join(map(fingerprint, digests)), kind), np.frombuffer(fingerprints, kind)
    return np.isin(asked, known[np.isin(known, asked)])  # spares sorting the long array
