"""Texts entering the pool, and leaving it without a label."""

from collections.abc import Sequence

import sqlalchemy as sa

from affineur.annotation.records import Intake, Item, digest, shape
from affineur.annotation.store import sample
from affineur.annotation.store.arrivals import were_classified
from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Row, Transaction
from affineur.annotation.store.tables import items, texts
from affineur.types import halves

LATE_LABEL_SECONDS = 86_400  # how long after its lease a text is safe from eviction


def add(turn: Transaction, arrivals: Sequence[Item], *, capped: bool = True) -> Intake:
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
    acknowledged = [(key, item) for key, item in zip(digests, arrivals, strict=True) if owners.get(item.id) == key]
    _keep(turn, [(stored[key], item) for key, item in acknowledged if key in stored and stored[key].collected])
    drawn = [(key, item) for key, item in accepted if sample.is_drawn(turn, item.key)]
    repeats = were_classified(turn, [key for key, _ in drawn])
    first = [(ids[key], item.key) for (key, item), repeat in zip(drawn, repeats, strict=True) if not repeat]
    sample.record(turn, first, at=turn.now, added=True)
    return intake


def collect(turn: Transaction, arrivals: Sequence[Item], since: float) -> None:
    """Store texts of live traffic, evicting other collected ones if need be. A repeat leaves no trace but its draw."""
    keyed = [(digest(item.text), item) for item in arrivals]
    ids = {key: row.id for key, row in turn.texts_by_digest([key for key, _ in keyed]).items()}
    drawn = [(key, item.key) for key, item in keyed if item.key is not None]
    new = [(key, item) for key, item in keyed if key not in ids]
    taken = turn.texts_by_id([key.hex() for key, _ in new])  # as the id of some other text
    by_draw = sorted(new, key=lambda pair: 1.0 if pair[1].key is None else pair[1].key)
    fresh = {key: Item(item.text, key.hex()) for key, item in by_draw if key.hex() not in taken}
    spared = {ids[key] for key, _ in drawn if key in ids}
    _evict(turn, turn.state.pending + len(fresh) - turn.state.capacity, spared)
    fitting = dict(list(fresh.items())[: max(0, turn.state.capacity - turn.state.pending)])
    ids |= _insert_texts(turn, fitting, collected=True)
    _insert_items(turn, [(ids[key], item) for key, item in fitting.items()])
    # Past the first draw that found no room, only repeats would be left, and they would weigh too much.
    reached = min((draw for key, draw in drawn if key not in ids), default=1.0)
    sample.record(turn, [(ids[key], draw) for key, draw in drawn if draw < reached], at=since, added=False)
    turn.increase(dropped=sum(key not in ids for key, _ in new))


def delete(turn: Transaction, ids: Sequence[int]) -> None:
    """Delete texts with their copies, scores and answers."""
    for batch in batches(ids):
        labels = turn.values(texts.delete().where(texts.c.id.in_(batch)).returning(texts.c.answer_id))
        turn.increase(pending=-labels.count(None))


def _keep(turn: Transaction, collected: Sequence[tuple[Row, Item]]) -> None:
    """Make added texts of collected ones. The caller's first id says more than the one made from the text."""
    for row, item in reversed(collected):
        turn.update_texts([row.id], item=item.id, collected=False)


def _evict(turn: Transaction, count: int, spared: set[int]) -> None:
    """Delete the oldest collected texts that nobody has worked on."""
    if count <= 0:
        return
    idle = texts.c.held_until.is_(None) | (texts.c.held_until < turn.now - LATE_LABEL_SECONDS)
    query = sa.select(texts.c.id).where(texts.c.queue_id == turn.queue_id, texts.c.answer_id.is_(None))
    evictable = query.where(texts.c.collected == sa.true(), idle, ~sample.SAMPLED).order_by(texts.c.id)
    ids = [id_ for id_ in turn.values(evictable.limit(count + len(spared))) if id_ not in spared][:count]
    delete(turn, ids)
    turn.increase(evicted=len(ids))


def _insert_texts(turn: Transaction, fresh: dict[bytes, Item], collected: bool) -> dict[bytes, int]:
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


def _insert_items(turn: Transaction, owned: Sequence[tuple[int, Item]]) -> None:
    rows = [{"queue_id": turn.queue_id, "id": i.id, "text_id": text_id, "metadata": i.metadata} for text_id, i in owned]
    turn.insert(items, rows)
