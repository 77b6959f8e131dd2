"""The ClassLabel of Hugging Face's `datasets`: Parquet holds its numbers, and the file's metadata their names."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from affineur.errors import InputError
from affineur.files.label_cells import LabelCell

_UNLABELLED = "-1"


def declared_classes(metadata: dict[bytes, bytes] | None) -> dict[str, tuple[str, ...]]:
    """Return the names of the classes, by column or dotted path."""
    if not metadata or b"huggingface" not in metadata:
        return {}
    description = json.loads(metadata[b"huggingface"])
    return dict(_class_labels(description.get("info", {}).get("features"), ()))


def _class_labels(feature: Any, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(feature, list):
        for inner in feature:
            yield from _class_labels(inner, path)
    elif not isinstance(feature, dict):
        return
    elif feature.get("_type") == "ClassLabel":
        yield ".".join(path), tuple(map(str, feature["names"]))
    elif isinstance(feature.get("_type"), str):  # List, LargeList and Sequence hold a feature
        yield from _class_labels(feature.get("feature"), path)
    else:
        for name, inner in feature.items():
            yield from _class_labels(inner, (*path, name))


def class_numbers(cell: LabelCell, classes: Sequence[str]) -> tuple[str, ...] | None:
    """Return the numbers in a parsed cell, or None if it is not labelled."""
    given = (cell,) if isinstance(cell, str) else cell
    numbers = tuple(number for number in given if number != _UNLABELLED)
    for number in numbers:
        if not (number.isdecimal() and int(number) < len(classes)):
            raise InputError(f"holds the class {number!r}, but the file names {len(classes)}. Export it again.")
    return numbers if numbers or not given else None
