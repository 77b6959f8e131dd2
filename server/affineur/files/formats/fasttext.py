"""fastText's format: one text a line, with its labels among its words, as in `__label__refund`."""

import re
from dataclasses import replace

from affineur.files.formats.plain_text import read_plain_text
from affineur.files.input_file import InputFile
from affineur.files.table import Cells, Table

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")  # anywhere in the line


def is_fasttext(start: str) -> bool:
    """Tell whether the start of a file holds one of fastText's labels. In a table, a delimiter would follow it."""
    return any(set(label).isdisjoint(",;|") for label in _LABEL.findall(start))


def read_fasttext(file: InputFile) -> Table:
    """Return a table with the columns `text` and `label`. A line with several labels has a list of them."""
    lines = read_plain_text(file)
    records = ((number, _cells(line["text"])) for number, line in lines.records)
    return replace(lines, names=["text", "label"], records=records)


def _cells(line: str) -> Cells:
    text = _LABEL.sub("", line).strip()
    labels = _LABEL.findall(line)
    if len(labels) == 1:
        return {"text": text, "label": labels[0]}
    return {"text": text, "label": labels or None}
