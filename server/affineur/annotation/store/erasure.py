"""Deleting texts for good: from every queue of a database, and from the buffers of the servers that use it."""

import re
from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from affineur.annotation.collector import CollectedBatch
from affineur.annotation.records import Erasure, Item, digest, fingerprint
from affineur.annotation.store import intake
from affineur.annotation.store.database import Database, batches
from affineur.annotation.store.queue import Transaction, writing_all
from affineur.annotation.store.tables import answers, erasures
from affineur.files.names import listing
from affineur.types import Text

MEMORY_SECONDS = 86_400  # for which an erasure is remembered. A text that was buffered for longer is dropped
OWN_ID = re.compile(r"([0-9a-f]{32})(-\d+)?")  # made from a text's digest, so it names that text in any queue
COPIES = (
    "A labelled text also remains in any file written by `affineur queue export`, in the checkpoints trained on such "
    "a file, and in a BUNDLE.retrain folder that Affineur 0.1.0 wrote. Models keep what they have learnt from it."
)


def erase(database: Database, queue_id: int | None, ids: Sequence[str], exact: Sequence[Text]) -> Erasure:
    """Delete texts from every queue, with their copies, scores and answers.

    Queues may use one id for different texts. So `ids` are those of `queue_id`; without it, those that name one text.
    """
    with writing_all(database) as turns:
        digests = set(map(digest, exact)) | _named([t for t in turns if queue_id in (None, t.queue_id)], ids)
        deleted, answered = set[bytes](), False
        for turn in turns:
            found = turn.texts_by_digest(list(digests))
            text_ids = [row.id for row in found.values()]
            answered |= any(turn.count(answers, answers.c.text_id.in_(batch)) for batch in batches(text_ids))
            intake.delete(turn, text_ids)
            deleted.update(found)
        if turns:
            _remember(turns[-1], digests)  # the last to be locked has the latest time
        remains = [_namesakes(turn, left) for turn in turns if (left := list(turn.texts_by_id(ids)))]
    remains += filter(None, [database.scrub(), COPIES if answered else None])
    return Erasure(frozenset(digests), frozenset(deleted), remains)


def not_erased(turn: Transaction, harvest: CollectedBatch) -> list[Item]:
    """Return the buffered texts that nobody has erased since they arrived."""
    if not harvest.items:
        return []
    ages = harvest.ages()
    query = sa.select(erasures.c.fingerprint, erasures.c.at).where(erasures.c.at >= turn.now - max(ages))
    erased_at = {row.fingerprint: row.at for row in turn.rows(query.order_by(erasures.c.at))}
    forgotten_at = turn.now - MEMORY_SECONDS
    return [
        item
        for item, age in zip(harvest.items, ages, strict=True)
        if turn.now - age > max(forgotten_at, erased_at.get(fingerprint(digest(item.text)), 0))
    ]


def _named(turns: Sequence[Transaction], ids: Sequence[str]) -> set[bytes]:
    by_id = defaultdict[str, set[bytes]](set)
    for turn in turns:
        for id_, row in turn.texts_by_id(ids).items():
            by_id[id_].add(row.digest)
    for id_ in ids:
        if id_ not in by_id and (own := OWN_ID.fullmatch(id_)):
            by_id[id_].add(bytes.fromhex(own[1]))
    return {key for named in by_id.values() if len(named) == 1 for key in named}


def _remember(turn: Transaction, digests: set[bytes]) -> None:
    turn.connection.execute(erasures.delete().where(erasures.c.at < turn.now - MEMORY_SECONDS))
    turn.insert(erasures, [{"fingerprint": fingerprint(key), "at": turn.now} for key in digests])


def _namesakes(turn: Transaction, ids: list[str]) -> str:
    name = turn.state.name
    return (
        f"The queue {name!r} still has a text under {listing(ids, 10)}, and it may be another ticket. "
        f"To erase it too: affineur queue erase --queue {name!r} ID"
    )
