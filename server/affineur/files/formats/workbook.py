"""Excel workbooks (xlsx). openpyxl reads them, and XlsxWriter writes them."""

import io
import re
import warnings
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from itertools import count, islice, pairwise
from typing import Any, BinaryIO

from affineur.bundle.replacing import scratch_folder
from affineur.console import listing, note, plural
from affineur.errors import InputError, TooLargeError
from affineur.files.header import HEAD_ROWS, Header, find_header, named_cells, unique_names, with_numbered_columns
from affineur.files.input_file import InputFile
from affineur.files.names import first_line
from affineur.files.table import Cells, Layout, Table, WriteRow, as_text, empty_table

_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MAX_CHARACTERS = 32_767  # in a cell
_MAX_EXACT = 10**15  # Excel keeps 15 digits
_WIDEST_GAP = 10  # between two columns of a table
_ELSEWHERE = "Write to .csv, .jsonl or .parquet instead."

_SparseRow = dict[int, Any]
"""The cells of a row that hold something, by their column, from 0."""


@dataclass(frozen=True)
class _Sheet:
    """A worksheet, with what its first rows say of its table."""

    worksheet: Any
    header: Header
    columns: list[int]  # the worksheet's column for each of the table's
    declared_rows: int  # the workbook's own count, which may be wrong


def read_workbook(file: InputFile, known: Collection[str]) -> Table:
    """Read the first visible sheet that has `known` column names, or else the first that holds anything."""
    visible = [worksheet for worksheet in _load(file, values=True).worksheets if worksheet.sheet_state == "visible"]
    sheets = [_inspect(file, worksheet, known) for worksheet in visible]
    filled = [sheet for sheet in sheets if sheet.header.headings]
    if not filled:
        return empty_table()
    sheet = max(filled, key=lambda candidate: min(candidate.header.known, 2))
    if len(filled) > 1:
        note(f"{file.name} has {len(filled)} sheets; only {sheet.worksheet.title!r} is read.")
    header = sheet.header
    header.note_titles(file.name)
    names, headings = unique_names(header.headings)
    total = sheet.declared_rows - header.position - 1
    return Table(
        names,
        named_cells(_body(file, sheet), header, f"{file.name}, row", "Give every column a name."),
        total=total if total > 0 else None,
        unit="row",
        layout=Layout(bom=True, headings=headings),
        first_row=header.first_row,
    )


def _inspect(file: InputFile, worksheet: Any, known: Collection[str]) -> _Sheet:
    declared_rows = worksheet.max_row or 0  # reading the rows resets it
    sparse_head = [cells for _, cells in islice(_rows(file, worksheet), HEAD_ROWS)]
    columns = _used_columns(sparse_head)
    head = []
    for cells in sparse_head:
        up_to_last_cell = columns[: bisect(columns, max(cells, default=-1))]
        head.append([cells.get(column, "") for column in up_to_last_cell])
    header = with_numbered_columns(find_header(head, known), head)
    width = max(map(len, head[max(header.position, 0) :]), default=0)
    unnamed = [""] * (width - len(header.headings))
    return _Sheet(worksheet, replace(header, headings=header.headings + unnamed), columns[:width], declared_rows)


def _used_columns(rows: list[_SparseRow]) -> list[int]:
    """Return the columns that hold something, and narrow gaps between them. A far cell adds one column, not 16,000."""
    used = sorted({column for cells in rows for column in cells})
    columns: list[int] = []
    for previous, column in pairwise([-1, *used]):
        if column - previous <= _WIDEST_GAP:
            columns += range(previous + 1, column)
        columns.append(column)
    return columns


def _body(file: InputFile, sheet: _Sheet) -> Iterator[tuple[int, list[Any]]]:
    """Yield the rows under the header. A note counts the cells that are outside the table."""
    from openpyxl.utils import get_column_letter

    strays = 0
    first_stray = ""
    for number, cells in islice(_rows(file, sheet.worksheet), sheet.header.position + 1, None):
        if not cells:
            continue
        yield number, [cells.pop(column, "") for column in sheet.columns]
        strays += len(cells)
        if cells and not first_stray:
            first_stray = f"{get_column_letter(min(cells) + 1)}{number}"
    if strays:
        note(f"{file.name}: left out {plural(strays, 'cell')} whose column has no heading, the first at {first_stray}.")


@contextmanager
def _explaining_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged archive fails in many ways, in zip, XML and openpyxl
        problem = f"{file.name} is not a readable workbook ({first_line(error)})"
        raise InputError(f"{problem}. Save it as xlsx or CSV.") from error


def _load(file: InputFile, *, values: bool) -> Any:
    """Open a workbook whose formulas give their saved `values`, or else their source."""
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module="openpyxl")  # styles and drop-down lists that it would lose on saving
    with _explaining_damage(file):
        return load_workbook(file.binary, read_only=True, data_only=values)


def _rows(file: InputFile, worksheet: Any) -> Iterator[tuple[int, _SparseRow]]:
    """Yield every row of a worksheet, after its number."""
    from openpyxl.cell.read_only import EMPTY_CELL

    worksheet.reset_dimensions()  # some programs understate them, which would hide rows
    formula_rows = _formula_rows(file, worksheet.title)  # read only if needed
    with _explaining_damage(file):
        for number, cells in enumerate(worksheet.iter_rows(), 1):
            if number > _MAX_ROWS or len(cells) > _MAX_COLUMNS:
                raise ValueError("it has a cell outside the sheet")
            stored = {column: cell for column, cell in enumerate(cells) if cell is not EMPTY_CELL}
            row = {column: _value(cell) for column, cell in stored.items()}
            # Scripts store a ticket that starts with = as a formula without a value: its source is the text.
            valueless = [column for column, cell in stored.items() if cell.value is None and cell.data_type == "n"]
            if valueless:
                formulas = next(formulas for other, formulas in formula_rows if other == number)
                row |= {column: formulas[column] for column in valueless if isinstance(formulas[column], str)}
            yield number, {column: value for column, value in row.items() if value != ""}


def _formula_rows(file: InputFile, title: str) -> Iterator[tuple[int, Any]]:
    worksheet = _load(file, values=False)[title]
    worksheet.reset_dimensions()
    yield from enumerate(worksheet.iter_rows(values_only=True), 1)


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        # Control characters are stored as _x000D_, and a literal underscore before such a code as _x005F_.
        return re.sub(r"_x(00[01][0-9A-F]|005F)_", lambda code: chr(int(code[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # shown as 007
    return "" if value is None else value


@contextmanager
def write_workbook(binary: BinaryIO, columns: Sequence[str], layout: Layout) -> Iterator[WriteRow]:
    """Write the header, and yield a function that writes a row. What Excel cannot hold is a `TooLargeError`."""
    cut_cells = 0

    def fitted(cells: Cells, name: str) -> Any:
        nonlocal cut_cells
        value = cells.get(name)
        if name not in layout.may_cut or len(as_text(value)) <= _MAX_CHARACTERS:
            return value
        cut_cells += 1
        return as_text(value)[:_MAX_CHARACTERS]

    with _new_worksheet(binary) as worksheet:
        row_indices = count()

        def write(values: Iterable[Any]) -> None:
            row = next(row_indices)
            for column, value in enumerate(values):
                if _is_native(value):
                    refused = worksheet.write(row, column, value)
                elif len(text := as_text(value)) > _MAX_CHARACTERS:
                    problem = f"Row {row + 1}, column {columns[column]!r} has {len(text):,} characters"
                    raise TooLargeError(f"{problem}, and an Excel cell holds {_MAX_CHARACTERS:,}. {_ELSEWHERE}")
                else:
                    refused = text and _write_text(worksheet, row, column, text)
                if refused:
                    raise TooLargeError(f"A sheet holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns. {_ELSEWHERE}")

        write(layout.headings.get(name, name) for name in columns)
        worksheet.freeze_panes(1, 0)
        yield lambda cells: write(fitted(cells, name) for name in columns)
    if cut_cells:
        cut = f"{plural(cut_cells, 'cell')} of {listing(layout.may_cut)}"
        note(f"Cut {cut} to the {_MAX_CHARACTERS:,} characters that Excel holds. The other formats keep them whole.")


@contextmanager
def _new_worksheet(binary: BinaryIO) -> Iterator[Any]:
    """Yield the one sheet of a workbook. Its rows wait in a scratch folder, and are zipped if the block succeeds."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {"constant_memory": True, "use_zip64": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    archive = _Redirectable(binary)
    with scratch_folder() as scratch:
        workbook = Workbook(archive, {**options, "tmpdir": str(scratch)})
        worksheet = workbook.add_worksheet()
        try:
            yield worksheet
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        finally:
            archive.target = io.BytesIO()
            with suppress(OSError):
                worksheet.row_data_fh.close()


@dataclass
class _Redirectable:
    """After a failure XlsxWriter leaves its archive open. That writes again when collected, and prints a traceback."""

    target: BinaryIO

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)


def _write_text(worksheet: Any, row: int, column: int, text: str) -> Any:
    """Write a string cell, which is never a formula or a link. Return XlsxWriter's error code, or 0."""
    text = text.encode(errors="backslashreplace").decode()
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own rich-text markup
        return worksheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    return worksheet.write_string(row, column, text)


def _is_native(value: Any) -> bool:
    """Tell whether Excel has a type that holds the value without loss."""
    if isinstance(value, date):
        return value.year > 1900 and not (isinstance(value, datetime) and value.tzinfo)
    return isinstance(value, int | float | Decimal) and -_MAX_EXACT < value < _MAX_EXACT
