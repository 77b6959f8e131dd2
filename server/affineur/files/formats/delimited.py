"""CSV and TSV, as spreadsheets and helpdesks write them."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any, TextIO

from affineur.console import note
from affineur.errors import InputError
from affineur.files.encoding import UTF8
from affineur.files.formats.grid import (
    HEAD_ROWS,
    Header,
    find_header,
    grid_records,
    unique_names,
    with_numbered_columns,
)
from affineur.files.names import is_sentence
from affineur.files.source import Source
from affineur.files.table import Cells, Layout, Table, as_text

_HEAD_CHARACTERS = 1 << 18
_NO_DELIMITER = "\x1f"  # in a file of one column, commas are part of the text
_QUOTING = 'Put double quotes around a cell that holds the separator or a quote, and write a quote inside it as "".'

# A spreadsheet would run such a cell. An apostrophe in front prevents that, and is taken off on reading; a cell that
# already has some gets one more, so that nothing is lost. Signed numbers are left alone.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[+-](?![\d.,]*\Z))")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: Header
    padded: bool = False  # a space follows each delimiter
    quoted: bool = True


def sniff(source: Source, known: Collection[str]) -> Dialect:
    """Choose the delimiter that reveals the most known column names, then the most regular rows."""
    with source.text() as stream:
        head = stream.read(_HEAD_CHARACTERS)

    def rows(delimiter: str, padded: bool = False) -> list[list[str]]:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=padded)
        return list(islice(reader, HEAD_ROWS))

    def attempt(delimiter: str) -> Dialect:
        top = rows(delimiter)
        header = find_header(top, known)
        later = top[header.position][1:] if header.headings else []
        if later and all(cell.startswith(" ") for cell in later):
            return Dialect(delimiter, find_header(rows(delimiter, padded=True), known), padded=True)
        return Dialect(delimiter, header)

    def merit(dialect: Dialect) -> tuple[int, bool, float, int]:
        header = dialect.header
        return header.known, len(header.headings) > 1, header.regularity, len(header.headings)

    csv.field_size_limit(2**31 - 1)  # the default refuses a cell of 128 kB
    best = max(map(attempt, ",;\t|"), key=merit)
    width = len(best.header.headings)
    if not best.header.known and (width == 1 or _is_prose(rows(best.delimiter))):
        best = attempt(_NO_DELIMITER)
    elif width <= 1:
        best = replace(best, delimiter=_NO_DELIMITER)
    return replace(best, header=with_numbered_columns(best.header, rows(best.delimiter, best.padded)))


def _is_prose(rows: list[list[str]]) -> bool:
    """Tell whether the delimiters are only punctuation: a space follows them, or they are decimal commas."""
    cuts = [(before, after) for row in rows for before, after in pairwise(row)]
    spaced = all(after[:1] == " " or (before[-1:] + after[:1]).isdecimal() for before, after in cuts)
    return spaced and is_sentence(" ".join(next(filter(None, rows), [])))


def read_delimited(source: Source, dialect: Dialect) -> Table:
    """Check and count every row first, so that a broken line is reported before any work is spent on the others."""
    try:
        total = sum(1 for _ in _records(source, dialect))
    except InputError as error:
        if dialect.delimiter not in ("\t", _NO_DELIMITER) or not isinstance(error.__cause__, csv.Error):
            raise
        # Database dumps and plain lists quote nothing: a quote is then an ordinary character.
        dialect, total = replace(dialect, quoted=False), 0
        with suppress(InputError):
            total = sum(1 for _ in _records(source, dialect))
        if not total:
            raise
        note(f"{source.name} has unmatched quotes, so each line is read as one row, and its quotes as text.")
    dialect.header.note_titles(source.name)
    names, headings = unique_names(dialect.header.headings)
    for_excel = source.encoding != UTF8 or source.peek(3) == codecs.BOM_UTF8
    layout = Layout(";" if dialect.delimiter == ";" else ",", for_excel, headings)
    return Table(names, _records(source, dialect), total, "line", layout, first_row=dialect.header.first_row)


def _records(source: Source, dialect: Dialect) -> Iterator[tuple[int, Cells]]:
    return grid_records(_rows(source, dialect), dialect.header, f"{source.name}, line", _QUOTING)


def _rows(source: Source, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    with source.text() as stream:
        options: dict[str, Any] = {"delimiter": dialect.delimiter, "skipinitialspace": dialect.padded}
        top = csv.reader(stream, **options)  # lenient, as in `sniff`: a title may hold anything
        for _ in islice(top, dialect.header.position + 1):
            pass
        reader = csv.reader(stream, strict=True, quotechar='"' if dialect.quoted else None, **options)
        line = top.line_num + 1
        try:
            for row in reader:
                if not dialect.quoted and row and len(row) < len(dialect.header.headings):
                    raise csv.Error("a quoted cell spans lines")
                yield (
                    line,
                    [cell[1:] if "'" in cell and cell[0] == "'" and _FORMULA.match(cell) else cell for cell in row],
                )
                line = top.line_num + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{source.name}, line {line} has an unmatched quote. {_QUOTING}") from error


@contextmanager
def write_delimited(stream: TextIO, columns: Sequence[str], layout: Layout) -> Iterator[Any]:
    writer = csv.writer(stream, delimiter=layout.delimiter)

    def write(values: Iterable[Any]) -> None:
        writer.writerow(["'" + cell if _FORMULA.match(cell) else cell for cell in map(as_text, values)])

    stream.write("\ufeff" if layout.bom else "")
    write(layout.headings.get(name, name) for name in columns)
    yield lambda cells: write(map(cells.get, columns))
