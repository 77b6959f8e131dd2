"""JSON and JSON Lines, both streamed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TextIO

from affineur.errors import InputError, TooLargeError
from affineur.files.formats import label_studio
from affineur.files.formats.grid import HEAD_ROWS, find_header, grid_records, unique_names, with_numbered_columns
from affineur.files.formats.json_values import Values, find_values
from affineur.files.source import Source
from affineur.files.table import Cells, Layout, Table, as_json

_MAX_KEYS = 16_384  # a worksheet's width
_NESTING = frozenset((dict, list))


def read_json(source: Source, known: Collection[str]) -> Table:
    values, unit = find_values(source, known)
    _, first = next(values(), (0, None))
    if isinstance(first, list):
        return _read_lists(values, f"{source.name}, {unit}", unit, known)
    return _read_objects(values, source.name, unit)


def _read_objects(values: Callable[[], Values], source: str, unit: str) -> Table:
    """Go through the file once for its keys, since any record may be the first to have one, then stream it."""

    def records() -> Iterator[tuple[int, Cells]]:
        for number, value in values():
            if isinstance(value, dict):
                yield number, value
            elif isinstance(value, str | None):
                yield number, {"text": value}
            else:
                raise InputError(f'{source}, {unit} {number} should be an object such as {{"text": "…"}}.')

    names: dict[str, None] = {}
    nested: dict[str, None] = {}
    controls: dict[str, None] = {}
    total = 0
    for _, record in records():
        total += 1
        if not _NESTING.isdisjoint(map(type, record.values())):
            if label_studio.is_task(record):
                controls |= dict.fromkeys(label_studio.choices(record))
                record = label_studio.flatten(record, tuple(controls))
            if len(nested) < _MAX_KEYS:
                nested |= dict.fromkeys(_paths(record))
        names |= dict.fromkeys(record)
        if len(names) > _MAX_KEYS:
            raise TooLargeError(f"{source} has over {_MAX_KEYS:,} different keys. Give a list of like objects.")
    labels = tuple(controls)
    flat = ((n, label_studio.flatten(r, labels) if label_studio.is_task(r) else r) for n, r in records())
    return Table(list(names), flat, total, unit, nested=tuple(nested), label_names=labels)


def _read_lists(values: Callable[[], Values], where: str, unit: str, known: Collection[str]) -> Table:
    """Read lists of cells as the rows of a sheet, which may have a header."""

    def rows() -> Iterator[tuple[int, list[Any]]]:
        for number, value in values():
            if not isinstance(value, list):
                raise InputError(f"{where} {number} should be a list of cells, as the first one is.")
            yield number, value

    def records() -> Iterator[tuple[int, Cells]]:
        return grid_records(islice(rows(), header.position + 1, None), header, where, "Give rows of one length.")

    head = [row for _, row in islice(rows(), HEAD_ROWS)]
    header = with_numbered_columns(find_header(head, known), head)
    names, headings = unique_names(header.headings)
    total = sum(1 for _ in records())
    return Table(names, records(), total, unit, Layout(headings=headings), first_row=header.first_row)


def _paths(record: Cells, depth: int = 2) -> Iterator[str]:
    """Yield the dotted paths into a record's objects. In a list of objects, the first stands for all."""
    for outer, value in record.items():
        if isinstance(value, list) and value:
            value = value[0]
        if depth and isinstance(value, dict):
            yield from (f"{outer}.{inner}" for inner in (*value, *_paths(value, depth - 1)))


@contextmanager
def write_json_lines(stream: TextIO) -> Iterator[Callable[[Cells], object]]:
    yield lambda cells: stream.write(as_json(cells) + "\n")


@contextmanager
def write_json(stream: TextIO) -> Iterator[Callable[[Cells], object]]:
    separator = "\n"

    def write(cells: Cells) -> None:
        nonlocal separator
        stream.write(separator + as_json(cells))
        separator = ",\n"

    stream.write("[")
    yield write
    stream.write("\n]\n")
