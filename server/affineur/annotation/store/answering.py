"""Storing annotators' answers. None is overwritten: a text's label is the latest one that has not been withdrawn.

An answer is late if somebody else labelled the text while its annotator had it in hand. A late answer counts only once
the others have been withdrawn.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from affineur.annotation.records import Answer, Receipt
from affineur.annotation.store import handouts
from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Condition, DbRow, Transaction, on_lease
from affineur.annotation.store.tables import answers, shortlist, texts
from affineur.console import listing
from affineur.errors import InputError, NotFoundError


def record(transaction: Transaction, annotator: str, given: Mapping[int, Answer], lease_seconds: float) -> Receipt:
    """Store answers, whether or not their leases still run. One that is not valid raises, before any is stored.

    Args:
        transaction: It must write.
        annotator: Who gave the answers.
        given: The answers by their positions in the request, which error messages cite.
        lease_seconds: For how long an undo leases its text again.
    """
    found = transaction.texts_by_id([answer.id for answer in given.values()])
    by_text = defaultdict[int, list[Answer]](list)
    for position, each in given.items():
        _check(transaction, f"labels[{position}]", each, exists=each.id in found)
        by_text[found[each.id].id].append(each)
    receipt = Receipt()
    for about_one_text in by_text.values():
        undo, answer = _net_effect(about_one_text)
        id_ = about_one_text[-1].id
        text = found[id_]
        if answer is None:
            if _undo(transaction, annotator, text, lease_seconds):
                receipt.recorded += 1
            if not transaction.existing([text.id], on_lease(transaction), texts.c.holder == annotator):
                receipt.lost.append(id_)
            continue
        last = _last_answer(transaction, annotator, text.id)
        if last is not None and _repeats(answer, last):
            superseded = last.late and last.id != text.answer_id
        else:
            if undo:
                _undo(transaction, annotator, text, lease_seconds)
            superseded = _store(transaction, annotator, answer, text.id)
            receipt.recorded += 1
        if superseded:
            receipt.superseded.append(answer.id)
    return receipt


def withdraw_sources(transaction: Transaction, sources: Sequence[str]) -> int:
    """Withdraw the answers that mirror annotations deleted in another tool. Return how many texts had one."""
    in_queue = sa.exists().where(texts.c.id == answers.c.text_id, texts.c.queue_id == transaction.queue_id)
    return sum(_withdraw(transaction, answers.c.source.in_(batch) & in_queue) for batch in batches(sources))


def _check(transaction: Transaction, place: str, answer: Answer, *, exists: bool) -> None:
    if not exists:
        raise NotFoundError(f"{place}: no text has the id {answer.id!r}. It may have been erased. Nothing was saved.")
    names = transaction.labels
    if unknown := names.unknown(answer.labels):
        raise InputError(
            f"{place}: the queue has no label {listing(unknown, 5)}. Choose among {listing(names.labels)}, "
            'or send "none": true. Nothing was saved.'
        )
    if len(set(answer.labels)) > 1 and not transaction.state.multi_label:
        raise InputError(f"{place}: this task takes one label for each text. Nothing was saved.")


def _net_effect(about_one_text: Sequence[Answer]) -> tuple[bool, Answer | None]:
    """Reduce answers to whether there is an undo, and the one answer after it. So a replay changes nothing."""
    undo = False
    last = None
    for answer in about_one_text:
        if answer.kind == "undo":
            undo = True
            last = None
        elif answer.kind != "skip" or last is None:  # a skip takes no label away
            last = answer
    return undo, last


def _last_answer(transaction: Transaction, annotator: str, text_id: int) -> DbRow | None:
    query = answers.select().where(_given_by(annotator, text_id), ~answers.c.withdrawn)
    return transaction.execute(query.order_by(answers.c.id.desc()).limit(1)).first()


def _repeats(answer: Answer, last: DbRow) -> bool:
    same = last.kind == answer.kind and last.labels == sorted(set(answer.labels)) and last.source == answer.source
    return same and not (answer.replace and last.late)


def _store(transaction: Transaction, annotator: str, answer: Answer, text_id: int) -> bool:
    """Store a label or a skip, and return whether it is late."""
    query = sa.select(
        texts.c.audit,
        texts.c.holder,
        answers.c.annotator.label("labelled_by"),
        handouts.awaited_from(annotator).label("awaited"),
    ).select_from(texts.outerjoin(answers, answers.c.id == texts.c.answer_id))
    [text] = transaction.rows(query.where(texts.c.id == text_id))
    overtaken = text.awaited and text.labelled_by not in (None, annotator)
    late = bool(overtaken and answer.kind != "skip" and not answer.replace)
    insert = answers.insert().values(
        text_id=text_id,
        annotator=annotator,
        kind=answer.kind,
        labels=sorted(set(answer.labels)),
        origin="audit" if text.audit else "active",
        source=answer.source,
        at=transaction.now,
        late=late,
    )
    answer_id = transaction.value(insert.returning(answers.c.id))
    if text.awaited:
        handouts.mark(transaction, annotator, [text_id], awaited=False)
    if answer.kind == "skip":
        if text.holder == annotator:
            transaction.update_texts([text_id], held_until=transaction.now)
    elif not late:
        transaction.update_texts([text_id], answer_id=answer_id, held_until=transaction.now)
        transaction.execute(shortlist.delete().where(shortlist.c.text_id == text_id))
        was_pending = text.labelled_by is None
        transaction.increase(pending=-1 if was_pending else 0, unlearnt=1)
    return late


def _undo(transaction: Transaction, annotator: str, text: DbRow, lease_seconds: float) -> bool:
    """Withdraw an annotator's answers, and return whether there were any.

    The text is leased to them again, unless somebody else holds it or has labelled it.
    """
    if not _withdraw(transaction, _given_by(annotator, text.id)):
        return False
    free = text.holder == annotator or (text.held_until or 0) <= transaction.now
    if free and transaction.existing([text.id], texts.c.answer_id.is_(None)):
        handouts.hold(transaction, annotator, [text.id], transaction.now + lease_seconds)
    else:
        handouts.mark(transaction, annotator, [text.id], awaited=True)
    return True


def _withdraw(transaction: Transaction, which: Condition) -> int:
    """Withdraw answers, and return how many texts had one. Each falls back on another label, or returns to the pool."""
    change = answers.update().where(which, ~answers.c.withdrawn).values(withdrawn=True)
    text_ids = set(transaction.values(change.returning(answers.c.text_id)))
    for text_id in text_ids:
        _fall_back(transaction, text_id)
    return len(text_ids)


def _fall_back(transaction: Transaction, text_id: int) -> None:
    """Give a text its latest label that is neither withdrawn nor late, or else its earliest late one."""
    standing = (answers.c.text_id == text_id) & (answers.c.kind != "skip") & ~answers.c.withdrawn
    late_ones_last = sa.case((answers.c.late, answers.c.id), else_=0)
    ranked = sa.select(answers.c.id).where(standing).order_by(late_ones_last, answers.c.id.desc())
    after = transaction.value(ranked.limit(1))
    before = transaction.value(sa.select(texts.c.answer_id).where(texts.c.id == text_id))
    if after != before:
        transaction.update_texts([text_id], answer_id=after)
        transaction.increase(pending=1 if after is None else 0, unlearnt=1)


def _given_by(annotator: str, text_id: int) -> Condition:
    return (answers.c.text_id == text_id) & (answers.c.annotator == annotator)
