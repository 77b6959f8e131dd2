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
from affineur.files.header import (
    HEAD_ROWS,
    Header,
    data_rows,
    find_header,
    named_cells,
    unique_names,
    with_numbered_columns,
)
from affineur.files.input_file import InputFile
from affineur.files.names import is_sentence
from affineur.files.table import Layout, Table, WriteRow, as_text

_HEAD_CHARACTERS = 1 << 18
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # in a file of one column, commas are part of the text
_QUOTING = 'Put double quotes around a cell that holds the separator or a quote, and write a quote inside it as "".'

# A spreadsheet would run such a cell. An apostrophe in front prevents that, and is taken off on reading; a cell that
# already has some gets one more, so that nothing is lost. Signed numbers are left alone.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[+-](?![\d.,]*\Z))")


@dataclass(frozen=True)
class CsvSyntax:
    """How a delimited file is written."""

    delimiter: str
    header: Header
    spaced: bool = False  # a space follows each delimiter
    quoted: bool = True  # if not, a quote is an ordinary character


def sniff_syntax(file: InputFile, known: Collection[str]) -> CsvSyntax:
    """Choose the delimiter that reveals the most `known` column names, then the most regular rows."""
    with file.text() as stream:
        head = stream.read(_HEAD_CHARACTERS)
    csv.field_size_limit(2**31 - 1)  # the default refuses a cell of 128 kB
    best = max((_try_delimiter(head, delimiter, known) for delimiter in _DELIMITERS), key=_merit)
    width = len(best.header.headings)
    if not best.header.known and (width == 1 or _is_prose(_first_rows(head, best.delimiter))):
        best = _try_delimiter(head, _NO_DELIMITER, known)
    elif width <= 1:
        best = replace(best, delimiter=_NO_DELIMITER)
    rows = _first_rows(head, best.delimiter, spaced=best.spaced)
    return replace(best, header=with_numbered_columns(best.header, rows))


def _first_rows(head: str, delimiter: str, *, spaced: bool = False) -> list[list[str]]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=spaced)
    return list(islice(reader, HEAD_ROWS))


def _try_delimiter(head: str, delimiter: str, known: Collection[str]) -> CsvSyntax:
    rows = _first_rows(head, delimiter)
    header = find_header(rows, known)
    after_delimiters = rows[header.position][1:] if header.headings else []
    if after_delimiters and all(cell.startswith(" ") for cell in after_delimiters):
        header = find_header(_first_rows(head, delimiter, spaced=True), known)
        return CsvSyntax(delimiter, header, spaced=True)
    return CsvSyntax(delimiter, header)


def _merit(syntax: CsvSyntax) -> tuple[int, bool, float, int]:
    header = syntax.header
    return header.known, len(header.headings) > 1, header.regularity, len(header.headings)


def _is_prose(rows: list[list[str]]) -> bool:
    """Tell whether the delimiters are only punctuation: a space follows them, or they are decimal commas."""
    cuts = [(before, after) for row in rows for before, after in pairwise(row)]
    are_punctuation = all(after[:1] == " " or (before[-1:] + after[:1]).isdecimal() for before, after in cuts)
    first_row = next(filter(None, rows), [])
    return are_punctuation and is_sentence(" ".join(first_row))


def read_delimited(file: InputFile, syntax: CsvSyntax) -> Table:
    """Check and count every row first, so that a broken line is reported before any work is spent on the others."""
    try:
        total = _count_rows(file, syntax)
    except InputError as error:
        if syntax.delimiter not in ("\t", _NO_DELIMITER) or not isinstance(error.__cause__, csv.Error):
            raise
        # Database dumps and plain lists quote nothing: a quote is then an ordinary character.
        syntax = replace(syntax, quoted=False)
        total = 0
        with suppress(InputError):
            total = _count_rows(file, syntax)
        if not total:
            raise
        note(f"{file.name} has unmatched quotes, so each line is read as one row, and its quotes as text.")
    header = syntax.header
    header.note_titles(file.name)
    names, headings = unique_names(header.headings)
    layout = Layout(
        delimiter=";" if syntax.delimiter == ";" else ",",
        bom=file.encoding != UTF8 or file.peek(3) == codecs.BOM_UTF8,  # signs that it comes from Excel
        headings=headings,
    )
    records = named_cells(_rows(file, syntax), header, f"{file.name}, line", _QUOTING)
    return Table(names, records, total=total, unit="line", layout=layout, first_row=header.first_row)


def _count_rows(file: InputFile, syntax: CsvSyntax) -> int:
    return sum(1 for _ in data_rows(_rows(file, syntax), syntax.header, f"{file.name}, line", _QUOTING))


def _rows(file: InputFile, syntax: CsvSyntax) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows under the header, each after the number of its first line."""
    options: dict[str, Any] = {"delimiter": syntax.delimiter, "skipinitialspace": syntax.spaced}
    with file.text() as stream:
        top = csv.reader(stream, **options)  # lenient, as in `sniff_syntax`: a title may hold anything
        for _ in islice(top, syntax.header.position + 1):
            pass
        reader = csv.reader(stream, strict=True, quotechar='"' if syntax.quoted else None, **options)
        line = top.line_num + 1
        try:
            for row in reader:
                if not syntax.quoted and row and len(row) < len(syntax.header.headings):
                    raise csv.Error("a quoted cell spans lines")
                yield line, [_unescaped(cell) if "'" in cell else cell for cell in row]
                line = top.line_num + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{file.name}, line {line} has an unmatched quote. {_QUOTING}") from error


def _unescaped(cell: str) -> str:
    """Take off the apostrophe that keeps a cell from being a formula."""
    return cell[1:] if cell[0] == "'" and _FORMULA.match(cell) else cell


@contextmanager
def write_delimited(stream: TextIO, columns: Sequence[str], layout: Layout) -> Iterator[WriteRow]:
    """Write the header, and yield a function that writes a row. No cell can be taken for a formula."""
    writer = csv.writer(stream, delimiter=layout.delimiter)

    def write(values: Iterable[Any]) -> None:
        writer.writerow(["'" + cell if _FORMULA.match(cell) else cell for cell in map(as_text, values)])

    if layout.bom:
        stream.write("\ufeff")
    write(layout.headings.get(name, name) for name in columns)
    yield lambda cells: write(map(cells.get, columns))
