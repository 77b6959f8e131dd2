"""Texts entering the pool, and leaving it without a label."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from affineur.annotation.records import Intake, Item, as_columns, digest, template_hash
from affineur.annotation.store import sample
from affineur.annotation.store.arrivals import were_classified
from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Transaction
from affineur.annotation.store.tables import items, texts
from affineur.console import plural
from affineur.errors import ConflictError

LATE_LABEL_SECONDS = 86_400  # how long after its lease a text is safe from eviction

Digested = tuple[bytes, Item]
"""An item, after the digest of its text."""


def add(transaction: Transaction, arrivals: Sequence[Item], *, capped: bool = True) -> Intake:
    """Store the items that are new, do not conflict, and fit. Each must have an id.

    With `capped=False` they all fit, whatever the pool's capacity.
    """
    digested = _digested(arrivals)
    stored = transaction.texts_by_digest([text_digest for text_digest, _ in digested])
    digest_of_id = {id_: row.digest for id_, row in transaction.texts_by_id([item.id for item in arrivals]).items()}
    room = transaction.room if capped else len(arrivals)
    outcome = Intake()
    new_texts: dict[bytes, Item] = {}
    new_items: list[Digested] = []
    for position, (text_digest, item) in enumerate(digested):
        if digest_of_id.get(item.id) == text_digest:
            outcome.known += 1
        elif item.id in digest_of_id:
            outcome.conflicts.append(position)
        elif text_digest in stored or text_digest in new_texts or len(new_texts) < room:
            digest_of_id[item.id] = text_digest
            new_items.append((text_digest, item))
            if text_digest not in stored:
                new_texts.setdefault(text_digest, item)
        else:
            outcome.overflow.append(position)
    outcome.added = len(new_texts)
    outcome.copies = len(new_items) - len(new_texts)

    text_ids = {text_digest: row.id for text_digest, row in stored.items()}
    text_ids |= _insert_texts(transaction, new_texts, collected=False)
    _insert_items(transaction, text_ids, new_items)
    # A collected text that is now added can no longer be evicted. It takes the caller's first id, so that goes last.
    for text_digest, item in reversed(digested):
        acknowledged = digest_of_id.get(item.id) == text_digest
        if acknowledged and text_digest in stored and stored[text_digest].collected:
            transaction.update_texts([text_ids[text_digest]], item=item.id, collected=False)
    _draw_added(transaction, text_ids, new_items)
    return outcome


def collect(transaction: Transaction, arrivals: Sequence[Item], since: float) -> None:
    """Store texts of live traffic, and evict older collected ones to make room. A repeat only adds its draw.

    `since` is when the first of them arrived.
    """
    digested = _digested(arrivals)
    stored = transaction.texts_by_digest([text_digest for text_digest, _ in digested])
    text_ids = {text_digest: row.id for text_digest, row in stored.items()}
    drawn = [(text_digest, item.key) for text_digest, item in digested if item.key is not None]
    unknown = [(text_digest, item) for text_digest, item in digested if text_digest not in stored]
    candidates = _name_collected(transaction, unknown)

    spared = {text_ids[text_digest] for text_digest, _ in drawn if text_digest in stored}
    excess = transaction.state.pending + len(candidates) - transaction.state.capacity
    _evict(transaction, excess, spared)
    fitting = list(candidates.items())[: transaction.room]
    text_ids |= _insert_texts(transaction, dict(fitting), collected=True)
    _insert_items(transaction, text_ids, fitting)
    transaction.increase(dropped=sum(text_digest not in text_ids for text_digest, _ in unknown))

    # Past the first draw that found no room, only repeats would be left, and they would weigh too much.
    first_dropped = min((key for text_digest, key in drawn if text_digest not in text_ids), default=1.0)
    kept = [(text_ids[text_digest], key) for text_digest, key in drawn if key < first_dropped]
    sample.record(transaction, kept, at=since, added=False)


def delete(transaction: Transaction, text_ids: Sequence[int]) -> None:
    """Delete texts with their copies, scores and answers."""
    for batch in batches(text_ids):
        answer_ids = transaction.values(texts.delete().where(texts.c.id.in_(batch)).returning(texts.c.answer_id))
        transaction.increase(pending=-answer_ids.count(None))


def pool_is_full(capacity: int, room: int) -> ConflictError:
    """Return the error for a request whose texts do not all fit."""
    return ConflictError(
        f"The pool holds at most {plural(capacity, 'unlabelled text')}, and has room for {room:,} more. "
        "Nothing was added. Label some, or raise --capacity."
    )


def _digested(arrivals: Sequence[Item]) -> list[Digested]:
    return [(digest(item.text), item) for item in arrivals]


def _draw_added(transaction: Transaction, text_ids: Mapping[bytes, int], new_items: Sequence[Digested]) -> None:
    """Offer added items to the audit sample, unless they had their chance when they were classified."""
    drawn = [(text_digest, item.key) for text_digest, item in new_items if sample.is_drawn(transaction, item.key)]
    classified = were_classified(transaction, [text_digest for text_digest, _ in drawn])
    first_arrivals = [
        (text_ids[text_digest], key)
        for (text_digest, key), was_classified in zip(drawn, classified, strict=True)
        if not was_classified
    ]
    sample.record(transaction, first_arrivals, at=transaction.now, added=True)


def _name_collected(transaction: Transaction, unknown: Sequence[Digested]) -> dict[bytes, Item]:
    """Give each text its digest as an id, unless another text has that id. The audit sample's come first, by key."""
    taken = transaction.texts_by_id([text_digest.hex() for text_digest, _ in unknown])
    by_key = sorted(unknown, key=lambda pair: 1.0 if pair[1].key is None else pair[1].key)
    named = {text_digest: Item(item.text, text_digest.hex()) for text_digest, item in by_key}
    return {text_digest: item for text_digest, item in named.items() if item.id not in taken}


def _evict(transaction: Transaction, count: int, spared: set[int]) -> None:
    """Delete up to `count` of the oldest collected texts that nobody has worked on."""
    if count <= 0:
        return
    evictable = sa.select(texts.c.id).where(
        texts.c.queue_id == transaction.queue_id,
        texts.c.answer_id.is_(None),
        texts.c.collected == sa.true(),
        texts.c.held_until.is_(None) | (texts.c.held_until < transaction.now - LATE_LABEL_SECONDS),
        ~sample.SAMPLED,
    )
    oldest = transaction.values(evictable.order_by(texts.c.id).limit(count + len(spared)))
    evicted = [text_id for text_id in oldest if text_id not in spared][:count]
    delete(transaction, evicted)
    transaction.increase(evicted=len(evicted))


def _insert_texts(transaction: Transaction, new_texts: Mapping[bytes, Item], *, collected: bool) -> dict[bytes, int]:
    """Return the id of each new row of `texts`, by digest."""
    rows = []
    for text_digest, item in new_texts.items():
        text, text_pair = as_columns(item.text)
        rows.append(
            {
                "queue_id": transaction.queue_id,
                "digest": text_digest,
                "shape": template_hash(item.text),
                "item": item.id,
                "text": text,
                "text_pair": text_pair,
                "collected": collected,
                "added_at": transaction.now,
            }
        )
    if not rows:
        return {}
    transaction.increase(pending=len(rows))
    inserted = transaction.execute(texts.insert().returning(texts.c.digest, texts.c.id), rows)
    return {row.digest: row.id for row in inserted}


def _insert_items(transaction: Transaction, text_ids: Mapping[bytes, int], new_items: Sequence[Digested]) -> None:
    rows = [
        {"queue_id": transaction.queue_id, "id": item.id, "text_id": text_ids[text_digest], "metadata": item.metadata}
        for text_digest, item in new_items
    ]
    transaction.insert(items, rows)
