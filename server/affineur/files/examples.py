"""Labelled files, for training, calibration and evaluation."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from affineur.console import note
from affineur.errors import InputError
from affineur.files import names
from affineur.files.columns import UNSPECIFIED
from affineur.files.formats.class_labels import class_numbers
from affineur.files.formats.label_studio import was_annotated
from affineur.files.label_cells import LabelCell, parse_cell
from affineur.files.labels import commonest_spellings, model_spellings
from affineur.files.names import listing, obvious
from affineur.files.rows import Row, open_rows
from affineur.files.separators import split_cells
from affineur.files.table import cell_at
from affineur.files.writer import write_rows
from affineur.types import Columns, Examples, Text


@dataclass(frozen=True, slots=True)
class _Labelled:
    place: str
    text: Text
    cells: list[LabelCell]  # there are several when the header repeats the label's name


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
        source = rows.source
        if not rows.names:
            raise InputError(f"{source} is empty. It needs a text column and a label column.")
        label_column = rows.finder.label(besides=(*rows.columns.text, rows.columns.pair))
        group = rows.finder.group(label_column)
        classes = rows.finder.table.classes.get(label_column, ())
        kept, left_out = [], Counter[str]()
        for row in rows:
            try:
                cells = _label_cells(row, group, classes)
            except InputError as error:
                raise InputError(f"{source}, {row.place}: {label_column!r} {error}") from None
            if row.text and cells and (multi_label or any(cells)):
                kept.append(_Labelled(row.place, row.text, cells))
            else:
                left_out["no label" if row.text else "no text"] += 1
    reasons = " and ".join(f"{count:,} with {reason}" for reason, count in left_out.items())
    if not kept:
        found = f"has no row with both a text and a label ({reasons or 'no rows'})"
        raise InputError(f"{source} {found}. Check --text-column and --label-column.")
    if left_out:
        note(f"{source}: left out {left_out.total():,} of {left_out.total() + len(kept):,} rows, {reasons}.")
    written = _named_classes(kept, classes, labels) if classes else _split_labels(source, kept, labels, multi_label)
    resolved = _resolve_labels(source, kept, written, labels, multi_label)
    texts, used = [row.text for row in kept], replace(rows.columns, label=label_column)
    return Examples(texts, resolved, used, classes or ())


def _label_cells(row: Row, group: list[str], classes: Sequence[str]) -> list[LabelCell]:
    """Return nothing for a row that has not been labelled."""
    cells = [cell for name in group if (cell := parse_cell(cell_at(row.cells, name))) is not None]
    if classes:
        return [numbers for cell in cells if (numbers := class_numbers(cell, classes)) is not None]
    annotated = None if any(cells) else was_annotated(row.cells)
    return cells if annotated is None else [()] * annotated


def _named_classes(rows: list[_Labelled], classes: Sequence[str], labels: Sequence[str] | None) -> list[list[str]]:
    """Give each number its name, unless the model knows the numbers and not the names."""
    numbers = [[number for cell in row.cells for number in cell] for row in rows]
    names = {number: classes[int(number)] for each in numbers for number in each}

    def are_known(found: Collection[str]) -> bool:
        return model_spellings(found, labels or ()).keys() == set(found)

    if are_known(names.keys()) and not are_known(names.values()):
        return numbers
    return [[names[number] for number in each] for each in numbers]


def _split_labels(
    source: str, rows: list[_Labelled], labels: Sequence[str] | None, multi_label: bool
) -> list[list[str]]:
    plain = {cell for row in rows for cell in row.cells if isinstance(cell, str)}
    parts = split_cells(plain, labels or (), multi_label)

    def listed(cell: LabelCell) -> tuple[str, ...]:
        return cell if isinstance(cell, tuple) else parts.get(cell, (cell,))

    written = [[label for cell in row.cells for label in listed(cell)] for row in rows]
    if multi_label and plain and labels is None and all(len(each) < 2 for each in written):
        note(f"{source}: no row has several labels. If some should, separate them with | or a comma.")
    return written


def _resolve_labels(
    source: str, rows: list[_Labelled], written: list[list[str]], labels: Sequence[str] | None, multi_label: bool
) -> list[tuple[str, ...]]:
    found = [label for each in written for label in each]
    spellings = commonest_spellings(found) if labels is None else model_spellings(found, labels)
    resolved = [tuple(dict.fromkeys(spellings.get(label, label) for label in each)) for each in written]
    for row, each in zip(rows, resolved, strict=True):
        if len(each) > 1 and not multi_label:
            raise InputError(
                f"{source}, {row.place} has several labels ({listing(each)}), but this task takes one for each text. "
                "Keep one, or train with --multi-label."
            )
    if unknown := set(found) - spellings.keys():
        first = next(row.place for row, each in zip(rows, written, strict=True) if unknown.intersection(each))
        raise InputError(
            f"{source} has labels that the model lacks, the first at {first}: {listing(sorted(unknown))}. "
            f"The file's labels are {listing(sorted(set(found)))}. The model's are {listing(labels or ())}. "
            "Correct the file, choose another --label-column, or name the model's classes with `export --labels`."
        )
    return resolved


def write_examples(path: Path, examples: Examples) -> None:
    """Write a file that `read_examples` reads back the same, with or without `remembered=examples.columns`.

    Columns keep their names. Joined ones cannot be taken apart again: the first holds the whole text and the others
    are empty. Where those names alone would not be found, `text`, `text_pair` or `label` repeats the value.
    """
    columns = examples.columns
    text_names = _with_usual_name(columns.text, "text", names.TEXT)
    filled = {"text"} if "text" in columns.text else {text_names[0], "text"}
    paired = columns.pair is not None or any(isinstance(text, tuple) for text in examples.texts)
    pair_names = _with_usual_name([columns.pair] if columns.pair else [], "text_pair", names.PAIR) if paired else []
    label_names = _with_usual_name([columns.label] if columns.label else [], "label", names.LABEL)
    plain = _needs_no_lists(examples.labels)

    def cells(text: Text, labels: tuple[str, ...]) -> dict[str, Any]:
        first, second = (text, "") if isinstance(text, str) else text
        label = labels[0] if plain else list(labels)
        row: dict[str, Any] = {name: first if name in filled else "" for name in text_names}
        row |= {name: second for name in pair_names if name == columns.pair or name not in row}
        return row | {name: label for name in label_names if name == columns.label or name not in row}

    with write_rows(path, list(cells("", ("",)))) as write:
        for text, labels in zip(examples.texts, examples.labels, strict=True):
            write(cells(text, labels))


def _needs_no_lists(labels: list[tuple[str, ...]]) -> bool:
    """Tell whether each row has one label, which would be read back whole from a cell of text."""
    used = {label for each in labels for label in each}
    if any(len(each) != 1 for each in labels) or any(label.startswith(("[", "{", "(")) for label in used):
        return False
    return not split_cells(used, (), multi_label=True) and not split_cells(used, (), multi_label=False)


def _with_usual_name(own: Sequence[str], usual: str, tiers: names.Tiers) -> list[str]:
    return list(own) if usual in own or (len(own) == 1 and obvious(own, tiers)) else [*own, usual]
