"""Deleting texts for good: from every queue of a database, and from the buffers of the servers that use it."""

import re
from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from affineur.annotation.records import Erasure, Item, digest, fingerprint
from affineur.annotation.store import intake
from affineur.annotation.store.database import Database, batches
from affineur.annotation.store.queue import Transaction, writing_all
from affineur.annotation.store.tables import answers, erasures
from affineur.console import listing
from affineur.types import Text

MEMORY_SECONDS = 86_400  # for which an erasure is remembered. A text that was buffered for longer is dropped
CLOCK_STEP_SECONDS = 0.002  # SQLite rounds its time down to a millisecond, so an erasure can seem that much earlier
GENERATED_ID = re.compile(r"([0-9a-f]{32})(-\d+)?")  # made from a text's digest, so it names that text in any queue
OTHER_COPIES = (
    "A labelled text also remains in any file written by `affineur queue export`, in the checkpoints trained on such "
    "a file, and possibly in an old BUNDLE.retrain folder. Models keep what they have learnt from it."
)


def erase(database: Database, queue_id: int | None, ids: Sequence[str], texts: Sequence[Text]) -> Erasure:
    """Delete texts from every queue, with their exact repeats, scores and answers.

    Queues may use one id for different texts. So `ids` are looked up in the queue `queue_id`. Without one they are
    looked up in all, and an id that names several texts erases none.
    """
    deleted: set[bytes] = set()
    had_answers = False
    remains = []
    with writing_all(database) as transactions:
        searched = [each for each in transactions if queue_id in (None, each.queue_id)]
        digests = set(map(digest, texts)) | _digests_of(searched, ids)
        for transaction in transactions:
            found = transaction.texts_by_digest(list(digests))
            text_ids = [row.id for row in found.values()]
            had_answers |= _have_answers(transaction, text_ids)
            intake.delete(transaction, text_ids)
            deleted.update(found)
            if still_used := list(transaction.texts_by_id(ids)):
                remains.append(_describe_other_texts(transaction.state.name, still_used))
        if transactions:
            _remember(transactions[-1], digests)  # the last to be locked has the latest time
    if bytes_remain := database.scrub():
        remains.append(bytes_remain)
    if had_answers:
        remains.append(OTHER_COPIES)
    return Erasure(named=frozenset(digests), erased=frozenset(deleted), remains=remains)


def not_erased(transaction: Transaction, buffered: Sequence[Item], ages: Sequence[float]) -> list[Item]:
    """Return the buffered items that nobody has erased since they arrived, `ages` seconds ago."""
    if not buffered:
        return []
    now = transaction.now - CLOCK_STEP_SECONDS  # when in doubt, a text came before its erasure
    query = sa.select(erasures.c.fingerprint, erasures.c.at).where(erasures.c.at >= now - max(ages))
    erased_at = {row.fingerprint: row.at for row in transaction.rows(query.order_by(erasures.c.at))}
    kept = []
    for item, age in zip(buffered, ages, strict=True):
        last_erased_at = erased_at.get(fingerprint(digest(item.text)), 0)
        if age < MEMORY_SECONDS and now - age > last_erased_at:
            kept.append(item)
    return kept


def _digests_of(transactions: Sequence[Transaction], ids: Sequence[str]) -> set[bytes]:
    """Return the digest of each id that names exactly one text in these queues."""
    by_id = defaultdict[str, set[bytes]](set)
    for transaction in transactions:
        for id_, row in transaction.texts_by_id(ids).items():
            by_id[id_].add(row.digest)
    for id_ in ids:
        if id_ not in by_id and (generated := GENERATED_ID.fullmatch(id_)):
            by_id[id_].add(bytes.fromhex(generated[1]))
    return {digests.pop() for digests in by_id.values() if len(digests) == 1}


def _have_answers(transaction: Transaction, text_ids: Sequence[int]) -> bool:
    return any(transaction.count(answers, answers.c.text_id.in_(batch)) for batch in batches(text_ids))


def _remember(transaction: Transaction, digests: set[bytes]) -> None:
    transaction.execute(erasures.delete().where(erasures.c.at < transaction.now - MEMORY_SECONDS))
    transaction.insert(erasures, [{"fingerprint": fingerprint(each), "at": transaction.now} for each in digests])


def _describe_other_texts(queue_name: str, ids: list[str]) -> str:
    return (
        f"The queue {queue_name!r} still has a text under {listing(ids, 10)}, and it may be another ticket. "
        f"To erase it too: affineur queue erase --queue {queue_name!r} ID"
    )
