"""A model's classes, and true labels as arrays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affineur.arrays import Ints
from affineur.texts import Examples

_NUMBER = re.compile(r"(?:LABEL_)?(-?\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class OrderedExamples(Examples):
    """Examples from a file that declares its classes."""

    classes: tuple[str, ...]


def class_names(examples: Examples) -> list[str]:
    """Return the labels that the examples use, in the order that a model should give its classes.

    That is the file's own order where it declares one. Otherwise numbers come first, by value, and then names.
    """
    used = {label for row in examples.labels for label in row}
    declared = dict.fromkeys(examples.classes if isinstance(examples, OrderedExamples) else ())
    return [label for label in declared if label in used] + sorted(used - declared.keys(), key=_numbers_first)


def _numbers_first(label: str) -> tuple[float, str]:
    number = _NUMBER.fullmatch(label)
    return float(number[1]) if number else np.inf, label


def encode_labels(rows: Sequence[Sequence[str]], labels: Sequence[str], multi_label: bool) -> Ints:
    """Return each row's class [rows], or whether it has each label [rows, labels] in a multi-label task."""
    if multi_label:
        return np.array([[label in row for label in labels] for row in rows], np.int64).reshape(-1, len(labels))
    index = {label: at for at, label in enumerate(labels)}
    return np.array([index[row[0]] for row in rows], np.int64)
