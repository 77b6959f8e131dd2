"""The next texts to hand out, ranked ahead of time so that a lease costs the same whatever the size of the pool."""

import math
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from affineur.active.learner import MIN_LABELS
from affineur.active.strategies import WINDOW
from affineur.annotation.ranking import Evidence, Memory, rank
from affineur.annotation.store import audit, scoring
from affineur.annotation.store.labels import CURRENT, has_label
from affineur.annotation.store.queue import Queue, Row, Scorer, Transaction, on_lease
from affineur.annotation.store.sample import SAMPLED
from affineur.annotation.store.tables import answers, shortlist, texts

LENGTH = 500
MAX_LABELLED = 10_000  # the latest ones, which the head learns from
MAX_LEASED = 1000
MAX_AUDITED = 2000  # the latest draws, which the head is tested on
REFIT_LABELS = 10
NEWS_SHARE = 0.01  # of the pool
MAX_AGE = 60  # seconds that fewer labels or new texts than these may wait


def free(turn: Transaction) -> int:
    """Count the texts of the shortlist that nobody holds."""
    unheld = sa.func.coalesce(texts.c.held_until, 0) <= turn.now
    return turn.count(shortlist.join(texts), shortlist.c.queue_id == turn.queue_id, unheld)


def labels_needed(turn: Transaction) -> int:
    """Count the labels that are missing before the head makes suggestions. It learns from active ones only."""
    labelled = sa.select(answers.c.id).select_from(CURRENT).where(has_label(turn))
    if missing := MIN_LABELS - len(turn.values(labelled.limit(MIN_LABELS))):
        return missing
    return 1 - len(turn.values(labelled.where(answers.c.origin == "active").limit(1)))


def suggestions_are_due(turn: Transaction) -> bool:
    """Tell whether annotators get no suggestion, although a new shortlist would have some."""
    state, headless = turn.state, turn.scorer is not None and not turn.scorer.labels
    return bool(headless and not state.suggesting and (state.unlearnt or state.unranked) and not labels_needed(turn))


def is_stale(turn: Transaction) -> bool:
    """Tell whether enough texts have been labelled, scored or handed out since the shortlist was built."""
    state = turn.state
    if state.unlearnt >= REFIT_LABELS or state.unranked >= max(1, NEWS_SHARE * state.pending):
        return True
    if (state.unlearnt or state.unranked) and turn.now - state.ranked_at > MAX_AGE:
        return True
    return suggestions_are_due(turn) or bool(free(turn) < state.shortlisted / 2)


def clear(turn: Transaction) -> None:
    """Drop a shortlist that was made with another model, or for other labels."""
    turn.connection.execute(shortlist.delete().where(shortlist.c.queue_id == turn.queue_id))
    turn.set(unranked=1, ranked_at=0, shortlisted=0, suggesting=False, learner_judged=0, learner_right=0)


def rebuild(queue: Queue, rng: np.random.Generator, memory: Memory | None = None) -> Memory | None:
    """Replace the shortlist. The head is refitted between two transactions, so leases go on meanwhile."""
    with queue.reading() as turn:
        if turn.scorer is None:
            return None
        before = turn.state
        drawn = [row for row in audit.fair(audit.answered(turn), math.inf)[-MAX_AUDITED:] if row.logits is not None]
        evidence = _evidence(turn, turn.scorer, [row.text_id for row in drawn], rng)
    ranking, memory = rank(evidence, LENGTH, memory, int(rng.integers(2**32)))
    ids = [evidence.pool[at].text_id for at in ranking.rows]
    chances: list[bytes | None] = [None] * len(ids)
    if ranking.chances is not None:
        ids += [row.text_id for row in evidence.leased]  # a renewal brings their suggestions
        chances = [row.tobytes() for row in ranking.chances.astype("<f4")]
    guessed = zip(ranking.audit_guesses or (), drawn, strict=False)
    right = [[guess] == evidence.labels.currents(row.labels) for guess, row in guessed]
    with queue.writing() as turn:
        after = turn.state
        if (after.model_id, turn.labels) != (before.model_id, evidence.labels):
            return None
        unlabelled = turn.surviving(ids, texts.c.answer_id.is_(None))
        rows = [
            {"queue_id": queue.id, "position": position, "text_id": text_id, "chances": chances[position]}
            for position, text_id in enumerate(ids)
            if text_id in unlabelled
        ]
        clear(turn)
        turn.insert(shortlist, rows)
        turn.set(
            unranked=max(0, after.unranked - before.unranked),
            unlearnt=max(0, after.unlearnt - before.unlearnt),
            ranked_at=turn.now,
            shortlisted=len(unlabelled.intersection(ids[: len(ranking.rows)])),
            suggesting=ranking.chances is not None,
            learner_judged=len(right),
            learner_right=sum(right),
        )
    return memory


def _evidence(turn: Transaction, scorer: Scorer, audited: Sequence[int], rng: np.random.Generator) -> Evidence:
    """Read what the head may know. Audit labels are no part of it, so that they stay a fair test."""
    held = turn.rows(sa.select(texts.c.id, texts.c.shape).where(on_lease(turn), ~texts.c.audit).limit(MAX_LEASED))
    active = sa.select(texts.c.id, answers.c.labels).select_from(CURRENT).where(answers.c.origin == "active")
    latest = turn.rows(active.where(has_label(turn)).order_by(texts.c.answer_id.desc()).limit(MAX_LABELLED))
    said = {row.id: turn.labels.currents(row.labels) for row in latest}
    firsts = {row.shape: row.id for row in reversed(_window(turn, rng))}  # one text of each template
    for row in held:
        firsts.pop(row.shape, None)
    pool, leased, labelled = (
        list(scoring.load(turn, ids).values()) for ids in (sorted(firsts.values()), [r.id for r in held], [*said])
    )
    tested = scoring.load(turn, audited)
    return Evidence(
        scorer=scorer,
        labels=turn.labels,
        pool=pool,
        leased=leased,
        labelled=labelled,
        answers=[said[row.text_id] for row in labelled],
        audit=[tested[text_id] for text_id in audited],
        suggest=not labels_needed(turn),
    )


def _window(turn: Transaction, rng: np.random.Generator) -> Sequence[Row]:
    """Return the unlabelled texts that the head ranks: all those of a small pool.

    Of a large one, half are the most ambiguous to the model. The others change every time, for the head doubts texts
    that the model is sure of. Digests are uniform, so their index gives a random run without a scan.
    """
    ambiguous = scoring.by_margin(turn, texts.c.answer_id.is_(None), ~SAMPLED)
    if turn.state.pending <= WINDOW:
        return turn.rows(ambiguous)
    query = sa.select(texts.c.id, texts.c.shape, texts.c.answer_id).where(texts.c.queue_id == turn.queue_id, ~SAMPLED)
    start, drawn = rng.bytes(16), list[Row]()
    for side in (texts.c.digest >= start, texts.c.digest < start):
        drawn += turn.rows(query.where(side).order_by(texts.c.digest).limit(WINDOW // 2 - len(drawn)))
    return [*turn.rows(ambiguous.limit(WINDOW // 2)), *(row for row in drawn if row.answer_id is None)]
