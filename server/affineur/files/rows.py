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
from affineur.files.formats.mail import read_mail_folder
from affineur.files.input_file import STANDARD_STREAM, open_input
from affineur.files.names import USUAL, fold
from affineur.files.rich_text import is_document, plain_text
from affineur.files.subject import arrange, join
from affineur.files.table import BrokenRecord, Cells, as_text, cell_at
from affineur.text.validation import text_problem
from affineur.types import Columns, Text


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a file. It has either a `text`, or the `problem` that leaves it without one."""

    index: int  # from 0, among the rows
    place: str  # for messages, such as "line 12"
    cells: Cells  # all of the row's own columns
    text: Text | None
    problem: str | None
    id: str | None  # from a column with a usual name for ids


class Rows:
    """The rows of an open file, to iterate over once.

    Attributes:
        file_name: What messages call the file.
        names: All its columns.
        columns: Those that are read as the text.
        total: How many rows there are, for a progress bar. A workbook gives an estimate, or None.
        layout: What `write_rows` needs to write a copy in the same way.
        finder: Finds the file's other columns, such as its labels.
    """

    def __init__(self, finder: ColumnFinder) -> None:
        table = finder.table
        self.file_name = finder.file_name
        self.names = table.names
        self.columns = finder.text_and_pair() if table.names else UNSPECIFIED
        self.total = table.total
        self.layout = table.layout
        self.finder = finder
        if table.first_row:
            note(f"{self.file_name} has no known header, so its first row is read as data.")

    def __iter__(self) -> Iterator[Row]:
        finder = self.finder
        text_names = [name for column in self.columns.text for name in finder.with_repeats(column)]
        pair_names = finder.with_repeats(self.columns.pair) if self.columns.pair else []
        id_name = finder.id()
        unit = finder.table.unit
        for index, (number, cells) in enumerate(finder.table.records):
            if finder.table.is_mail:
                text, problem = _mail_text(cells, self.columns)
                place = f"{unit} {number} ({cells['file']})"
            else:
                text, problem = _text(cells, text_names, pair_names)
                place = f"{unit} {number}"
            row_id = as_text(cells.get(id_name)).strip() if id_name else ""
            yield Row(index, place, cells, text=text, problem=problem, id=row_id or None)


def _text(cells: Cells, text_names: list[str], pair_names: list[str]) -> tuple[Text | None, str | None]:
    """Return a row's text, or why it has none."""
    try:
        first = _joined(cells, text_names)
        second = _joined(cells, pair_names) if pair_names else ""
    except InputError as error:
        return None, str(error)
    return _checked((first, second) if first and second else first)


def _mail_text(cells: Cells, columns: Columns) -> tuple[Text | None, str | None]:
    if isinstance(cells, BrokenRecord):
        return None, cells.problem
    return _checked(arrange(cells, columns))


def _checked(text: Text) -> tuple[Text | None, str | None]:
    if problem := text_problem(text):
        return None, f"the text {problem}"
    return text, None


def _joined(cells: Cells, names: list[str]) -> str:
    """Join the cells of these columns, less the blank ones."""
    parts = []
    for name in names:
        value = cell_at(cells, name)
        if isinstance(value, (dict, list)):
            if not is_document(value):
                raise InputError(f"{name!r} holds a list or an object, not a text")
            value = plain_text(value)
        parts.append(as_text(value))
    return join(parts)


@contextmanager
def open_rows(path: Path, columns: Columns = UNSPECIFIED, *, remembered: Columns = UNSPECIFIED) -> Iterator[Rows]:
    """Stream a file of any supported format, a folder of mail, or standard input for `-`.

        with open_rows(path, columns, remembered=trained_on) as rows:
            for row in rows:
                ...

    `columns` is what the user asked for. Where that is nothing, `remembered` (what the model was trained on) applies,
    and then the usual names. Several text columns are joined by a line break, blank ones left out. A pair whose second
    half is blank is a plain text. An unusable file or column raises `InputError`, on opening where the format allows.
    An empty file has no rows.
    """
    if path != STANDARD_STREAM and path.is_dir():
        yield Rows(ColumnFinder(str(path), read_mail_folder(path), asked=columns, remembered=remembered))
        return
    with open_input(path) as file:
        table = read_table(file, _known_names(columns, remembered))
        yield Rows(ColumnFinder(file.name, table, asked=columns, remembered=remembered))


def _known_names(*named: Columns) -> frozenset[str]:
    """Return the names by which a header is recognised. `Comment (2)` is written `Comment` there."""
    given = [name for columns in named for name in (*columns.text, columns.pair, columns.label) if name]
    given += [re.sub(r" \(\d+\)$", "", name) for name in given]
    return USUAL.union(given, map(fold, given)) - {""}


def read_texts(path: Path, columns: Columns = UNSPECIFIED, *, remembered: Columns = UNSPECIFIED) -> list[Text]:
    """Return the texts of a file that are not blank, in order. The arguments are those of `open_rows`."""
    with open_rows(path, columns, remembered=remembered) as rows:
        texts = [row.text for row in rows if row.text]
    if not texts:
        raise InputError(f"{rows.file_name} holds no text. Check the file, or name another column with --text-column.")
    return texts
