"""Labelled files, for training, calibration and evaluation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from affineur.errors import InputError
from affineur.files import names
from affineur.files.columns import UNSPECIFIED
from affineur.files.label_studio import was_annotated
from affineur.files.labels import (
    SEPARATORS,
    commonest_spellings,
    is_several,
    label_key,
    model_spellings,
    parse_cell,
    split,
)
from affineur.files.names import listing, obvious
from affineur.files.rows import Row, open_rows
from affineur.files.table import cell_at
from affineur.files.writer import write_rows
from affineur.progress import note
from affineur.texts import Columns, Examples, Text


@dataclass(frozen=True, slots=True)
class _Labelled:
    place: str
    text: Text
    cells: list[str | tuple[str, ...]]  # parsed; there are several when the header repeats the label's name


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
    multi-label task an empty cell or list means that no label applies, and only a null means that the row has none yet.
    """
    with open_rows(path, columns, remembered=remembered) as rows:
        source = rows.source
        if not rows.names:
            raise InputError(f"{source} is empty. It needs a text column and a label column.")
        label_column = rows.finder.label(besides=(*rows.columns.text, rows.columns.pair))
        group = rows.finder.group(label_column)
        kept, left_out = [], Counter[str]()
        for row in rows:
            cells = _label_cells(row, group)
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
    resolved = _resolve_labels(source, kept, labels, multi_label)
    return Examples([row.text for row in kept], resolved, replace(rows.columns, label=label_column))


def _label_cells(row: Row, group: list[str]) -> list[str | tuple[str, ...]]:
    """Return nothing for a row that has not been labelled."""
    cells = [parse_cell(value) for name in group if (value := cell_at(row.cells, name)) is not None]
    annotated = None if any(cells) else was_annotated(row.cells)
    return cells if annotated is None else [()] * annotated


def _resolve_labels(
    source: str, rows: list[_Labelled], labels: Sequence[str] | None, multi_label: bool
) -> list[tuple[str, ...]]:
    plain = {cell for row in rows for cell in row.cells if isinstance(cell, str) and cell}
    whole = set(map(label_key, labels or ()))
    alone = whole | set(map(label_key, plain))
    to_split = {cell for cell in plain if label_key(cell) not in whole and (multi_label or is_several(cell, alone))}

    def spelled(cell: str | tuple[str, ...]) -> tuple[str, ...]:
        return cell if isinstance(cell, tuple) else split(cell) if cell in to_split or not cell else (cell,)

    written = [[label for cell in row.cells for label in spelled(cell)] for row in rows]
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
    plain = all(len(each) == 1 and not set(each[0]) & set(SEPARATORS + "[{") for each in examples.labels)

    def cells(text: Text, labels: tuple[str, ...]) -> dict[str, Any]:
        first, second = (text, "") if isinstance(text, str) else text
        label = labels[0] if plain else list(labels)
        row: dict[str, Any] = {name: first if name in filled else "" for name in text_names}
        row |= {name: second for name in pair_names if name == columns.pair or name not in row}
        return row | {name: label for name in label_names if name == columns.label or name not in row}

    with write_rows(path, list(cells("", ("",)))) as write:
        for text, labels in zip(examples.texts, examples.labels, strict=True):
            write(cells(text, labels))


def _with_usual_name(own: Sequence[str], usual: str, tiers: names.Tiers) -> list[str]:
    return list(own) if usual in own or (len(own) == 1 and obvious(own, tiers)) else [*own, usual]
