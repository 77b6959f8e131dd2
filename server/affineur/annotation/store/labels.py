"""Reading the labels that texts have been given. `answering` stores them."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

import sqlalchemy as sa

from affineur.annotation.label_list import LabelList
from affineur.annotation.records import Labelled, Origin, PastAnswer, as_text
from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import Condition, DbRow, Queue, Transaction, with_metadata
from affineur.annotation.store.tables import answers, items, texts
from affineur.errors import NotFoundError
from affineur.types import Columns, Examples, Text

LABELLED = texts.join(answers, answers.c.id == texts.c.answer_id)
"""Labelled texts, each with the answer that is its label."""


@dataclass
class LabelCounts:
    """How many texts have a label, counted in several ways. Labels go by their present names."""

    by_origin: Counter[str] = field(default_factory=lambda: Counter(active=0, audit=0))
    by_annotator: Counter[str] = field(default_factory=Counter)
    by_label: Counter[str] = field(default_factory=Counter)
    none_of_these: int = 0


def has_label(transaction: Transaction) -> Condition:
    """Return the condition that a row of `texts` is in this queue, and has a label."""
    return (texts.c.queue_id == transaction.queue_id) & (texts.c.answer_id > 0)  # a range, which the index serves


def count(transaction: Transaction) -> LabelCounts:
    """Count the queue's labelled texts."""
    labels_as_text = sa.cast(answers.c.labels, sa.Text)  # PostgreSQL cannot group by JSON
    groups = (answers.c.origin, answers.c.annotator, labels_as_text)
    query = sa.select(*groups, sa.func.count()).select_from(LABELLED).where(has_label(transaction)).group_by(*groups)
    counts = LabelCounts()
    for origin, annotator, chosen, size in transaction.rows(query):
        counts.by_origin[origin] += size
        counts.by_annotator[annotator] += size
        names = transaction.labels.currents(json.loads(chosen))
        for name in names:
            counts.by_label[name] += size
        if not names:
            counts.none_of_these += size
    return counts


def history(transaction: Transaction, id_: str) -> list[PastAnswer]:
    """Return every answer about a text, from the oldest, under the label names that were given."""
    text = transaction.texts_by_id([id_]).get(id_)
    if text is None:
        raise NotFoundError(f"No text has the id {id_!r}. It may have been erased or evicted.")
    return [
        PastAnswer(
            annotator=row.annotator,
            kind=row.kind,
            labels=row.labels,
            origin=row.origin,
            at=datetime.fromtimestamp(row.at, UTC),
            withdrawn=row.withdrawn,
            current=row.id == text.answer_id,
        )
        for row in transaction.rows(answers.select().where(answers.c.text_id == text.id).order_by(answers.c.id))
    ]


def labelled(queue: Queue, origin: Origin | None = None) -> Iterator[list[Labelled]]:
    """Yield each labelled text once, a page at a time. No transaction stays open while the caller uses a page."""
    with queue.reading() as transaction:
        multi_label = transaction.state.multi_label
        text_ids = transaction.values(sa.select(texts.c.id).where(has_label(transaction)))
    columns = (texts.c.item, texts.c.text, texts.c.text_pair, items.c.metadata, answers)
    query = sa.select(*columns).select_from(with_metadata(LABELLED)).order_by(texts.c.id)
    for page in batches(sorted(text_ids)):
        with queue.reading() as transaction:
            rows = transaction.rows(query.where(texts.c.id.in_(page)))
            names = transaction.labels
        yield [_as_labelled(row, names, multi_label) for row in rows if origin in (None, row.origin)]


def examples(queue: Queue, origin: Origin, none_label: str | None = None) -> Examples:
    """Return the labels of one origin as a model learns them.

    A single-label text that no label fits is left out, unless there is a `none_label` to give it.
    """
    example_texts: list[Text] = []
    example_labels = []
    for page in labelled(queue, origin):
        for row in page:
            label = none_label if row.label is None else row.label
            if label is not None:
                example_texts.append(as_text(row.text, row.text_pair))
                example_labels.append((label,) if isinstance(label, str) else tuple(label))
    return Examples(example_texts, example_labels, Columns())


def _as_labelled(row: DbRow, names: LabelList, multi_label: bool) -> Labelled:
    labels = names.currents(row.labels)
    return Labelled(
        id=row.item,
        text=row.text,
        text_pair=row.text_pair,
        label=labels if multi_label else next(iter(labels), None),
        annotator=row.annotator,
        origin=row.origin,
        labelled_at=datetime.fromtimestamp(row.at, UTC),
        metadata=row.metadata,
    )
