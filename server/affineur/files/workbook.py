"""Excel workbooks (xlsx)."""

import re
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from itertools import count, islice
from typing import Any, BinaryIO

from affineur.errors import InputError, TooLargeError
from affineur.files.grid import HEAD_ROWS, find_header, grid_records, unique_names
from affineur.files.source import Source
from affineur.files.table import Cells, Layout, Table, as_text
from affineur.progress import note

_MAX_CHARACTERS = 32_767
_MAX_EXACT = 10**15  # Excel keeps 15 digits
_ELSEWHERE = "Write to .csv, .jsonl or .parquet instead."


def read_workbook(source: Source, known: Collection[str]) -> Table:
    """Read the first visible sheet that has a known column name, or else the first that holds anything."""
    sheets = [sheet for sheet in _load(source, values=True).worksheets if sheet.sheet_state == "visible"]
    sizes = {sheet.title: sheet.max_row for sheet in sheets}
    heads = [(sheet, [row for _, row in islice(_rows(source, sheet), HEAD_ROWS)]) for sheet in sheets]
    filled = [(sheet, head, header) for sheet, head in heads if (header := find_header(head, known)).headings]
    if not filled:
        return Table([], iter(()), 0, "row")
    sheet, head, header = max(filled, key=lambda each: min(each[2].known, 2))
    if len(filled) > 1:
        note(f"{source.name} has {len(filled)} sheets; only {sheet.title!r} is read.")
    header.headings.extend([""] * (max(map(len, head[header.position :])) - len(header.headings)))
    header.note_titles(source.name)
    names, headings = unique_names(header.headings)
    rows = islice(_rows(source, sheet), header.position + 1, None)
    records = grid_records(rows, header, f"{source.name}, row", "Give every column a name.")
    total = (sizes[sheet.title] or 0) - header.position - 1
    return Table(names, records, total if total > 0 else None, "row", Layout(bom=True, headings=headings))


@contextmanager
def _readable(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged archive fails in many ways, in zip, XML and openpyxl
        raise InputError(f"{source.name} is not a readable workbook ({error}). Save it as xlsx or CSV.") from error


def _load(source: Source, *, values: bool) -> Any:
    from openpyxl import load_workbook

    with _readable(source), warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
        return load_workbook(source.file, read_only=True, data_only=values)


def _rows(source: Source, sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    from openpyxl.cell.read_only import EMPTY_CELL

    def formulas() -> Iterator[tuple[int, Any]]:
        twin = _load(source, values=False)[sheet.title]
        twin.reset_dimensions()
        yield from enumerate(twin.iter_rows(values_only=True), 1)

    sheet.reset_dimensions()  # some programs understate them, which would hide rows
    unevaluated = formulas()
    with _readable(source):
        for number, cells in enumerate(sheet.iter_rows(), 1):
            row = [_value(cell) for cell in cells]
            # Scripts store a ticket that starts with = as a formula without a value: its source is the text.
            holes = [i for i, c in enumerate(cells) if c.value is None and c is not EMPTY_CELL and c.data_type == "n"]
            if holes:
                sources = next(values for at, values in unevaluated if at == number)
                for place in holes:
                    row[place] = sources[place] if isinstance(sources[place], str) else ""
            while row and row[-1] == "":
                row.pop()
            yield number, row


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        # Control characters are stored as _x000D_, and a literal underscore before such a code as _x005F_.
        return re.sub(r"_x(00[01][0-9A-F]|005F)_", lambda code: chr(int(code[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # shown as 007
    return "" if value is None else value


@contextmanager
def write_workbook(file: BinaryIO, columns: Sequence[str], layout: Layout) -> Iterator[Callable[[Cells], object]]:
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "use_zip64": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with tempfile.TemporaryDirectory() as scratch, Workbook(file, {**options, "tmpdir": scratch}) as book:
        sheet, rows = book.add_worksheet(), count()

        def write(values: Iterable[Any]) -> None:
            row = next(rows)
            for column, value in enumerate(values):
                if _is_native(value):
                    refused = sheet.write(row, column, value)
                elif len(text := as_text(value)) > _MAX_CHARACTERS:
                    place = f"Row {row + 1}, column {columns[column]!r} has {len(text):,} characters"
                    raise TooLargeError(f"{place}, and an Excel cell holds {_MAX_CHARACTERS:,}. {_ELSEWHERE}")
                else:
                    refused = text and _write_text(sheet, row, column, text)
                if refused:
                    raise TooLargeError(f"A sheet holds 1,048,576 rows and 16,384 columns. {_ELSEWHERE}")

        write(layout.headings.get(name, name) for name in columns)
        sheet.freeze_panes(1, 0)
        yield lambda cells: write(map(cells.get, columns))


def _write_text(sheet: Any, row: int, column: int, text: str) -> Any:
    """Write a string cell, which is never a formula or a link."""
    text = text.encode(errors="backslashreplace").decode()
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own rich-text markup
        return sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    return sheet.write_string(row, column, text)


def _is_native(value: Any) -> bool:
    """Tell whether Excel has a type that holds the value without loss."""
    if isinstance(value, date):
        return value.year > 1900 and not (isinstance(value, datetime) and value.tzinfo)
    return isinstance(value, int | float | Decimal) and -_MAX_EXACT < value < _MAX_EXACT
