"""Moving texts from a file into a queue, and labels from a queue into a file."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path

from affineur.annotation.records import Item, Labelled, Origin, as_arrivals, name_problem, storage_problem
from affineur.annotation.store import intake, labels, models
from affineur.annotation.store.queue import Queue
from affineur.console import plural, progress_bar
from affineur.files import Row, open_rows, write_rows
from affineur.files.table import BrokenRecord
from affineur.types import Columns, characters

ROWS_PER_TRANSACTION = 500  # so that annotators do not wait for a whole file
CHARACTERS_PER_TRANSACTION = 2_000_000


@dataclass
class Refusal:
    """The rows that were refused for one reason."""

    first_place: str  # such as "line 3"
    rows: int = 0


@dataclass
class AddedFile:
    """What became of a file's rows."""

    added: int = 0  # new texts
    copies: int = 0  # new ids of a text that was there
    known: int = 0  # ids that were there
    blank: int = 0  # rows without a text
    refusals: dict[str, Refusal] = field(default_factory=dict)  # by reason

    def refuse(self, row: Row, reason: str) -> None:
        """Count a row that was not stored."""
        self.refusals.setdefault(reason, Refusal(row.place)).rows += 1


@dataclass
class ExportedFile:
    """How many labelled texts were written, and how many were left out because no label fits them."""

    written: int = 0
    left_out: int = 0


def add_file(queue: Queue, path: Path, columns: Columns) -> AddedFile:
    """Store a file's texts, a few hundred at a time. A row that cannot be stored is counted, and stops no other."""
    with queue.reading() as transaction:
        training_columns = models.file_columns(transaction)
        pool_is_full = f"the pool is at its --capacity of {plural(transaction.state.capacity, 'text')}"
    outcome = AddedFile()
    with progress_bar() as bar, open_rows(path, columns, remembered=training_columns) as source:
        storable = _storable(bar.track(source, source.total, description="Adding"), outcome)
        for rows, items in _chunks(storable):
            with queue.writing() as transaction:
                stored = intake.add(transaction, items)
            outcome.added += stored.added
            outcome.copies += stored.copies
            outcome.known += stored.known
            for position in stored.conflicts:
                outcome.refuse(rows[position], "the id has another text")
            for position in stored.overflow:
                outcome.refuse(rows[position], pool_is_full)
    return outcome


def export_file(queue: Queue, path: Path, origin: Origin | None, *, unmatched: bool) -> ExportedFile:
    """Write the labelled texts of an origin, or of both. `unmatched` writes those that no label fits instead."""
    outcome = ExportedFile()
    with write_rows(path, [each.name for each in fields(Labelled)]) as write:
        for row in itertools.chain.from_iterable(labels.labelled(queue, origin)):
            # In a multi-label task, an empty list is both unmatched and something to learn from.
            wanted = not row.label if unmatched else row.label is not None
            if wanted:
                write(vars(row) | {"labelled_at": row.labelled_at.isoformat()})
                outcome.written += 1
            elif not unmatched:
                outcome.left_out += 1
    return outcome


def _storable(rows: Iterable[Row], outcome: AddedFile) -> Iterator[Row]:
    """Yield the rows that a queue can hold, and count the others in `outcome`."""
    for row in rows:
        if isinstance(row.cells, BrokenRecord):
            outcome.refuse(row, row.cells.problem)
        elif not row.text:
            outcome.blank += 1
        elif problem := storage_problem(row.text):
            outcome.refuse(row, f"the text {problem}")
        elif row.id and (problem := name_problem(row.id)):
            outcome.refuse(row, f"an id {problem}")
        else:
            yield row


def _chunks(rows: Iterator[Row]) -> Iterator[tuple[list[Row], list[Item]]]:
    """Yield rows with their items. One `as_arrivals` serves the whole file, since it numbers repeated texts."""
    rows, same_rows = itertools.tee(rows)
    items = as_arrivals(Item(row.text or "", row.id or "") for row in same_rows)
    while chunk := list(_next_chunk(rows)):
        yield chunk, list(itertools.islice(items, len(chunk)))


def _next_chunk(rows: Iterator[Row]) -> Iterator[Row]:
    size = 0
    for row in itertools.islice(rows, ROWS_PER_TRANSACTION):
        yield row
        size += characters(row.text or "")
        if size >= CHARACTERS_PER_TRANSACTION:
            return
