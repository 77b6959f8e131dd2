"""Handing texts out: to one annotator at a time, and for a limited time."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import sqlalchemy as sa

from affineur.annotation.options import AUDIT_SHARE
from affineur.annotation.records import Lease, Renewal
from affineur.annotation.store import handouts, sample, scoring
from affineur.annotation.store.queue import Transaction, on_lease, with_metadata
from affineur.annotation.store.tables import answers, items, shortlist, texts
from affineur.types import Candidate

RECENT_SECONDS = 900  # after its last lease has ended, a queue still counts as in use


def lease(
    turn: Transaction, annotator: str, k: int, top_k: int, seconds: float, rng: np.random.Generator
) -> list[Lease]:
    """Hand out up to `k` texts. A tenth, on average, come from the audit sample, and more once nothing else is left."""
    until, available = turn.now + seconds, _available(turn, annotator)

    def hold(ids: list[int], audit: bool) -> list[int]:
        handouts.hold(turn, annotator, ids, until)
        turn.update_texts(ids, audit=audit)
        return ids

    audited = hold(sample.take(turn, int(k * AUDIT_SHARE + rng.random()), available), audit=True)
    chosen = hold(_from_shortlist(turn, k - len(audited), available & ~sample.SAMPLED), audit=False)
    if missing := k - len(audited) - len(chosen):
        chosen += hold(turn.values(scoring.by_margin(turn, available, ~sample.SAMPLED).limit(missing)), audit=False)
    if missing := k - len(audited) - len(chosen):
        chosen += hold(turn.values(scoring.failed(turn).where(available, ~sample.SAMPLED).limit(missing)), audit=False)
    missing = k - len(audited) - len(chosen)
    if missing and not turn.values(sa.select(texts.c.id).where(scoring.unscored(turn)).limit(1)):
        audited += hold(sample.take(turn, missing, available), audit=True)
    tops = _suggestions(turn, chosen, top_k)
    for text_id in audited:
        chosen.insert(rng.integers(len(chosen) + 1), text_id)
    query = sa.select(texts, items.c.metadata).select_from(with_metadata(texts)).where(texts.c.id.in_(chosen))
    rows = sorted(turn.rows(query), key=lambda row: chosen.index(row.id))
    expiry = datetime.fromtimestamp(until, UTC)
    return [Lease(row.item, row.text, row.text_pair, row.metadata, tops.get(row.id), expiry) for row in rows]


def renew(turn: Transaction, annotator: str, ids: Sequence[str], top_k: int, seconds: float) -> Renewal:
    """Extend an annotator's leases. One that has ended starts again, unless its text has gone to somebody else."""
    found = turn.texts_by_id(ids)
    still_held = on_lease(turn) & (texts.c.holder == annotator)
    renewable = handouts.handed(annotator) & (still_held | _available(turn, annotator))
    kept = turn.surviving([row.id for row in found.values()], renewable)
    handouts.hold(turn, annotator, list(kept), turn.now + seconds)
    renewed = {id_: found[id_] for id_ in ids if id_ in found and found[id_].id in kept}
    tops = _suggestions(turn, [row.id for row in renewed.values() if not row.audit], top_k)
    return Renewal(
        renewed=list(renewed),
        lost=[id_ for id_ in dict.fromkeys(ids) if id_ not in renewed],
        lease_seconds=seconds,
        top={id_: tops[row.id] for id_, row in renewed.items() if not row.audit},
    )


def release(turn: Transaction, annotator: str, ids: Sequence[str]) -> int:
    """End an annotator's leases early, and return how many there were."""
    found = turn.texts_by_id(ids).values()
    handouts.mark(turn, annotator, [row.id for row in found], awaited=False)
    mine = {row.id for row in found if row.holder == annotator and row.held_until > turn.now}
    turn.update_texts(list(mine), held_until=turn.now)
    turn.increase(unranked=len(mine))
    return len(mine)


def count(turn: Transaction) -> int:
    return turn.count(texts, on_lease(turn))


def in_use(turn: Transaction) -> bool:
    recent = (texts.c.queue_id == turn.queue_id) & (texts.c.held_until > turn.now - RECENT_SECONDS)
    return bool(turn.values(sa.select(texts.c.id).where(recent).limit(1)))


def _available(turn: Transaction, annotator: str) -> sa.ColumnElement[bool]:
    skips = sa.exists().where(
        answers.c.text_id == texts.c.id,
        answers.c.annotator == annotator,
        answers.c.kind == "skip",
        ~answers.c.withdrawn,
    )
    free = sa.func.coalesce(texts.c.held_until, 0) <= turn.now
    return texts.c.answer_id.is_(None) & free & ~skips.correlate(texts)


def _from_shortlist(turn: Transaction, k: int, available: sa.ColumnElement[bool]) -> list[int]:
    query = sa.select(shortlist.c.text_id).join(texts).where(shortlist.c.queue_id == turn.queue_id, available)
    return turn.values(query.order_by(shortlist.c.position).limit(k))


def _suggestions(turn: Transaction, ids: Sequence[int], top_k: int) -> dict[int, list[Candidate]]:
    """Return the likeliest labels according to the head, or else to the model, if either can tell."""
    scorer, stored = turn.scorer, scoring.load(turn, ids)
    chances: dict[int, dict[str, float]] = {text_id: {} for text_id in ids}
    if scorer and scorer.labels and stored:
        probabilities, _ = scorer.calibrate(scorer.logits([row.logits for row in stored.values()]))
        chances |= dict(zip(stored, map(scorer.by_label, probabilities), strict=True))
    for row in turn.rows(shortlist.select().where(shortlist.c.text_id.in_(ids))):
        if row.chances:
            chances[row.text_id] = dict(zip(turn.state.labels, np.frombuffer(row.chances, "<f4").tolist(), strict=True))
    return {
        text_id: [Candidate(*best) for best in sorted(each.items(), key=lambda pair: -pair[1])[:top_k]]
        for text_id, each in chances.items()
    }
