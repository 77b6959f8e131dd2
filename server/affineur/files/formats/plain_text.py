"""Plain text: one text a line."""

from collections.abc import Iterator

from affineur.files.input_file import InputFile
from affineur.files.table import Table


def read_plain_text(file: InputFile) -> Table:
    """Return a table with the one column `text`. A blank line is a row too."""
    total = sum(1 for _ in _lines(file))
    records = ((number, {"text": line}) for number, line in _lines(file))
    return Table(["text"], records, total=total, unit="line")


def _lines(file: InputFile) -> Iterator[tuple[int, str]]:
    with file.text() as stream:
        for number, line in enumerate(stream, 1):
            yield number, line.rstrip("\r\n")
