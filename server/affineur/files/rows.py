"""A file as a stream of rows, each with the text that a model should read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from affineur.console import note
from affineur.errors import InputError
from affineur.files.columns import UNSPECIFIED, ColumnFinder
from affineur.files.formats.detection import read_table
from affineur.files.names import USUAL, fold
from affineur.files.rich_text import is_document, plain_text
from affineur.files.source import open_source
from affineur.files.table import Cells, as_text, cell_at
from affineur.text.validation import text_problem
from affineur.types import Columns, Text

JOINER = "\n"


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a file. It has either a `text`, or the `problem` that leaves it without one."""

    index: int  # from 0, among the rows
    place: str  # for messages, such as "line 12"
    cells: Cells  # all of the row's own columns
    text: Text | None
    problem: str | None
    id: str | None  # from an obvious id column


class Rows:
    """The rows of an open file, to iterate over once.

    `source` names the file in messages, `names` lists its columns, and `columns` says which are read as the text.
    `total` counts the rows for a progress bar: in a workbook it is an estimate, or None. `layout` is for `write_rows`.
    """

    def __init__(self, finder: ColumnFinder) -> None:
        table = finder.table
        self.finder, self.source = finder, finder.source
        self.names, self.total, self.layout = table.names, table.total, table.layout
        self.columns = Columns(finder.text(), finder.pair()) if table.names else UNSPECIFIED
        self.id_column = finder.id()
        if table.first_row:
            note(f"{self.source} has no known header, so its first row is read as data.")

    def __iter__(self) -> Iterator[Row]:
        table, group = self.finder.table, self.finder.group
        first = [key for name in self.columns.text for key in group(name)]
        second = group(self.columns.pair) if self.columns.pair else []
        for index, (number, cells) in enumerate(table.records):
            text, problem = _text(cells, first, second)
            identifier = as_text(cells.get(self.id_column)).strip() if self.id_column else ""
            yield Row(index, f"{table.unit} {number}", cells, text, problem, identifier or None)


def _text(cells: Cells, first: list[str], second: list[str]) -> tuple[Text | None, str | None]:
    """Return a row's text, or why it has none."""
    halves = []
    for names in (first, second):
        parts = []
        for name in names:
            value = cell_at(cells, name)
            if isinstance(value, (dict, list)):
                if not is_document(value):
                    return None, f"{name!r} holds a list or an object, not a text"
                value = plain_text(value)
            if (part := as_text(value)) and not part.isspace():
                parts.append(part)
        halves.append(JOINER.join(parts))
    text: Text = (halves[0], halves[1]) if all(halves) else halves[0]
    fault = text_problem(text)
    return (None, f"the text {fault}") if fault else (text, None)


@contextmanager
def open_rows(path: Path, columns: Columns = UNSPECIFIED, *, remembered: Columns = UNSPECIFIED) -> Iterator[Rows]:
    """Stream a file of any supported format, or standard input for `-`.

        with open_rows(path, columns, remembered=trained_on) as rows:
            for row in rows:
                ...

    `columns` is what the user asked for. Where that is nothing, `remembered` (what the model was trained on) applies,
    and then the usual names. Several text columns are joined by a line break, blank ones left out. A pair whose second
    half is blank is a plain text. An unusable file or column raises `InputError`, on opening where the format allows.
    An empty file has no rows.
    """
    with open_source(path) as source:
        table = read_table(source, _known_names(columns, remembered))
        yield Rows(ColumnFinder(source.name, table, columns, remembered))


def _known_names(*named: Columns) -> frozenset[str]:
    """Return the names by which a header is recognised. `Comment (2)` is written `Comment` there."""
    given = [name for each in named for name in (*each.text, each.pair, each.label) if name]
    given += [re.sub(r" \(\d+\)$", "", name) for name in given]
    return USUAL.union(given, map(fold, given)) - {""}


def read_texts(path: Path, columns: Columns = UNSPECIFIED, *, remembered: Columns = UNSPECIFIED) -> list[Text]:
    """Return the texts of a file that are not blank, in order. The arguments are those of `open_rows`."""
    with open_rows(path, columns, remembered=remembered) as rows:
        texts = [row.text for row in rows if row.text]
    if not texts:
        raise InputError(f"{rows.source} holds no text. Check the file, or name another column with --text-column.")
    return texts
