"""Writes rows as they come, and puts the file in place only when it is whole."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from affineur.bundle.replacing import replacing_file
from affineur.errors import InputError
from affineur.files import names
from affineur.files.formats.delimited import write_delimited
from affineur.files.formats.json_document import write_json
from affineur.files.formats.json_lines import write_json_lines
from affineur.files.formats.parquet import write_parquet
from affineur.files.formats.workbook import write_workbook
from affineur.files.input_file import STANDARD_STREAM
from affineur.files.separators import split_cells
from affineur.files.table import Layout, WriteRow
from affineur.types import Examples, Text

JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")
EXTENSIONS = (".csv", ".tsv", *JSON_EXTENSIONS, ".xlsx", ".parquet")
# Half an emoji, which JSON can hold and UTF-8 cannot, is written as its JSON escape.
_UTF8: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}


@contextmanager
def write_rows(path: Path, columns: Sequence[str], layout: Layout | None = None) -> Iterator[WriteRow]:
    """Yield a function that writes one row, in the format of the extension; `-` is JSON Lines on standard output.

        with write_rows(path, ["id", "text", "label"]) as write:
            write({"id": "007", "text": "…", "label": "refund"})

    The file appears when the block ends; after an error or an interruption, an earlier file is untouched.
    `columns` is the header of a table, where a row's missing cells are empty; JSON formats write each row as it is.
    Lists and objects become JSON in CSV and xlsx, and text never becomes a formula. `layout` is that of the `Rows`
    being copied, if any.
    """
    if path == STANDARD_STREAM:
        with _standard_output() as stream, write_json_lines(stream) as write:
            yield write
        return
    suffix = path.suffix.lower()
    if suffix not in EXTENSIONS:
        raise InputError(f"Cannot tell which format to write from {path}. End its name with {', '.join(EXTENSIONS)}.")
    with _output_file(path) as binary, _format_writer(binary, suffix, columns, layout or Layout()) as write:
        yield write


@contextmanager
def _format_writer(binary: BinaryIO, suffix: str, columns: Sequence[str], layout: Layout) -> Iterator[WriteRow]:
    writer: AbstractContextManager[WriteRow]
    # A stream that could also read would reset its decoder after every row.
    with open(binary.fileno(), "w", closefd=False, **_UTF8) as stream:
        match suffix:
            case ".xlsx":
                writer = write_workbook(binary, columns, layout)
            case ".parquet":
                writer = write_parquet(binary, columns)
            case ".csv":
                writer = write_delimited(stream, columns, layout)
            case ".tsv":
                writer = write_delimited(stream, columns, replace(layout, delimiter="\t"))
            case ".json":
                writer = write_json(stream)
            case _:
                writer = write_json_lines(stream)
        with writer as write:
            yield write


@contextmanager
def _standard_output() -> Iterator[TextIO]:
    """Yield standard output as UTF-8, whatever the locale."""
    sys.stdout.flush()
    stream = io.TextIOWrapper(sys.stdout.buffer, **_UTF8)
    try:
        yield stream
    finally:
        stream.detach()


@contextmanager
def _output_file(path: Path) -> Iterator[BinaryIO]:
    """Replace a file, and explain any failure of the disk."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    try:
        with replacing_file(path) as binary:
            yield binary
    except OSError as error:
        remedy = "Check the folder, its free space, and that of the temporary folder (TMPDIR)"
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}.") from error


def write_examples(path: Path, examples: Examples) -> None:
    """Write a file that `read_examples` reads back the same, with or without `remembered=examples.columns`.

    Columns keep their names. Joined ones cannot be taken apart again: the first holds the whole text and the others
    are empty. Where those names alone would not be found, `text`, `text_pair` or `label` repeats the value.
    """
    columns = examples.columns
    text_names = _with_usual_name(columns.text, "text", names.TEXT)
    whole_text_names = {"text"} if "text" in columns.text else {text_names[0], "text"}
    pair_names = []
    if columns.pair is not None or any(isinstance(text, tuple) for text in examples.texts):
        pair_names = _with_usual_name([columns.pair] if columns.pair else [], "text_pair", names.PAIR)
    label_names = _with_usual_name([columns.label] if columns.label else [], "label", names.LABEL)
    as_lists = _needs_lists(examples.labels)

    def cells(text: Text, labels: tuple[str, ...]) -> dict[str, Any]:
        first, second = (text, "") if isinstance(text, str) else text
        label = list(labels) if as_lists else labels[0]
        row: dict[str, Any] = {name: first if name in whole_text_names else "" for name in text_names}
        # A usual name that was added never takes the place of one of the examples' own columns.
        row |= {name: second for name in pair_names if name == columns.pair or name not in row}
        row |= {name: label for name in label_names if name == columns.label or name not in row}
        return row

    header = list(dict.fromkeys([*text_names, *pair_names, *label_names]))
    with write_rows(path, header) as write:
        for text, labels in zip(examples.texts, examples.labels, strict=True):
            write(cells(text, labels))


def _needs_lists(labels_by_row: list[tuple[str, ...]]) -> bool:
    """Tell whether some row's labels would be read back differently from a cell of plain text."""
    if any(len(labels) != 1 for labels in labels_by_row):
        return True
    used = {label for (label,) in labels_by_row}
    if any(label.startswith(("[", "{", "(")) for label in used):
        return True
    return bool(split_cells(used, (), multi_label=True) or split_cells(used, (), multi_label=False))


def _with_usual_name(own: Sequence[str], usual: str, tiers: names.Tiers) -> list[str]:
    """Return the columns of a role, and the `usual` name too if a reader would not find them unaided."""
    if usual in own or (len(own) == 1 and names.best_matches(own, tiers)):
        return list(own)
    return [*own, usual]
