"""Reading a file in which labels are optional, and only serve to mark the off-topic rows."""

from pathlib import Path

from affineur.errors import InputError
from affineur.files.label_cells import class_numbers, parse_cell
from affineur.files.labels import model_spellings
from affineur.files.rows import Row, Rows, open_rows, read_texts
from affineur.files.table import cell_at
from affineur.types import Columns, Text


def read_texts_by_topic(
    path: Path, columns: Columns, none_label: str | None, *, remembered: Columns
) -> tuple[list[Text], list[Text]]:
    """Do as `read_texts`, but return two lists: the other texts, and then those whose only label is `none_label`."""
    if none_label is None:
        return read_texts(path, columns, remembered=remembered), []
    others: list[Text] = []
    off_topic: list[Text] = []
    with open_rows(path, columns, remembered=remembered) as rows:
        label_column = _label_column(rows)
        for row in rows:
            if row.text:
                labels = _labels(rows, row, label_column) if label_column else ()
                is_off_topic = len(labels) == 1 and model_spellings(labels, [none_label])
                (off_topic if is_off_topic else others).append(row.text)
    if not others:
        raise InputError(f"{rows.file_name} holds no text that is on topic. Check the file, and --text-column.")
    return others, off_topic


def _label_column(rows: Rows) -> str | None:
    try:
        return rows.finder.label(besides=(*rows.columns.text, rows.columns.pair))
    except InputError:  # the file has none
        return None


def _labels(rows: Rows, row: Row, column: str) -> tuple[str, ...]:
    cell = parse_cell(cell_at(row.cells, column))
    if cell is None:
        return ()
    if classes := rows.finder.table.classes.get(column):
        return tuple(classes[int(number)] for number in class_numbers(cell, classes) or ())
    return cell if isinstance(cell, tuple) else (cell,)
