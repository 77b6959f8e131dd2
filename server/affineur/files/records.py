"""Making a table of JSON values, whichever format they came in: objects, strings, or lists of cells."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from affineur.errors import InputError, TooLargeError
from affineur.files.formats import label_studio
from affineur.files.header import HEAD_ROWS, find_header, named_cells, unique_names, with_numbered_columns
from affineur.files.table import Cells, Layout, Records, Table

MAX_DEPTH = 100  # what reads or writes a value calls itself at each level
_MAX_KEYS = 16_384  # a worksheet's width
_NESTING = frozenset((dict, list))


@dataclass(frozen=True)
class JsonValues:
    """The values of a file that stand for its rows.

    Attributes:
        file_name: What messages call the file.
        unit: What the values' numbers count: "line" or "record".
        read: Streams the values from the start, each after its number.
    """

    file_name: str
    unit: str
    read: Callable[[], Iterator[tuple[int, Any]]]

    @property
    def where(self) -> str:
        """The start of a message about one value, which its number follows."""
        return f"{self.file_name}, {self.unit}"


def table_of(values: JsonValues, known: Collection[str]) -> Table:
    """Check every value, and return them as a table. A header of `known` names is looked for among lists of cells."""
    _, first = next(values.read(), (0, None))
    return _table_of_lists(values, known) if isinstance(first, list) else _table_of_objects(values)


def too_deep(place: str) -> TooLargeError:
    """Return the error for a file, or a line of one, that is nested deeper than `MAX_DEPTH`."""
    return TooLargeError(f"{place} is nested over {MAX_DEPTH} levels deep. Give a list of flatter objects.")


def _table_of_objects(values: JsonValues) -> Table:
    """Go through the file once for its keys, since any record may be the first to have one, then stream it."""
    names: dict[str, None] = {}  # these three are ordered sets
    nested: dict[str, None] = {}
    controls: dict[str, None] = {}  # Label Studio's
    total = 0
    for _, record in _objects(values):
        total += 1
        if not _NESTING.isdisjoint(map(type, record.values())):
            if label_studio.is_task(record):
                controls |= dict.fromkeys(label_studio.choices(record))
                record = label_studio.flatten(record, tuple(controls))
            if len(nested) < _MAX_KEYS:
                nested |= dict.fromkeys(_paths(record))
        if not record.keys() <= names.keys():
            names |= dict.fromkeys(record)
            if len(names) > _MAX_KEYS:
                problem = f"{values.file_name} has over {_MAX_KEYS:,} different keys"
                raise TooLargeError(f"{problem}. Give a list of objects that share their keys.")
    label_names = tuple(controls)
    records = _flattened(_objects(values), label_names)
    return Table(list(names), records, total=total, unit=values.unit, nested=tuple(nested), label_names=label_names)


def _objects(values: JsonValues) -> Records:
    for number, value in values.read():
        if isinstance(value, dict):
            yield number, value
        elif isinstance(value, str | None):
            yield number, {"text": value}
        else:
            raise InputError(f'{values.where} {number} should be an object such as {{"text": "…"}}.')


def _flattened(records: Records, controls: tuple[str, ...]) -> Records:
    for number, record in records:
        yield number, label_studio.flatten(record, controls) if label_studio.is_task(record) else record


def _paths(record: Cells, depth: int = 2) -> Iterator[str]:
    """Yield the dotted paths into a record's objects. In a list of objects, the first stands for all."""
    for outer, value in record.items():
        if isinstance(value, list) and value:
            value = value[0]
        if depth and isinstance(value, dict):
            yield from (f"{outer}.{inner}" for inner in (*value, *_paths(value, depth - 1)))


def _table_of_lists(values: JsonValues, known: Collection[str]) -> Table:
    """Read lists of cells as the rows of a sheet, which may have a header."""
    head = [row for _, row in islice(_lists(values), HEAD_ROWS)]
    header = with_numbered_columns(find_header(head, known), head)

    def records() -> Records:
        below = islice(_lists(values), header.position + 1, None)
        return named_cells(below, header, values.where, "Give rows of one length.")

    names, headings = unique_names(header.headings)
    total = sum(1 for _ in records())
    layout = Layout(headings=headings)
    return Table(names, records(), total=total, unit=values.unit, layout=layout, first_row=header.first_row)


def _lists(values: JsonValues) -> Iterator[tuple[int, list[Any]]]:
    for number, value in values.read():
        if not isinstance(value, list):
            raise InputError(f"{values.where} {number} should be a list of cells, as the first one is.")
        yield number, value
