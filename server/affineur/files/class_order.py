"""The order in which a new model gives its classes."""

import math
import re

from affineur.types import Examples

_NUMBER = re.compile(r"(?:LABEL_)?(-?\d+(?:\.\d+)?)")


def class_names(examples: Examples) -> list[str]:
    """Return the labels that the examples use, in the order that a model should give its classes.

    That is the file's own order where it declares one. Otherwise numbers come first, by value, and then names.
    """
    used = {label for row in examples.labels for label in row}
    declared = [label for label in dict.fromkeys(examples.classes) if label in used]
    return declared + sorted(used.difference(declared), key=_numbers_first)


def _numbers_first(label: str) -> tuple[float, str]:
    number = _NUMBER.fullmatch(label)
    value = float(number[1]) if number else math.inf
    return value, label
