"""Excel workbooks (xlsx)."""

import io
import re
import warnings
from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import count, islice, pairwise
from typing import Any, BinaryIO

from affineur.bundle.replacing import scratch_folder
from affineur.console import note
from affineur.errors import InputError, TooLargeError
from affineur.files.formats.grid import (
    HEAD_ROWS,
    Header,
    find_header,
    grid_records,
    unique_names,
    with_numbered_columns,
)
from affineur.files.names import first_line
from affineur.files.source import Source
from affineur.files.table import Cells, Layout, Table, as_text

_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_WIDEST_GAP = 10
_MAX_CHARACTERS = 32_767
_MAX_EXACT = 10**15  # Excel keeps 15 digits
_ELSEWHERE = "Write to .csv, .jsonl or .parquet instead."


def read_workbook(source: Source, known: Collection[str]) -> Table:
    """Read the first visible sheet that has a known column name, or else the first that holds anything."""
    sheets = [sheet for sheet in _load(source, values=True).worksheets if sheet.sheet_state == "visible"]
    sizes = {sheet.title: sheet.max_row for sheet in sheets}
    heads = [_Head.of(source, sheet, known) for sheet in sheets]
    filled = [head for head in heads if head.header.headings]
    if not filled:
        return Table([], iter(()), 0, "row")
    head = max(filled, key=lambda each: min(each.header.known, 2))
    if len(filled) > 1:
        note(f"{source.name} has {len(filled)} sheets; only {head.sheet.title!r} is read.")
    header = head.header
    header.note_titles(source.name)
    names, headings = unique_names(header.headings)
    records = grid_records(_body(source, head), header, f"{source.name}, row", "Give every column a name.")
    total = (sizes[head.sheet.title] or 0) - header.position - 1
    layout = Layout(bom=True, headings=headings)
    return Table(names, records, total if total > 0 else None, "row", layout, first_row=header.first_row)


@dataclass(frozen=True)
class _Head:
    """What the first rows of a sheet say of its table."""

    sheet: Any
    header: Header
    places: list[int]  # the sheet's column for each of the table's

    @classmethod
    def of(cls, source: Source, sheet: Any, known: Collection[str]) -> "_Head":
        top = [cells for _, cells in islice(_rows(source, sheet), HEAD_ROWS)]
        places = _used_places(top)
        widths = [bisect(places, max(cells, default=-1)) for cells in top]
        rows = [[cells.get(place, "") for place in places[:width]] for cells, width in zip(top, widths, strict=True)]
        header = with_numbered_columns(find_header(rows, known), rows)
        width = max(map(len, rows[max(header.position, 0) :]), default=0)
        header.headings.extend([""] * (width - len(header.headings)))
        return cls(sheet, header, places[:width])


def _used_places(rows: list[dict[int, Any]]) -> list[int]:
    """Return the columns that hold something, and narrow gaps between them. A far cell adds one column, not 16,000."""
    places: list[int] = []
    for before, place in pairwise([-1, *sorted(set().union(*rows))]):
        places += range(before + 1, place + 1) if place - before <= _WIDEST_GAP else [place]
    return places


def _body(source: Source, head: _Head) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rows under the header. A note counts the cells that are outside the table."""
    from openpyxl.utils import get_column_letter

    strays, first = 0, ""
    for number, cells in islice(_rows(source, head.sheet), head.header.position + 1, None):
        if cells:
            yield number, [cells.pop(place, "") for place in head.places]
        if cells:
            first = first or f"{get_column_letter(min(cells) + 1)}{number}"
            strays += len(cells)
    if strays:
        note(f"{source.name}: left out {strays:,} cells whose column has no heading, the first at {first}.")


@contextmanager
def _readable(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged archive fails in many ways, in zip, XML and openpyxl
        problem = f"{source.name} is not a readable workbook ({first_line(error)})"
        raise InputError(f"{problem}. Save it as xlsx or CSV.") from error


def _load(source: Source, *, values: bool) -> Any:
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module="openpyxl")  # styles and drop-down lists that it would lose on saving
    with _readable(source):
        return load_workbook(source.file, read_only=True, data_only=values)


def _rows(source: Source, sheet: Any) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield each row's number, and the cells that hold something by their column, from 0."""
    from openpyxl.cell.read_only import EMPTY_CELL

    def formulas() -> Iterator[tuple[int, Any]]:
        twin = _load(source, values=False)[sheet.title]
        twin.reset_dimensions()
        yield from enumerate(twin.iter_rows(values_only=True), 1)

    sheet.reset_dimensions()  # some programs understate them, which would hide rows
    unevaluated = formulas()
    with _readable(source):
        for number, cells in enumerate(sheet.iter_rows(), 1):
            if number > _MAX_ROWS or len(cells) > _MAX_COLUMNS:
                raise ValueError("it has a cell outside the sheet")
            stored = {place: cell for place, cell in enumerate(cells) if cell is not EMPTY_CELL}
            row = {place: _value(cell) for place, cell in stored.items()}
            # Scripts store a ticket that starts with = as a formula without a value: its source is the text.
            if holes := [place for place, cell in stored.items() if cell.value is None and cell.data_type == "n"]:
                sources = next(values for at, values in unevaluated if at == number)
                row |= {place: sources[place] for place in holes if isinstance(sources[place], str)}
            yield number, {place: value for place, value in row.items() if value != ""}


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
    with _new_sheet(file) as sheet:
        rows = count()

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
                    raise TooLargeError(f"A sheet holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns. {_ELSEWHERE}")

        write(layout.headings.get(name, name) for name in columns)
        sheet.freeze_panes(1, 0)
        yield lambda cells: write(map(cells.get, columns))


@contextmanager
def _new_sheet(file: BinaryIO) -> Iterator[Any]:
    """Yield the one sheet of a workbook. Its rows wait in a scratch folder, and are zipped if the block succeeds."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {"constant_memory": True, "use_zip64": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    archive = _Redirectable(file)
    with scratch_folder() as scratch:
        book = Workbook(archive, {**options, "tmpdir": str(scratch)})
        sheet = book.add_worksheet()
        try:
            yield sheet
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            archive.file = io.BytesIO()
            with suppress(OSError):
                sheet.row_data_fh.close()


@dataclass
class _Redirectable:
    """After a failure XlsxWriter leaves its archive open. That writes again when collected, and prints a traceback."""

    file: BinaryIO

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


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
