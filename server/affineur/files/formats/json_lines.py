"""JSON Lines: one value a line."""

import gc
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TextIO

from affineur.errors import InputError
from affineur.files.input_file import InputFile
from affineur.files.records import MAX_DEPTH, JsonValues, table_of, too_deep
from affineur.files.table import Table, WriteRow, as_json

SUFFIXES = (".jsonl", ".ndjson")
_HEAD_CHARACTERS = 1 << 20


def is_json_lines(file: InputFile) -> bool:
    """Tell JSON Lines from one JSON document, either of which may have the other's extension."""
    with file.text() as stream:
        start = stream.read(_HEAD_CHARACTERS).lstrip()
    first, _, rest = start.partition("\n")
    first = first.rstrip()
    rest = rest.lstrip()
    if first.startswith("["):
        has_lines_of_cells = first.endswith("]") and rest.startswith("[") and not first.startswith("[{")
        return file.suffix in SUFFIXES and has_lines_of_cells
    return file.suffix in SUFFIXES or (first.endswith("}") and rest.startswith("{"))


def read_json_lines(file: InputFile, known: Collection[str]) -> Table:
    """Check every line, then stream them. Blank lines are skipped."""
    return table_of(JsonValues(file.name, "line", partial(_values, file)), known)


def _values(file: InputFile) -> Iterator[tuple[int, Any]]:
    with file.text() as stream:
        for number, line in enumerate(stream, 1):
            if line.isspace():
                continue
            try:
                value = json.loads(line.lstrip("\ufeff"))  # joined files each bring a byte-order mark
            except RecursionError:
                raise too_deep(f"{file.name}, line {number}") from None
            except ValueError as error:
                cause = f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
                message = f"{file.name}, line {number} is not JSON: {cause}. Write one whole object a line."
                raise InputError(message) from error
            may_be_too_deep = len(line) > 2 * MAX_DEPTH and line.count("[") + line.count("{") > MAX_DEPTH
            if may_be_too_deep and _is_too_deep(value):
                raise too_deep(f"{file.name}, line {number}")
            yield number, value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = gc.get_referents(*level)  # what its lists and objects hold, with no loop in Python
    return any(isinstance(inner, dict | list) for inner in level)


@contextmanager
def write_json_lines(stream: TextIO) -> Iterator[WriteRow]:
    """Yield a function that writes a row as one line."""
    yield lambda cells: stream.write(as_json(cells) + "\n")
