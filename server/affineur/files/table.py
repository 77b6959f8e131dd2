"""What every format is read into, and how its cells are spelled as text."""

import json
import math
import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import date, time
from decimal import Decimal
from typing import Any

_CELL_BYTES = 64
_OBJECT_BYTES = 10  # in memory, for each byte of a pickled list or object

Cells = Mapping[str, Any]
"""One row by column name. CSV gives strings; the other formats keep their numbers, dates, lists and nulls."""

Records = Iterator[tuple[int, Cells]]
"""Rows, each after the number by which a user finds it in the file."""

WriteRow = Callable[[Cells], object]
"""Adds one row to a file that is being written."""


class BrokenRecord(dict[str, Any]):
    """The cells that could be read of a record, such as a damaged message, and why it has no text."""

    def __init__(self, cells: Cells, *, problem: str) -> None:
        super().__init__(cells)
        self.problem = problem


@dataclass(frozen=True)
class Layout:
    """How an input was written. A copy of it is written the same way, so that it opens in the same program."""

    delimiter: str = ","
    bom: bool = False  # Excel needs a byte-order mark to recognise UTF-8
    headings: Mapping[str, str] = field(default_factory=dict)  # as written, for columns renamed to be unique
    may_cut: tuple[str, ...] = ()  # columns that a workbook may hold only the start of, such as a mail's body


@dataclass(frozen=True)
class Table:
    """The columns and the rows of an open file, whatever its format.

    Attributes:
        names: The columns, each with a name of its own.
        records: The rows, which can be read once.
        total: How many rows there are, for a progress bar. A workbook gives an estimate, or None.
        unit: What the numbers in `records` count: "line", "row", "record" or "message".
        layout: How to write a copy.
        nested: The dotted paths into objects, such as `fields.summary`.
        label_names: The columns that the format itself marks as labels.
        classes: For each column of class numbers, the names that the file gives them.
        first_row: In a table with no known header, whose columns are numbered, the row that might have been one.
        is_mail: Whether the rows are messages, with a subject and a body.
    """

    names: list[str]
    records: Records
    _: KW_ONLY
    total: int | None
    unit: str
    layout: Layout = field(default_factory=Layout)
    nested: tuple[str, ...] = ()
    label_names: tuple[str, ...] = ()
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    first_row: tuple[str, ...] = ()
    is_mail: bool = False

    @property
    def all_names(self) -> list[str]:
        """All that a column option can name: the columns, then the dotted paths."""
        return [*self.names, *self.nested]


def empty_table() -> Table:
    """Return the table of a file that holds nothing."""
    return Table([], iter(()), total=0, unit="row")


def cell_at(cells: Cells, name: str) -> Any:
    """Return a cell by its name or dotted path, or None. A path through a list of objects gives a list."""
    if name in cells:
        return cells[name]
    outer, _, inner = name.partition(".")
    value = cells.get(outer)
    if isinstance(value, dict):
        return cell_at(value, inner)
    if not isinstance(value, list):
        return None
    values = []
    for item in value:
        if isinstance(item, dict):
            found = cell_at(item, inner)
            values += found if isinstance(found, list) else [found]
    return values


def row_size(cells: Cells) -> int:
    """Estimate the bytes that a row takes in memory, to bound how many rows are held at once."""
    size = _CELL_BYTES * len(cells)
    for cell in cells.values():
        if isinstance(cell, (str, bytes)):
            size += len(cell)
        elif isinstance(cell, (dict, list)):
            size += _OBJECT_BYTES * len(pickle.dumps(cell))
    return size


def as_text(value: Any) -> str:
    """Spell any cell. A missing one is empty, and a whole number has no decimals, whatever type it was stored in."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float | Decimal) and abs(float(value)) < 2**53 and value == int(value):
        return str(int(value))
    if isinstance(value, bool | list | tuple | dict):
        return as_json(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _json_equivalent(value: Any) -> float | str:
    return float(value) if isinstance(value, Decimal) else as_text(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_json_equivalent)


def as_json(value: Any) -> str:
    """Return strict JSON on one line. NaN, which data frames use for a missing cell, becomes null."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        lenient = json.dumps(value, default=_json_equivalent)
        return _ENCODER.encode(json.loads(lenient, parse_constant=lambda _: None))
