"""One text a line: bare, or with fastText's labels."""

import re
from collections.abc import Iterator

from affineur.files.source import Source
from affineur.files.table import Cells, Table

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")  # anywhere in the line


def is_fasttext(start: str) -> bool:
    """In a table, a delimiter would follow the label."""
    return any(set(label).isdisjoint(",;|") for label in _FASTTEXT_LABEL.findall(start))


def read_lines(source: Source) -> Table:
    records = ((number, {"text": line}) for number, line in _lines(source))
    return Table(["text"], records, _count(source), "line")


def read_fasttext(source: Source) -> Table:
    records = ((number, _fasttext_cells(line)) for number, line in _lines(source))
    return Table(["text", "label"], records, _count(source), "line")


def _fasttext_cells(line: str) -> Cells:
    labels = _FASTTEXT_LABEL.findall(line)
    return {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": labels[0] if len(labels) == 1 else labels or None}


def _count(source: Source) -> int:
    return sum(1 for _ in _lines(source))


def _lines(source: Source) -> Iterator[tuple[int, str]]:
    with source.text() as stream:
        for number, line in enumerate(stream, 1):
            yield number, line.rstrip("\r\n")
