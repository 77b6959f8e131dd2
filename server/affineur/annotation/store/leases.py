"""Handing texts out: to one annotator at a time, and for a limited time."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import sqlalchemy as sa

from affineur.annotation.options import AUDIT_SHARE
from affineur.annotation.records import Lease, Renewal
from affineur.annotation.store import handouts, sample, scoring, shortlist
from affineur.annotation.store.queue import Condition, Transaction, not_on_lease, on_lease, with_metadata
from affineur.annotation.store.tables import answers, items, texts
from affineur.types import Candidate

RECENT_SECONDS = 900  # after its last lease has ended, a queue still counts as in use


def lease(transaction: Transaction, annotator: str, k: int, *, top_k: int, seconds: float) -> list[Lease]:
    """Hand out up to `k` texts. A tenth, on average, come from the audit sample, and more once nothing else is left."""
    rng = np.random.default_rng()
    until = transaction.now + seconds
    available = _available(transaction, annotator)

    def hold(text_ids: list[int], *, audit: bool) -> list[int]:
        handouts.hold(transaction, annotator, text_ids, until)
        transaction.update_texts(text_ids, audit=audit)
        return text_ids

    audit_count = int(k * AUDIT_SHARE + rng.random())  # rounded at random, so that small leases are audited too
    audited = hold(sample.take(transaction, audit_count, available), audit=True)
    active: list[int] = []
    for source in (shortlist.in_order, scoring.by_margin, scoring.failed):
        if missing := k - len(audited) - len(active):
            query = source(transaction).where(available, ~sample.SAMPLED)
            active += hold(transaction.values(query.limit(missing)), audit=False)
    missing = k - len(audited) - len(active)
    if missing and not transaction.any_text(scoring.unscored(transaction)):
        audited += hold(sample.take(transaction, missing, available), audit=True)

    order = list(active)
    for text_id in audited:
        order.insert(rng.integers(len(order) + 1), text_id)
    return _describe(transaction, order, _suggestions(transaction, active, top_k), until)


def renew(transaction: Transaction, annotator: str, ids: Sequence[str], *, top_k: int, seconds: float) -> Renewal:
    """Extend an annotator's leases. One that has ended starts again, unless its text has gone to somebody else."""
    found = transaction.texts_by_id(ids)
    still_held = on_lease(transaction) & (texts.c.holder == annotator)
    renewable = handouts.handed_to(annotator) & (still_held | _available(transaction, annotator))
    kept = transaction.existing([row.id for row in found.values()], renewable)
    handouts.hold(transaction, annotator, list(kept), transaction.now + seconds)
    renewed = [id_ for id_ in dict.fromkeys(ids) if id_ in found and found[id_].id in kept]
    active = {id_: found[id_].id for id_ in renewed if not found[id_].audit}
    suggestions = _suggestions(transaction, list(active.values()), top_k)
    return Renewal(
        renewed=renewed,
        lost=[id_ for id_ in dict.fromkeys(ids) if id_ not in renewed],
        lease_seconds=seconds,
        top={id_: suggestions[text_id] for id_, text_id in active.items()},
    )


def release(transaction: Transaction, annotator: str, ids: Sequence[str]) -> int:
    """End an annotator's leases early, and return how many there were."""
    found = transaction.texts_by_id(ids).values()
    handouts.mark(transaction, annotator, [row.id for row in found], awaited=False)
    held = {row.id for row in found if row.holder == annotator and row.held_until > transaction.now}
    transaction.update_texts(list(held), held_until=transaction.now)
    transaction.increase(unranked=len(held))
    return len(held)


def shortlist_has(transaction: Transaction, annotator: str, k: int) -> bool:
    """Tell whether the shortlist has `k` texts that this annotator could be handed."""
    query = shortlist.in_order(transaction).where(_available(transaction, annotator), ~sample.SAMPLED)
    return len(transaction.values(query.limit(k))) == k


def count(transaction: Transaction) -> int:
    """Count the texts that are on lease."""
    return transaction.count(texts, on_lease(transaction))


def in_use(transaction: Transaction) -> bool:
    """Tell whether anybody has held a text lately."""
    in_queue = texts.c.queue_id == transaction.queue_id
    return transaction.any_text(in_queue & (texts.c.held_until > transaction.now - RECENT_SECONDS))


def _available(transaction: Transaction, annotator: str) -> Condition:
    """Return the condition that a row of `texts` has no label and no holder, and this annotator has not skipped it."""
    skipped = sa.exists().where(
        answers.c.text_id == texts.c.id,
        answers.c.annotator == annotator,
        answers.c.kind == "skip",
        ~answers.c.withdrawn,
    )
    return texts.c.answer_id.is_(None) & not_on_lease(transaction) & ~skipped.correlate(texts)


def _describe(
    transaction: Transaction, text_ids: list[int], suggestions: dict[int, list[Candidate]], until: float
) -> list[Lease]:
    query = sa.select(texts, items.c.metadata).select_from(with_metadata(texts)).where(texts.c.id.in_(text_ids))
    return [
        Lease(
            id=row.item,
            text=row.text,
            text_pair=row.text_pair,
            metadata=row.metadata,
            top=suggestions.get(row.id),
            expires_at=datetime.fromtimestamp(until, UTC),
        )
        for row in sorted(transaction.rows(query), key=lambda row: text_ids.index(row.id))
    ]


def _suggestions(transaction: Transaction, text_ids: Sequence[int], top_k: int) -> dict[int, list[Candidate]]:
    """Return each text's likeliest labels according to the learner, or else the model. If neither can tell, none."""
    probabilities = scoring.probabilities(transaction, text_ids) | shortlist.probabilities(transaction, text_ids)
    suggestions = {}
    for text_id in text_ids:
        candidates = [Candidate(label, value) for label, value in probabilities.get(text_id, {}).items()]
        suggestions[text_id] = sorted(candidates, key=lambda candidate: -candidate.probability)[:top_k]
    return suggestions
