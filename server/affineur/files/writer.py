"""Writes rows as they come, and puts the file in place only when it is whole."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, TextIO

from affineur.bundle.replacing import replacing_file
from affineur.errors import InputError
from affineur.files.formats.delimited import write_delimited
from affineur.files.formats.json_records import write_json, write_json_lines
from affineur.files.formats.parquet import write_parquet
from affineur.files.formats.workbook import write_workbook
from affineur.files.source import STANDARD_STREAM
from affineur.files.table import Cells, Layout

EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet")
Write = Callable[[Cells], object]


@contextmanager
def write_rows(path: Path, columns: Sequence[str], layout: Layout | None = None) -> Iterator[Write]:
    """Yield a function that writes one row, in the format of the extension; `-` is JSON Lines on standard output.

        with write_rows(path, ["id", "text", "label"]) as write:
            write({"id": "007", "text": "…", "label": "refund"})

    The file appears when the block ends; after an error or an interruption, an earlier file is untouched.
    `columns` is the header of a table, where a row's missing cells are empty; JSON formats write each row as it is.
    Lists and objects become JSON in CSV and xlsx, and text never becomes a formula. `layout` is that of the `Rows`
    being copied, if any.
    """
    if path == STANDARD_STREAM:
        sys.stdout.flush()
        with _utf8(sys.stdout.buffer) as stream, write_json_lines(stream) as write:
            yield write
        return
    if path.suffix.lower() not in EXTENSIONS:
        raise InputError(f"Cannot tell which format to write from {path}. End its name with {', '.join(EXTENSIONS)}.")
    with _atomic(path) as file, _writer(file, path.suffix.lower(), columns, layout or Layout()) as write:
        yield write


@contextmanager
def _writer(file: BinaryIO, suffix: str, columns: Sequence[str], layout: Layout) -> Iterator[Write]:
    writer: AbstractContextManager[Write]
    with _utf8(file) as stream:
        if suffix == ".xlsx":
            writer = write_workbook(file, columns, layout)
        elif suffix == ".parquet":
            writer = write_parquet(file, columns)
        elif suffix in (".csv", ".tsv"):
            writer = write_delimited(stream, columns, replace(layout, delimiter="\t") if suffix == ".tsv" else layout)
        else:
            writer = write_json(stream) if suffix == ".json" else write_json_lines(stream)
        with writer as write:
            yield write


@contextmanager
def _utf8(file: BinaryIO) -> Iterator[TextIO]:
    # Half an emoji, which JSON can hold and UTF-8 cannot, is written as its JSON escape.
    stream = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
    try:
        yield stream
    finally:
        stream.detach()


@contextmanager
def _atomic(path: Path) -> Iterator[BinaryIO]:
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    try:
        with replacing_file(path) as file:
            yield file
    except OSError as error:
        remedy = "Check the folder, its free space, and that of the temporary folder (TMPDIR)"
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}.") from error
