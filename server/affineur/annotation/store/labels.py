"""Annotators' answers. None is overwritten: a text's label is the latest one that has not been withdrawn.

A late answer, to a text that somebody else labelled while it was in hand, waits for the others to be withdrawn.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from affineur.annotation.label_list import LabelList
from affineur.annotation.records import Answer, Labelled, Origin, PastAnswer, Receipt
from affineur.annotation.store import handouts
from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Queue, Row, Transaction, on_lease, with_metadata
from affineur.annotation.store.tables import answers, items, shortlist, texts
from affineur.errors import InputError, NotFoundError
from affineur.files.names import listing
from affineur.types import Columns, Examples

CURRENT = texts.join(answers, answers.c.id == texts.c.answer_id)
"""Labelled texts, each with the answer that is its label."""


def record(turn: Transaction, annotator: str, given: Mapping[int, Answer], lease_seconds: float) -> Receipt:
    """Store answers, whether or not their leases still run. Their keys are their places in the request."""
    found = turn.texts_by_id([answer.id for answer in given.values()])
    by_text = defaultdict[int, list[Answer]](list)
    for at, each in given.items():
        _check(turn, f"labels[{at}]", each, each.id in found)
        by_text[found[each.id].id].append(each)
    receipt = Receipt()
    for said in by_text.values():
        undo, answer = _net_effect(said)
        text = found[said[-1].id]
        if answer is None:
            receipt.recorded += _undo(turn, annotator, text, lease_seconds)
            if not turn.surviving([text.id], on_lease(turn), texts.c.holder == annotator):
                receipt.lost.append(said[-1].id)
            continue
        last = _last_answer(turn, annotator, text.id)
        if last is not None and _repeats(answer, last):
            superseded = last.late and last.id != text.answer_id
        else:
            if undo:
                _undo(turn, annotator, text, lease_seconds)
            superseded = _answer(turn, annotator, answer, text.id)
            receipt.recorded += 1
        if superseded:
            receipt.superseded.append(answer.id)
    return receipt


def withdraw_sources(turn: Transaction, sources: Sequence[str]) -> int:
    """Withdraw the answers that mirror annotations deleted in another tool."""
    ours = sa.exists().where(texts.c.id == answers.c.text_id, texts.c.queue_id == turn.queue_id)
    return sum(_withdraw(turn, answers.c.source.in_(batch) & ours) for batch in batches(sources))


def history(turn: Transaction, id_: str) -> list[PastAnswer]:
    text = turn.texts_by_id([id_]).get(id_)
    if text is None:
        raise NotFoundError(f"No text has the id {id_!r}. It may have been erased or evicted.")
    return [
        PastAnswer(row.annotator, row.kind, row.labels, row.origin, _time(row), row.withdrawn, row.id == text.answer_id)
        for row in turn.rows(answers.select().where(answers.c.text_id == text.id).order_by(answers.c.id))
    ]


def labelled(queue: Queue, origin: Origin | None = None) -> Iterator[list[Labelled]]:
    """Yield each labelled text once, a page at a time. No transaction stays open while the caller writes."""
    with queue.reading() as turn:
        multi_label, ids = turn.state.multi_label, turn.values(sa.select(texts.c.id).where(has_label(turn)))
    columns = (texts.c.item, texts.c.text, texts.c.text_pair, items.c.metadata, answers)
    query = sa.select(*columns).select_from(with_metadata(CURRENT)).order_by(texts.c.id)
    for page in batches(sorted(ids)):
        with queue.reading() as turn:
            rows, names = turn.rows(query.where(texts.c.id.in_(page))), turn.labels
        yield [_labelled(row, names, multi_label) for row in rows if origin in (None, row.origin)]


def examples(queue: Queue, origin: Origin) -> Examples:
    """Return the labels of one origin as a model learns them, so without single-label texts that no label fits."""
    rows = [row for page in labelled(queue, origin) for row in page]
    return Examples(
        [row.text if row.text_pair is None else (row.text, row.text_pair) for row in rows if row.label is not None],
        [(row.label,) if isinstance(row.label, str) else tuple(row.label) for row in rows if row.label is not None],
        Columns(),
    )


def has_label(turn: Transaction) -> sa.ColumnElement[bool]:
    return (texts.c.queue_id == turn.queue_id) & (texts.c.answer_id > 0)  # a range, which the index serves


def _check(turn: Transaction, place: str, answer: Answer, exists: bool) -> None:
    if not exists:
        raise NotFoundError(f"{place}: no text has the id {answer.id!r}. It may have been erased. Nothing was saved.")
    if unknown := [label for label in answer.labels if turn.labels.current(label) not in turn.state.labels]:
        raise InputError(
            f"{place}: the queue has no label {listing(unknown, 5)}. Choose among {listing(turn.state.labels)}, "
            'or send "none": true. Nothing was saved.'
        )
    if len(set(answer.labels)) > 1 and not turn.state.multi_label:
        raise InputError(f"{place}: this task takes one label for each text. Nothing was saved.")


def _net_effect(said: Sequence[Answer]) -> tuple[bool, Answer | None]:
    """Reduce a request's answers about one text to an undo and one answer, so that replaying it changes nothing."""
    undo, last = False, None
    for answer in said:
        if answer.kind == "undo":
            undo, last = True, None
        elif answer.kind != "skip" or last is None:  # a skip takes no label away
            last = answer
    return undo, last


def _last_answer(turn: Transaction, annotator: str, text_id: int) -> Row | None:
    query = answers.select().where(_by(annotator, text_id), ~answers.c.withdrawn)
    return turn.connection.execute(query.order_by(answers.c.id.desc()).limit(1)).first()


def _repeats(answer: Answer, last: Row) -> bool:
    same = (last.kind, last.labels, last.source) == (answer.kind, sorted(set(answer.labels)), answer.source)
    return same and not (answer.replace and last.late)


def _answer(turn: Transaction, annotator: str, answer: Answer, text_id: int) -> bool:
    """Store a label or a skip, and return whether it is late."""
    columns = (texts.c.audit, texts.c.holder, answers.c.annotator.label("labeller"), handouts.awaited(annotator))
    source = texts.outerjoin(answers, answers.c.id == texts.c.answer_id)
    [text] = turn.rows(sa.select(*columns).select_from(source).where(texts.c.id == text_id))
    overtaken = text.awaited and text.labeller not in (None, annotator)
    late = bool(overtaken and answer.kind != "skip" and not answer.replace)
    insert = answers.insert().values(
        text_id=text_id,
        annotator=annotator,
        kind=answer.kind,
        labels=sorted(set(answer.labels)),
        origin="audit" if text.audit else "active",
        source=answer.source,
        at=turn.now,
        late=late,
    )
    [answer_id] = turn.values(insert.returning(answers.c.id))
    if text.awaited:
        handouts.mark(turn, annotator, [text_id], awaited=False)
    if answer.kind == "skip":
        if text.holder == annotator:
            turn.update_texts([text_id], held_until=turn.now)
    elif not late:
        turn.update_texts([text_id], answer_id=answer_id, held_until=turn.now)
        turn.connection.execute(shortlist.delete().where(shortlist.c.text_id == text_id))
        turn.increase(pending=-(text.labeller is None), unlearnt=1)
    return late


def _undo(turn: Transaction, annotator: str, text: Row, lease_seconds: float) -> bool:
    """Withdraw an annotator's answers, and lease the text to them again unless it has gone to somebody else."""
    if not _withdraw(turn, _by(annotator, text.id)):
        return False
    free = text.holder == annotator or (text.held_until or 0) <= turn.now
    if free and turn.surviving([text.id], texts.c.answer_id.is_(None)):
        handouts.hold(turn, annotator, [text.id], turn.now + lease_seconds)
    else:
        handouts.mark(turn, annotator, [text.id], awaited=True)
    return True


def _withdraw(turn: Transaction, which: sa.ColumnElement[bool]) -> int:
    """Withdraw answers. Each of their texts falls back on another label, or returns to the pool."""
    change = answers.update().where(which, ~answers.c.withdrawn).values(withdrawn=True)
    ids = set(turn.values(change.returning(answers.c.text_id)))
    for text_id in ids:
        _fall_back(turn, text_id)
    return len(ids)


def _fall_back(turn: Transaction, text_id: int) -> None:
    """Give a text the latest label that stands, or else the earliest late one."""
    standing = (answers.c.text_id == text_id) & (answers.c.kind != "skip") & ~answers.c.withdrawn
    earliest_late = sa.case((answers.c.late, answers.c.id), else_=0)
    ranked = sa.select(answers.c.id).where(standing).order_by(earliest_late, answers.c.id.desc())
    after = turn.connection.scalar(ranked.limit(1))
    before = turn.connection.scalar(sa.select(texts.c.answer_id).where(texts.c.id == text_id))
    if after != before:
        turn.update_texts([text_id], answer_id=after)
        turn.increase(pending=int(after is None), unlearnt=1)


def _by(annotator: str, text_id: int) -> sa.ColumnElement[bool]:
    return (answers.c.text_id == text_id) & (answers.c.annotator == annotator)


def _labelled(row: Row, names: LabelList, multi_label: bool) -> Labelled:
    labels = names.currents(row.labels)
    label = labels if multi_label else next(iter(labels), None)
    return Labelled(row.item, row.text, row.text_pair, label, row.annotator, row.origin, _time(row), row.metadata)


def _time(answer: Row) -> datetime:
    return datetime.fromtimestamp(answer.at, UTC)
