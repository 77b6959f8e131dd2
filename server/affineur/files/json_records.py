"""JSON and JSON Lines, both streamed."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TextIO

from affineur.errors import InputError, TooLargeError
from affineur.files import label_studio
from affineur.files.names import listing
from affineur.files.source import Source
from affineur.files.table import Cells, Table, as_json

_MAX_KEYS = 16_384  # a worksheet's width
_USUAL_LISTS = {"tickets", "issues", "data", "items", "records", "results", "rows"}
_BUFFER = 1 << 20  # a string is scanned again for each buffer that it spans

Values = Iterator[tuple[int, Any]]


def read_json(source: Source, first_character: str) -> Table:
    """Go through the file once for its keys, since any record may be the first to have one, then stream it."""
    prefix = "item" if first_character == "[" else _find_list(source)
    unit = "line" if prefix is None else "record"

    def records() -> Iterator[tuple[int, Cells]]:
        for number, value in _lines(source) if prefix is None else _items(source, prefix):
            if not isinstance(value, dict | str | None):
                raise InputError(f'{source.name}, {unit} {number} should be an object such as {{"text": "…"}}.')
            yield number, value if isinstance(value, dict) else {"text": value}

    names: dict[str, None] = {}
    nested: dict[str, None] = {}
    controls: dict[str, None] = {}
    total = 0
    for _, record in records():
        total += 1
        if label_studio.is_task(record):
            controls |= dict.fromkeys(label_studio.choices(record))
            record = label_studio.flatten(record, tuple(controls))
        names |= dict.fromkeys(record)
        if len(nested) < _MAX_KEYS:
            nested |= dict.fromkeys(_paths(record))
        if len(names) > _MAX_KEYS:
            raise TooLargeError(f"{source.name} has over {_MAX_KEYS:,} different keys. Give a list of like objects.")
    labels = tuple(controls)
    flat = ((n, label_studio.flatten(r, labels) if label_studio.is_task(r) else r) for n, r in records())
    return Table(list(names), flat, total, unit, nested=tuple(nested), label_names=labels)


def _paths(record: Cells, depth: int = 2) -> Iterator[str]:
    for outer, value in record.items():
        if depth and isinstance(value, dict):
            yield from (f"{outer}.{inner}" for inner in (*value, *_paths(value, depth - 1)))


def _lines(source: Source) -> Values:
    with source.text() as stream:
        for number, line in enumerate(stream, 1):
            if line.isspace():
                continue
            try:
                value = json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
                message = f"{source.name}, line {number} is not JSON: {cause}. Write one whole object a line."
                raise InputError(message) from error
            yield number, value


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
            raise InputError(f"{problem}. Look for NaN, a comment or a stray comma, or export it again.") from error


def _items(source: Source, prefix: str) -> Values:
    import ijson

    number = 0
    with _utf8(source, lambda: f" at record {number + 1}") as stream:
        for number, value in enumerate(ijson.items(stream, prefix, buf_size=_BUFFER, multiple_values=True), 1):
            yield number, value


def _find_list(source: Source) -> str | None:
    """Return the path to the records of a file that starts with an object, or None if it is JSON Lines."""
    import ijson

    if source.suffix in (".jsonl", ".ndjson"):
        return None
    with source.text() as stream:
        lines = stream.read(_BUFFER).split("\n", 1)
    if len(lines) == 2 and lines[0].rstrip().endswith("}") and lines[1].lstrip().startswith("{"):
        return None
    lists: dict[str, str] = {}  # path -> the kind of its first element
    opened = None
    with _utf8(source) as stream:
        for path, event, _ in ijson.parse(stream, buf_size=_BUFFER, multiple_values=True):
            if opened is not None and not any(opened.startswith(f"{outer}.item") for outer in lists):
                lists[opened] = event
            opened = path if event == "start_array" else None
            if (path, event) == ("text", "string"):
                return ""  # the object is itself a record, and so are any that follow
            if (path, event) == ("", "end_map"):
                break
    found = [path for path in lists if lists[path] == "start_map"]
    found = found or [path for path in lists if path in {"texts", "textes", *_USUAL_LISTS}]
    usual = [path for path in found if path.rpartition(".")[2].lower() in _USUAL_LISTS]
    if len(usual or found) > 1:
        raise InputError(f"{source.name} holds several lists: {listing(found)}. Keep only the one with the texts.")
    return f"{(usual or found)[0]}.item" if found else ""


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
