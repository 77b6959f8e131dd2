"""The values of a JSON or JSON Lines file that stand for its rows, wherever they are."""

import gc
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, repeat
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

from affineur.errors import InputError, TooLargeError
from affineur.files.formats.frames import frame_records
from affineur.files.names import listing
from affineur.files.source import Source

MAX_DEPTH = 100  # what reads or writes a value calls itself at each level
_USUAL_LISTS = {"tickets", "issues", "data", "items", "records", "results", "rows"}
_LINES = (".jsonl", ".ndjson")
_BUFFER = 1 << 20  # a string is scanned again for each buffer that it spans
_LONG_DIGITS = re.compile(rb"\d{2000,}")  # Python stops at 4,300, which two buffers may share
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}

Values = Iterator[tuple[int, Any]]


def find_values(source: Source, known: Collection[str]) -> tuple[Callable[[], Values], str]:
    """Return a function that streams the values, and what their numbers count."""
    with source.text() as stream:
        start = stream.read(_BUFFER).lstrip()
    if _is_json_lines(start, source.suffix):
        return lambda: _lines(source), "line"
    _check_limits(source)
    if prefix := "item" if start.startswith("[") else _find_list(source):
        return lambda: enumerate(_items(source, prefix), 1), "record"
    return lambda: enumerate((row for each in _items(source, "") for row in frame_records(each, known)), 1), "record"


def _is_json_lines(start: str, suffix: str) -> bool:
    first, _, rest = start.partition("\n")
    first, rest = first.rstrip(), rest.lstrip()
    if start.startswith("["):  # lines of cells, unless a list of records is misnamed
        return suffix in _LINES and first.endswith("]") and rest.startswith("[") and not first.startswith("[{")
    return suffix in _LINES or (first.endswith("}") and rest.startswith("{"))


def _lines(source: Source) -> Values:
    with source.text() as stream:
        for number, line in enumerate(stream, 1):
            if line.isspace():
                continue
            try:
                value = json.loads(line.lstrip("\ufeff"))
            except RecursionError:
                raise _too_deep(f"{source.name}, line {number}") from None
            except ValueError as error:
                cause = f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
                message = f"{source.name}, line {number} is not JSON: {cause}. Write one whole object a line."
                raise InputError(message) from error
            if len(line) > 2 * MAX_DEPTH and line.count("[") + line.count("{") > MAX_DEPTH and _is_too_deep(value):
                raise _too_deep(f"{source.name}, line {number}")
            yield number, value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = gc.get_referents(*level)  # what its lists and objects hold, with no loop in Python
    return any(isinstance(each, dict | list) for each in level)


def _too_deep(place: str) -> TooLargeError:
    return TooLargeError(f"{place} is nested over {MAX_DEPTH} levels deep. Give a list of flatter objects.")


def _check_limits(source: Source) -> None:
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

    with _utf8(source) as stream:
        events = ijson.basic_parse(SimpleNamespace(read=read), buf_size=_BUFFER, multiple_values=True)
        depths = accumulate(map(_STEPS.get, map(itemgetter(0), events), repeat(0)))
        try:
            if any(map(MAX_DEPTH.__lt__, depths)):
                raise _too_deep(source.name)
        except ijson.JSONError:  # reading the records will say where any other fault is
            if spoilt:
                raise


@contextmanager
def _utf8(source: Source, place: Callable[[], str] = str) -> Iterator[Any]:
    """Give the streaming parser the UTF-8 that it needs, and explain its failures."""
    import ijson

    with source.text() as stream:
        try:
            yield SimpleNamespace(read=lambda size: stream.read(size).encode())
        except ijson.JSONError as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            problem = f"{source.name} is not valid JSON{place()}: {cause.splitlines()[0].rstrip('.')}"
            remedy = "Look for NaN, a huge number, a comment or a stray comma, or export it again"
            raise InputError(f"{problem}. {remedy}.") from error
        except ArithmeticError as error:
            raise InputError(f"{source.name} holds a number with a huge exponent. Put it in quotes.") from error


def _items(source: Source, prefix: str) -> Iterator[Any]:
    import ijson

    number = 1
    with _utf8(source, lambda: f" at record {number}") as stream:
        for value in ijson.items(stream, prefix, buf_size=_BUFFER, multiple_values=True):
            yield value
            number += 1


@dataclass
class _Outline:
    """The shape of an object."""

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


def _find_list(source: Source) -> str:
    """Return the path to the records of a file that starts with an object, or "" if it holds no list of them."""
    outline = _outline(source)
    if outline is None or outline.is_frame():
        return ""
    lists = outline.lists
    found = [path for path in lists if lists[path] == "start_map"]
    found = found or [path for path in lists if path in {"texts", "textes", "values", *_USUAL_LISTS}]
    usual = [path for path in found if path.rpartition(".")[2].lower() in _USUAL_LISTS]
    if len(usual or found) > 1:
        raise InputError(f"{source.name} holds several lists: {listing(found)}. Keep only the one with the texts.")
    return f"{(usual or found)[0]}.item" if found else ""


def _outline(source: Source) -> _Outline | None:
    """Return None if the first object is itself a record, as are any that follow."""
    import ijson

    outline = _Outline()
    previous, member = ("", ""), ""
    with _utf8(source) as stream:
        events = ijson.parse(stream, buf_size=_BUFFER, multiple_values=True)
        for path, event, value in events:
            if (path, event) == ("text", "string"):
                return None
            if (path, event) == ("", "end_map"):
                break
            if previous == ("", "map_key"):
                outline.members[event] += 1
                member = path
            elif event == "map_key" and path and previous == (member, "start_map"):
                outline.first_keys.add(value)
            if event == "start_array":
                _skip_list(events, path, outline)
            previous = path, event
    return outline


def _skip_list(events: Iterator[tuple[str, str, Any]], start: str, outline: _Outline) -> None:
    item = f"{start}.item"
    for path, event, _ in events:
        outline.lists.setdefault(start, event)
        if path == start:
            return
        if path == item and event not in ("map_key", "end_map", "end_array"):
            outline.lengths[start] += 1
