"""Several labels in one cell of text."""

import csv
import re
from collections.abc import Collection, Iterable

from affineur.files.labels import label_key

# The first one that a cell holds is its separator. SharePoint writes ;# and doccano #, which C# and "bug #2" are not.
_SEPARATORS = [re.compile(each) for each in (r"\|", r";#", r";", r"[\r\n\t]", r"(?<=\S)#(?=\w)", r",")]
_DOUBTFUL = [re.compile(each) for each in (r"/", r"\+", r"&", r"\s")]  # more often part of a label
_UNQUOTED_LIST = re.compile(r"[\[{]([^\[\]{}\r\n]*)[\]}]")  # {a,b} from PostgreSQL, [a, b] from Java


def split_cells(cells: Collection[str], labels: Iterable[str], multi_label: bool) -> dict[str, tuple[str, ...]]:
    """Map the cells of a column that hold several labels to those. `labels` are known to be whole: the model's."""
    parts = {cell: _split(cell) for cell in cells}
    listed = (part for cell in cells if parts[cell] != (cell,) for part in parts[cell])
    whole = set(map(label_key, labels))
    if multi_label:
        whole.update(map(label_key, listed))  # `Account, other` is one label where `Account, other|bug` is found
    known = whole.union(map(label_key, cells))
    found = {}
    for cell in cells:
        if label_key(cell) in whole:
            continue
        if multi_label:
            found[cell] = parts[cell] if parts[cell] != (cell,) else _split_into_known(cell, known)
        elif _is_several(cell, parts[cell], known):
            found[cell] = parts[cell]
    return {cell: each for cell, each in found.items() if each != (cell,)}


def _split(cell: str) -> tuple[str, ...]:
    if inside := _UNQUOTED_LIST.fullmatch(cell):
        return _stripped(next(csv.reader([inside[1]], skipinitialspace=True)))
    return next((_stripped(each.split(cell)) for each in _SEPARATORS if each.search(cell)), (cell,))


def _split_into_known(cell: str, known: set[str]) -> tuple[str, ...]:
    for separator in _DOUBTFUL:
        parts = _stripped(separator.split(cell))
        if len(parts) > 1 and known.issuperset(map(label_key, parts)):
            return parts
    return (cell,)


def _is_several(cell: str, parts: tuple[str, ...], known: set[str]) -> bool:
    """Tell `a,b` from one label such as `Billing, other`: its parts are labels too."""
    are_labels = [label_key(part) in known for part in parts]
    return len(parts) > 1 and ("|" in cell or all(are_labels) or ("#".join(parts) == cell and any(are_labels)))


def _stripped(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, parts)))
