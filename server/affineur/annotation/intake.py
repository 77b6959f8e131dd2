"""Texts entering the pool, and leaving it without a label."""

from collections.abc import Sequence

import sqlalchemy as sa

from affineur.annotation import sample
from affineur.annotation.database import batches
from affineur.annotation.queue import Queue, Turn
from affineur.annotation.records import Intake, Item, digest, shape
from affineur.annotation.tables import items, texts
from affineur.texts import Text, halves

LATE_LABEL_SECONDS = 86_400  # how long after its lease a text is safe from eviction


def add(turn: Turn, arrivals: Sequence[Item], *, capped: bool = True) -> Intake:
    """Store the items that are new, do not conflict, and fit. Each must have an id."""
    digests = [digest(item.text) for item in arrivals]
    owners = {id_: row.digest for id_, row in turn.texts_by_id([item.id for item in arrivals]).items()}
    stored = turn.texts_by_digest(digests)
    room = turn.state.capacity - turn.state.pending if capped else len(arrivals)
    intake, fresh, accepted = Intake(), dict[bytes, Item](), []
    for at, (item, key) in enumerate(zip(arrivals, digests, strict=True)):
        if item.id in owners:
            if owners[item.id] == key:
                intake.known += 1
            else:
                intake.conflicts.append(at)
        elif key in stored or key in fresh or len(fresh) < room:
            owners[item.id] = key
            accepted.append((key, item))
            if key not in stored:
                fresh.setdefault(key, item)
        else:
            intake.overflow.append(at)
    intake.added, intake.copies = len(fresh), len(accepted) - len(fresh)
    ids = {key: row.id for key, row in stored.items()} | _insert_texts(turn, fresh, collected=False)
    _insert_items(turn, [(ids[key], item) for key, item in accepted])
    for key, item in reversed(accepted):
        if key in stored and stored[key].collected:  # the caller's id says more than one made from the text
            turn.update_texts([ids[key]], item=item.id, collected=False)
    sample.record(turn, [(ids[key], item.key) for key, item in accepted], added=True)
    return intake


def collect(turn: Turn, arrivals: Sequence[Item]) -> None:
    """Store texts of live traffic, evicting others if the pool is full. A repeat leaves no trace but its draw."""
    digests = [digest(item.text) for item in arrivals]
    ids = {key: row.id for key, row in turn.texts_by_digest(digests).items()}
    # Draws come first, so that their texts are not the ones evicted.
    repeats = [(ids[key], item.key) for key, item in zip(digests, arrivals, strict=True) if key in ids]
    sample.record(turn, repeats, added=False)
    new = [(key, item) for key, item in zip(digests, arrivals, strict=True) if key not in ids]
    taken = turn.texts_by_id([key.hex() for key, _ in new])  # as the id of some other text
    fresh = {key: Item(item.text, key.hex()) for key, item in new if key.hex() not in taken}
    _evict(turn, turn.state.pending + len(fresh) - turn.state.capacity)
    fitting = dict(list(fresh.items())[: max(0, turn.state.capacity - turn.state.pending)])
    ids = _insert_texts(turn, fitting, collected=True)
    _insert_items(turn, [(ids[key], item) for key, item in fitting.items()])
    sample.record(turn, [(ids[key], item.key) for key, item in new if key in ids], added=False)
    turn.increase(dropped=sum(key not in ids for key, _ in new))


def erase(queue: Queue, ids: Sequence[str] = (), exact: Sequence[Text] = ()) -> list[bytes]:
    """Delete texts for good, with their copies, scores and answers. Return the digests of those that were there."""
    with queue.writing() as turn:
        found = [*turn.texts_by_id(ids).values(), *turn.texts_by_digest(list(map(digest, exact))).values()]
        _delete(turn, list({row.id for row in found}))
    queue.database.scrub()
    return list({row.digest for row in found})


def _evict(turn: Turn, count: int) -> None:
    """Delete the oldest texts that nobody has worked on: collected ones, and only then those that were added."""
    idle = texts.c.held_until.is_(None) | (texts.c.held_until < turn.now - LATE_LABEL_SECONDS)
    query = sa.select(texts.c.id).where(texts.c.queue_id == turn.queue_id, texts.c.answer_id.is_(None))
    for collected in (True, False):
        if count > 0:
            evictable = query.where(texts.c.collected == collected, idle, ~sample.SAMPLED)
            ids = turn.values(evictable.order_by(texts.c.id).limit(count))
            _delete(turn, ids)
            turn.increase(evicted=len(ids))
            count -= len(ids)


def _delete(turn: Turn, ids: Sequence[int]) -> None:
    for batch in batches(ids):
        labels = turn.values(texts.delete().where(texts.c.id.in_(batch)).returning(texts.c.answer_id))
        turn.increase(pending=-labels.count(None))


def _insert_texts(turn: Turn, fresh: dict[bytes, Item], collected: bool) -> dict[bytes, int]:
    shared = {"queue_id": turn.queue_id, "collected": collected, "added_at": turn.now, "text_pair": None}
    rows = [
        shared
        | {"digest": key, "shape": shape(item.text), "item": item.id}
        | dict(zip(("text", "text_pair"), halves(item.text), strict=False))
        for key, item in fresh.items()
    ]
    if not rows:
        return {}
    turn.increase(pending=len(rows))
    inserted = turn.connection.execute(texts.insert().returning(texts.c.digest, texts.c.id), rows)
    return {row.digest: row.id for row in inserted}


def _insert_items(turn: Turn, owned: Sequence[tuple[int, Item]]) -> None:
    rows = [{"queue_id": turn.queue_id, "id": i.id, "text_id": text_id, "metadata": i.metadata} for text_id, i in owned]
    turn.insert(items, rows)
