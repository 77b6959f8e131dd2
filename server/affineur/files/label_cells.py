"""Label cells that hold class numbers, or lists and objects, as JSON writes them or as Python prints them."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from affineur.console import listing, plural
from affineur.errors import InputError
from affineur.files.table import as_text

LabelCell = str | tuple[str, ...]
"""The labels of a cell that lists them, or else its text, which may or may not need splitting."""

_UNLABELLED_CLASS = "-1"  # in the `datasets` library
_VALUE_KEYS = {"choices", "value", "name", "label", "labels"}
_OTHER_TASKS = {"score", "probability", "start", "start_offset"}  # the keys of a prediction, or of a span
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+\b"""
_NUMPY_ARRAY = re.compile(rf"\[\s*(?:{_ITEM})(?:\s+(?:{_ITEM}))+\s*\]")
_NUMPY_SCALAR = re.compile(rf"\bnp\.(?:str_|u?int\d+)\(({_ITEM})\)")  # as NumPy 2 prints the items of a list


def parse_cell(value: Any) -> LabelCell | None:
    """Return what a label cell says, or None if it gives no answer.

    A cell that cannot be read raises an `InputError`, whose message the caller starts with the row and the column.
    """
    if isinstance(value, str):
        value = _literal(value.strip())
    if isinstance(value, dict):
        value = _object_labels(value)
    if isinstance(value, set):
        value = sorted(value, key=as_text)
    if isinstance(value, list | tuple):
        return _listed_labels(value)
    return as_text(value).strip() or None


def class_numbers(cell: LabelCell, classes: Sequence[str]) -> tuple[str, ...] | None:
    """Return the numbers in a parsed cell of a column that has named `classes`, or None if it is not labelled."""
    given = (cell,) if isinstance(cell, str) else cell
    numbers = tuple(number for number in given if number != _UNLABELLED_CLASS)
    if given and not numbers:
        return None
    for number in numbers:
        if not (number.isdecimal() and int(number) < len(classes)):
            named = plural(len(classes), "class", "classes")
            raise InputError(f"holds the class {number!r}, but the file names {named}. Export it again.")
    return numbers


def _literal(cell: str) -> Any:
    """Return the list or the object that a text spells, or else the text."""
    if not cell.startswith(("[", "{", "('", '("', "(np.")) and cell != "()":
        return cell
    code = _NUMPY_SCALAR.sub(r"\1", cell)
    if _NUMPY_ARRAY.fullmatch(code):  # it has no commas, and Python would read ['a' 'b'] as ['ab']
        code = f"[{','.join(re.findall(_ITEM, code))}]"
    with suppress(ValueError, RecursionError):
        return json.loads(code)
    with suppress(*_NOT_A_LITERAL), warnings.catch_warnings(action="ignore"):  # it warns about backslashes
        return ast.literal_eval(code)
    return cell


def _listed_labels(items: Sequence[Any]) -> tuple[str, ...] | None:
    if all(isinstance(item, str) for item in items):
        return tuple(filter(None, map(str.strip, items)))
    if len(items) > 2 and all(item in (0, 1) for item in items):
        raise InputError("holds a row of 0 and 1, which does not name its labels. List the names of those that apply.")
    answers = [_object_labels(item) if isinstance(item, dict) else [item] for item in items]
    if answers and all(answer is None for answer in answers):
        return None
    labels = [label for answer in answers if answer for label in answer]
    if any(isinstance(label, list | tuple | set | dict) for label in labels):
        raise InputError("holds nested lists or objects, such as spans. Give a list of the whole text's labels.")
    return tuple(filter(None, (as_text(label).strip() for label in labels)))


def _object_labels(item: dict[Any, Any]) -> list[Any] | None:
    """Return the labels of an object such as {"value": "refund"} or {"refund": true, "bug": false}."""
    if item.get("status") in ("draft", "discarded"):  # Argilla's answers that were never submitted
        return None
    keys = _VALUE_KEYS.intersection(item)
    if len(keys) == 1 and _OTHER_TASKS.isdisjoint(item):
        value = item[keys.pop()]
        return value if value is None or isinstance(value, list) else [value]
    if not keys and "id" not in item and all(flag in (0, 1) for flag in item.values()):
        return [label for label, flag in item.items() if flag]
    raise InputError(
        f"holds an object with the keys {listing(map(as_text, item))}, and none of them is plainly its label. "
        "Add the key to --label-column, as in labels.name, or write the labels as text."
    )
