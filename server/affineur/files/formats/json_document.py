"""One JSON document. Its list of records is found wherever it is, and streamed."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TextIO

from affineur.console import listing
from affineur.errors import InputError
from affineur.files.formats.pandas_frames import frame_records
from affineur.files.input_file import InputFile
from affineur.files.records import MAX_DEPTH, JsonValues, table_of, too_deep
from affineur.files.table import Cells, Table, WriteRow, as_json

_USUAL_LISTS = {"tickets", "issues", "data", "items", "records", "results", "rows"}
_USUAL_PLAIN_LISTS = {"texts", "textes", "values", *_USUAL_LISTS}  # of strings, or of lists of cells
_BUFFER = 1 << 20  # a string is scanned again for each buffer that it spans
_LONG_DIGITS = re.compile(rb"\d{2000,}")  # Python stops at 4,300, which two buffers may share
_DEPTH_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_ROOT = ""  # the parser's path to the document itself


def read_json(file: InputFile, known: Collection[str]) -> Table:
    """Check the whole document, then stream its records. A data frame that holds no list of them is loaded whole."""
    _check_limits(file)
    path = _find_records(file)

    def read() -> Iterator[tuple[int, Any]]:
        values = _values_at(file, path)
        if path == _ROOT:
            values = (record for document in values for record in frame_records(document, known))
        return enumerate(values, 1)

    return table_of(JsonValues(file.name, "record", read), known)


@contextmanager
def write_json(stream: TextIO) -> Iterator[WriteRow]:
    """Yield a function that adds a row to a list, on a line of its own."""
    separator = "\n"

    def write(cells: Cells) -> None:
        nonlocal separator
        stream.write(separator + as_json(cells))
        separator = ",\n"

    stream.write("[")
    yield write
    stream.write("\n]\n")


def _check_limits(file: InputFile) -> None:
    """Refuse what `ijson.items` would not survive.

    Its memory is quadratic in the depth, and it crashes on an integer that is too long for Python. Here long runs of
    digits are spoilt with a letter, which is an error in a number and harmless in a string.
    """
    import ijson

    spoilt = 0

    def read(size: int) -> bytes:
        nonlocal spoilt
        block, count = _LONG_DIGITS.subn(b"0000x", stream.read(size))
        spoilt += count
        return block

    depth = 0
    with _parser_input(file) as stream:
        try:
            for event, _ in ijson.basic_parse(SimpleNamespace(read=read), buf_size=_BUFFER, multiple_values=True):
                if event in _DEPTH_STEPS:
                    depth += _DEPTH_STEPS[event]
                    if depth > MAX_DEPTH:
                        raise too_deep(file.name)
        except ijson.JSONError:  # reading the records will say where any other problem is
            if spoilt:
                raise


@contextmanager
def _parser_input(file: InputFile, place: Callable[[], str] = lambda: "") -> Iterator[Any]:
    """Give the streaming parser the UTF-8 that it needs, and explain its failures. `place` says how far it got."""
    import ijson

    with file.text() as stream:
        try:
            yield SimpleNamespace(read=lambda size: stream.read(size).encode())
        except ijson.JSONError as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            problem = f"{file.name} is not valid JSON{place()}: {cause.splitlines()[0].rstrip('.')}"
            remedy = "Look for NaN, a huge number, a comment or a stray comma, or export it again"
            raise InputError(f"{problem}. {remedy}.") from error
        except ArithmeticError as error:
            raise InputError(f"{file.name} holds a number with a huge exponent. Put it in quotes.") from error


def _values_at(file: InputFile, path: str) -> Iterator[Any]:
    import ijson

    number = 1
    with _parser_input(file, lambda: f" at record {number}") as stream:
        for value in ijson.items(stream, path, buf_size=_BUFFER, multiple_values=True):
            yield value
            number += 1


@dataclass
class _Outline:
    """The shape of an object. A value's kind is the parser's event for it, such as "string" or "start_map"."""

    members: Counter[str] = field(default_factory=Counter)  # how many of its values are of each kind
    first_keys: set[str] = field(default_factory=set)  # of those that are objects
    lists: dict[str, str] = field(default_factory=dict)  # the path to each outermost list -> the kind of its first item
    lengths: Counter[str] = field(default_factory=Counter)  # of those lists

    def is_frame(self) -> bool:
        """Tell whether the lists are columns, or are inside cells, rather than hold the records."""
        if self.lists.get("columns") in ("string", "number") and self.lists.get("data") == "start_array":
            return True
        if len(self.members) != 1 or self.members.total() == 1:
            return False
        if "start_array" in self.members:
            has_records = "start_map" in self.lists.values() and self.lists.get("text") != "string"
            return not has_records and len({self.lengths[path] for path in self.lists}) == 1
        return len(self.first_keys) == 1


def _find_records(file: InputFile) -> str:
    """Return the parser's path to the records, such as "tickets.item", or `_ROOT` if there is no list of them."""
    with file.text() as stream:
        if stream.read(_BUFFER).lstrip().startswith("["):
            return "item"
    outline = _outline(file)
    if outline is None or outline.is_frame():
        return _ROOT
    of_objects = [path for path, kind in outline.lists.items() if kind == "start_map"]
    lists = of_objects or [path for path in outline.lists if path in _USUAL_PLAIN_LISTS]
    usual = [path for path in lists if path.rpartition(".")[2].lower() in _USUAL_LISTS]
    candidates = usual or lists
    if len(candidates) > 1:
        raise InputError(f"{file.name} holds several lists: {listing(lists)}. Keep only the one with the texts.")
    return f"{candidates[0]}.item" if candidates else _ROOT


def _outline(file: InputFile) -> _Outline | None:
    """Return None if the first object is itself a record, as are any that follow."""
    import ijson

    outline = _Outline()
    previous = (_ROOT, "")  # the last path and event
    member = ""  # the key of the document that is being read
    with _parser_input(file) as stream:
        events = ijson.parse(stream, buf_size=_BUFFER, multiple_values=True)
        for path, event, value in events:
            if (path, event) == ("text", "string"):
                return None
            if (path, event) == (_ROOT, "end_map"):
                break
            if previous == (_ROOT, "map_key"):
                outline.members[event] += 1
                member = path
            elif event == "map_key" and path and previous == (member, "start_map"):
                outline.first_keys.add(value)
            if event == "start_array":
                _measure_list(events, path, outline)
            previous = (path, event)
    return outline


def _measure_list(events: Iterator[tuple[str, str, Any]], list_path: str, outline: _Outline) -> None:
    """Consume the events of a list that has just started, and add its kind and its length to the outline."""
    item_path = f"{list_path}.item"
    for path, event, _ in events:
        outline.lists.setdefault(list_path, event)
        if path == list_path:
            return
        if path == item_path and event not in ("map_key", "end_map", "end_array"):
            outline.lengths[list_path] += 1
