"""What every format is read into, and how its cells are spelled as text."""

import json
import math
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from typing import Any

_CELL_BYTES = 64
_OBJECT_BYTES = 10  # in memory, for each byte of a pickled list or object

Cells = Mapping[str, Any]
"""One row by column name. CSV gives strings; the other formats keep their numbers, dates, lists and nulls."""


@dataclass(frozen=True)
class Layout:
    """The habits of an input that its output should share, so that it opens in the same program."""

    delimiter: str = ","
    bom: bool = False  # Excel needs one to recognise UTF-8
    headings: Mapping[str, str] = field(default_factory=dict)  # as written, for columns renamed to be unique


@dataclass(frozen=True)
class Table:
    """An open file. `records` can be read once, and gives each row after its line, row or record number."""

    names: list[str]
    records: Iterator[tuple[int, Cells]]
    total: int | None  # rows, for a progress bar; a workbook's figure is its own estimate
    unit: str  # what the numbers in `records` count
    layout: Layout = field(default_factory=Layout)
    nested: tuple[str, ...] = ()  # dotted paths into objects, such as fields.summary
    label_names: tuple[str, ...] = ()  # columns that the format itself marks as labels
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the names of a column's numbers
    first_row: tuple[str, ...] = ()  # of a table with no known header, whose columns are numbered


def cell_at(cells: Cells, name: str) -> Any:
    """Return a cell by its name or dotted path, or None. A path through a list of objects gives a list."""
    if name in cells:
        return cells[name]
    outer, _, inner = name.partition(".")
    value = cells.get(outer)
    if isinstance(value, list):
        found = [cell_at(each, inner) for each in value if isinstance(each, dict)]
        return [item for each in found for item in (each if isinstance(each, list) else [each])]
    return cell_at(value, inner) if isinstance(value, dict) else None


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


_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, default=lambda v: float(v) if isinstance(v, Decimal) else as_text(v)
)


def as_json(value: Any) -> str:
    """Return strict JSON on one line. NaN, which data frames use for a missing cell, becomes null."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        lenient = json.dumps(value, default=_ENCODER.default)
        return _ENCODER.encode(json.loads(lenient, parse_constant=lambda _: None))
