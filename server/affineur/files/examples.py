"""Reading labelled files, for training, calibration and evaluation."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from affineur.console import listing, note, plural
from affineur.errors import InputError
from affineur.files.columns import UNSPECIFIED
from affineur.files.formats.label_studio import was_annotated
from affineur.files.label_cells import LabelCell, class_numbers, parse_cell
from affineur.files.labels import commonest_spellings, model_spellings
from affineur.files.rows import Row, Rows, open_rows
from affineur.files.separators import split_cells
from affineur.files.table import cell_at
from affineur.types import Columns, Examples, Text

_SORT_MAIL = "For mail, give a folder that holds a sub-folder, or an mbox, named after each label"


@dataclass(frozen=True, slots=True)
class _LabelledRow:
    place: str
    text: Text
    cells: list[LabelCell]  # there are several when the header repeats the label's name
    chosen: bool  # by a queue, whose export says so in its `origin` column


def read_examples(
    path: Path,
    columns: Columns = UNSPECIFIED,
    *,
    labels: Sequence[str] | None = None,
    multi_label: bool = False,
    remembered: Columns = UNSPECIFIED,
) -> Examples:
    """Read texts with their labels; the result's `columns` are the ones that were used. See `open_rows` for the choice.

    Labels that differ by case or spaces are one label, spelled as in `labels` (the model's) or else as most rows do.
    One that the model lacks is an error. Rows with no text or no label are left out and counted in a note; in a
    multi-label task an empty list means that no label applies, and a blank cell that the row is not labelled yet.
    """
    with open_rows(path, columns, remembered=remembered) as rows:
        file_name = rows.file_name
        if not rows.names:
            raise InputError(f"{file_name} is empty. It needs a text column and a label column.")
        label_column = rows.finder.label(besides=(*rows.columns.text, rows.columns.pair))
        classes = rows.finder.table.classes.get(label_column, ())
        labelled = _labelled_rows(rows, label_column, classes, multi_label)

    if classes:
        written = _name_classes(labelled, classes, labels)
    else:
        written = _split_labels(file_name, labelled, labels, multi_label)
    respelled = _respell(written, labels)
    if not multi_label:
        _require_one_label(file_name, labelled, respelled)
    if labels is not None:
        _require_known_labels(file_name, labelled, written, labels)
    return Examples(
        texts=[row.text for row in labelled],
        labels=respelled,
        columns=replace(rows.columns, label=label_column),
        classes=classes,
        chosen=tuple(row.text for row in labelled if row.chosen),
    )


def _labelled_rows(rows: Rows, label_column: str, classes: Sequence[str], multi_label: bool) -> list[_LabelledRow]:
    """Return the rows that have both a text and a label. A note counts the others."""
    label_names = rows.finder.with_repeats(label_column)
    labelled = []
    left_out = Counter[str]()
    for row in rows:
        try:
            cells = _label_cells(row, label_names, classes)
        except InputError as error:
            raise InputError(f"{rows.file_name}, {row.place}: {label_column!r} {error}") from None
        if not row.text:
            left_out["no text"] += 1
        elif any(cells) or (cells and multi_label):  # only a multi-label row may say that no label applies
            labelled.append(_LabelledRow(row.place, row.text, cells, _was_chosen(row)))
        else:
            left_out["no label"] += 1
    reasons = " and ".join(f"{count:,} with {reason}" for reason, count in left_out.items())
    if not labelled:
        problem = f"has no row with both a text and a label ({reasons or 'no rows'})"
        remedy = _SORT_MAIL if rows.finder.table.is_mail else "Check --text-column and --label-column"
        raise InputError(f"{rows.file_name} {problem}. {remedy}.")
    if left_out:
        total = left_out.total() + len(labelled)
        note(f"{rows.file_name}: left out {left_out.total():,} of {plural(total, 'row')}, {reasons}.")
    return labelled


def _was_chosen(row: Row) -> bool:
    return any(
        name.casefold() == "origin" and str(cell).strip().casefold() == "active" for name, cell in row.cells.items()
    )


def _label_cells(row: Row, label_names: list[str], classes: Sequence[str]) -> list[LabelCell]:
    """Return the label cells of a row that give an answer. There are none if it has not been labelled."""
    parsed = [parse_cell(cell_at(row.cells, name)) for name in label_names]
    if classes:
        parsed = [class_numbers(cell, classes) for cell in parsed if cell is not None]
    cells = [cell for cell in parsed if cell is not None]
    if classes or any(cells):
        return cells
    annotated = was_annotated(row.cells)
    if annotated is None:
        return cells
    return [()] if annotated else []


def _name_classes(rows: list[_LabelledRow], classes: Sequence[str], labels: Sequence[str] | None) -> list[list[str]]:
    """Give each class number its name, unless the model knows the numbers and not the names."""
    numbers_by_row = [[number for cell in row.cells for number in cell] for row in rows]
    names = {number: classes[int(number)] for numbers in numbers_by_row for number in numbers}

    def are_known(found: Collection[str]) -> bool:
        return model_spellings(found, labels or ()).keys() == set(found)

    if are_known(names.keys()) and not are_known(names.values()):
        return numbers_by_row
    return [[names[number] for number in numbers] for numbers in numbers_by_row]


def _split_labels(
    file_name: str, rows: list[_LabelledRow], labels: Sequence[str] | None, multi_label: bool
) -> list[list[str]]:
    """Return each row's labels as they are written, with cells such as `a|b` taken apart."""
    text_cells = {cell for row in rows for cell in row.cells if isinstance(cell, str)}
    parts = split_cells(text_cells, labels or (), multi_label)

    def labels_in(cell: LabelCell) -> tuple[str, ...]:
        return cell if isinstance(cell, tuple) else parts.get(cell, (cell,))

    written = [[label for cell in row.cells for label in labels_in(cell)] for row in rows]
    if multi_label and text_cells and labels is None and max(map(len, written)) < 2:
        note(f"{file_name}: no row has several labels. If some should, separate them with | or a comma.")
    return written


def _respell(written: list[list[str]], labels: Sequence[str] | None) -> list[tuple[str, ...]]:
    """Spell each label as the model does, or else as most rows do. A row keeps each of its labels once."""
    found = [label for row in written for label in row]
    spellings = commonest_spellings(found) if labels is None else model_spellings(found, labels)
    return [tuple(dict.fromkeys(spellings.get(label, label) for label in row)) for row in written]


def _require_one_label(file_name: str, rows: list[_LabelledRow], respelled: list[tuple[str, ...]]) -> None:
    for row, labels in zip(rows, respelled, strict=True):
        if len(labels) > 1:
            raise InputError(
                f"{file_name}, {row.place} has several labels ({listing(labels)}), but this task takes one for each "
                "text. Keep one, or train with --multi-label."
            )


def _require_known_labels(
    file_name: str, rows: list[_LabelledRow], written: list[list[str]], labels: Sequence[str]
) -> None:
    found = {label for row in written for label in row}
    unknown = found - model_spellings(found, labels).keys()
    for row, row_labels in zip(rows, written, strict=True):
        if unknown.intersection(row_labels):
            raise InputError(
                f"{file_name} has labels that the model lacks, the first at {row.place}: {listing(sorted(unknown))}. "
                f"The file's labels are {listing(sorted(found))}. The model's are {listing(labels)}. "
                "Correct the file, choose another --label-column, or name the model's classes with `export --labels`."
            )
