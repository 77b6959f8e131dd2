"""Several labels in one cell of text."""

import csv
import re
from collections.abc import Collection, Iterable

from affineur.files.labels import label_key

# The first of these that a cell holds is its separator.
_SEPARATORS = [
    re.compile(r"\|"),
    re.compile(r";#"),  # SharePoint
    re.compile(r";"),
    re.compile(r"[\r\n\t]"),
    re.compile(r"(?<=\S)#(?=\w)"),  # doccano; "C#" and "bug #2" stay whole
    re.compile(r","),
]
_DOUBTFUL_SEPARATORS = [re.compile(pattern) for pattern in (r"/", r"\+", r"&", r"\s")]  # more often part of a label
_UNQUOTED_LIST = re.compile(r"[\[{]([^\[\]{}\r\n]*)[\]}]")  # {a,b} from PostgreSQL, [a, b] from Java


def split_cells(cells: Collection[str], labels: Iterable[str], multi_label: bool) -> dict[str, tuple[str, ...]]:
    """Map each cell of a column that holds several labels to those labels. The model's `labels` are never split."""
    parts = {cell: _split(cell) for cell in cells}
    whole = set(map(label_key, labels))
    if multi_label:  # `Account, other` is one label where `Account, other|bug` is found
        whole.update(label_key(part) for cell in cells if parts[cell] != (cell,) for part in parts[cell])
    known = whole.union(map(label_key, cells))
    found = {}
    for cell in cells:
        if label_key(cell) in whole:
            continue
        if multi_label:
            found[cell] = parts[cell] if parts[cell] != (cell,) else _split_into_known(cell, known)
        elif _is_several(cell, parts[cell], known):
            found[cell] = parts[cell]
    return {cell: cell_labels for cell, cell_labels in found.items() if cell_labels != (cell,)}


def _split(cell: str) -> tuple[str, ...]:
    if unquoted := _UNQUOTED_LIST.fullmatch(cell):
        [items] = csv.reader([unquoted[1]], skipinitialspace=True)
        return _stripped(items)
    for separator in _SEPARATORS:
        if separator.search(cell):
            return _stripped(separator.split(cell))
    return (cell,)


def _split_into_known(cell: str, known: set[str]) -> tuple[str, ...]:
    for separator in _DOUBTFUL_SEPARATORS:
        parts = _stripped(separator.split(cell))
        if len(parts) > 1 and known.issuperset(map(label_key, parts)):
            return parts
    return (cell,)


def _is_several(cell: str, parts: tuple[str, ...], known: set[str]) -> bool:
    """In a single-label task, tell `a,b` from one label such as `Billing, other`: its parts are labels too."""
    if len(parts) < 2:
        return False
    are_labels = [label_key(part) in known for part in parts]
    is_from_doccano = "#".join(parts) == cell and any(are_labels)
    return "|" in cell or all(are_labels) or is_from_doccano


def _stripped(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, parts)))
