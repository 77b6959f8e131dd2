"""Annotators' answers. None is overwritten: a text's label is the latest one that has not been withdrawn."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from affineur.annotation.database import batches
from affineur.annotation.label_list import LabelList
from affineur.annotation.queue import Queue, Row, Turn, with_metadata
from affineur.annotation.records import Answer, Labelled, Origin, PastAnswer
from affineur.annotation.tables import answers, items, shortlist, texts
from affineur.errors import InputError, NotFoundError
from affineur.files.names import listing
from affineur.texts import Columns, Examples

CURRENT = texts.join(answers, answers.c.id == texts.c.answer_id)
"""Labelled texts, each with the answer that is its label."""


def record(turn: Turn, annotator: str, given: Sequence[Answer], lease_seconds: float) -> int:
    """Store answers, whether or not their leases still run. Return how many said something new."""
    found = turn.texts_by_id([answer.id for answer in given])
    for at, answer in enumerate(given):
        _check(turn, f"labels[{at}]", answer, answer.id in found)
    latest = {found[answer.id].id: answer for answer in given}  # so that replaying a request changes nothing
    return sum(_apply(turn, annotator, answer, found[answer.id], lease_seconds) for answer in latest.values())


def withdraw_sources(turn: Turn, sources: Sequence[str]) -> int:
    """Withdraw the answers that mirror annotations deleted in another tool."""
    ours = sa.exists().where(texts.c.id == answers.c.text_id, texts.c.queue_id == turn.queue_id)
    return sum(_withdraw(turn, answers.c.source.in_(batch) & ours) for batch in batches(sources))


def history(turn: Turn, id_: str) -> list[PastAnswer]:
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


def has_label(turn: Turn) -> sa.ColumnElement[bool]:
    return (texts.c.queue_id == turn.queue_id) & (texts.c.answer_id > 0)  # a range, which the index serves


def _check(turn: Turn, place: str, answer: Answer, exists: bool) -> None:
    if not exists:
        raise NotFoundError(f"{place}: no text has the id {answer.id!r}. It may have been erased. Nothing was saved.")
    if unknown := [label for label in answer.labels if turn.labels.current(label) not in turn.state.labels]:
        raise InputError(
            f"{place}: the queue has no label {listing(unknown, 5)}. Choose among {listing(turn.state.labels)}, "
            'or send "none": true. Nothing was saved.'
        )
    if len(set(answer.labels)) > 1 and not turn.state.multi_label:
        raise InputError(f"{place}: this task takes one label for each text. Nothing was saved.")


def _apply(turn: Turn, annotator: str, answer: Answer, text: Row, lease_seconds: float) -> bool:
    mine = (answers.c.text_id == text.id) & (answers.c.annotator == annotator)
    free = text.holder == annotator or (text.held_until or 0) <= turn.now
    if answer.kind == "undo":
        undone = _withdraw(turn, mine)
        if undone and free and turn.surviving([text.id], texts.c.answer_id.is_(None)):
            turn.update_texts([text.id], holder=annotator, held_until=turn.now + lease_seconds)
        return bool(undone)
    said = {"kind": answer.kind, "labels": sorted(set(answer.labels)), "source": answer.source}
    earlier = sa.select(*answers.c[tuple(said)]).where(mine, ~answers.c.withdrawn)
    if [row._asdict() for row in turn.rows(earlier.order_by(answers.c.id.desc()).limit(1))] == [said]:
        return False
    origin = "audit" if text.audit else "active"
    insert = answers.insert().values(text_id=text.id, annotator=annotator, origin=origin, at=turn.now, **said)
    [answer_id] = turn.values(insert.returning(answers.c.id))
    if answer.kind != "skip":
        turn.update_texts([text.id], answer_id=answer_id, held_until=turn.now)
        turn.connection.execute(shortlist.delete().where(shortlist.c.text_id == text.id))
        turn.increase(pending=-(text.answer_id is None), unlearnt=1)
    elif free:
        turn.update_texts([text.id], held_until=turn.now)
    return True


def _withdraw(turn: Turn, which: sa.ColumnElement[bool]) -> int:
    """Withdraw answers. Each of their texts falls back on its previous label, or returns to the pool."""
    change = answers.update().where(which, ~answers.c.withdrawn).values(withdrawn=True)
    ids = set(turn.values(change.returning(answers.c.text_id)))
    for text_id in ids:
        standing = (answers.c.text_id == text_id) & (answers.c.kind != "skip") & ~answers.c.withdrawn
        [before] = turn.values(sa.select(texts.c.answer_id).where(texts.c.id == text_id))
        [after] = turn.values(sa.select(sa.func.max(answers.c.id)).where(standing))
        turn.update_texts([text_id], answer_id=after)
        returned = before is not None and after is None
        turn.increase(pending=int(returned), unlearnt=int(before != after))
    return len(ids)


def _labelled(row: Row, names: LabelList, multi_label: bool) -> Labelled:
    labels = names.currents(row.labels)
    label = labels if multi_label else next(iter(labels), None)
    return Labelled(row.item, row.text, row.text_pair, label, row.annotator, row.origin, _time(row), row.metadata)


def _time(answer: Row) -> datetime:
    return datetime.fromtimestamp(answer.at, UTC)
