"""From the cells of a label column to the labels that they mean."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from affineur.files.table import as_text

SEPARATORS = "|;,"  # the first one that a cell holds is its separator


def label_key(label: str) -> str:
    """Return what two spellings of one label share."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


def parse_cell(value: Any) -> str | tuple[str, ...]:
    """Return the labels of a cell that lists them, or else its text, which may or may not need splitting."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):  # pandas writes lists as ['a', 'b']
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value = parse(value.strip())
                break
    if isinstance(value, dict) and "choices" in value:  # Label Studio
        value = value["choices"]
    if isinstance(value, list | tuple):
        return tuple(filter(None, (as_text(each).strip() for each in value)))
    return as_text(value).strip()


def split(cell: str) -> tuple[str, ...]:
    separator = next((each for each in SEPARATORS if each in cell), "|")
    return tuple(filter(None, map(str.strip, cell.split(separator))))


def is_several(cell: str, alone: Collection[str]) -> bool:
    """Tell `a,b` from one label such as `Billing, other`: its parts are labels too. `alone` holds the labels' keys."""
    parts = split(cell)
    return len(parts) > 1 and ("|" in cell or all(label_key(part) in alone for part in parts))


def commonest_spellings(found: Iterable[str]) -> dict[str, str]:
    """Map each spelling to the commonest one of its label."""
    counts = Counter(found)
    best = {label_key(spelling): spelling for spelling, _ in reversed(counts.most_common())}
    return {spelling: best[label_key(spelling)] for spelling in counts}


def model_spellings(found: Iterable[str], labels: Sequence[str]) -> dict[str, str]:
    """Map each spelling to the model's label, leaving out those that match none."""
    numbered = {match[1]: label for label in labels if (match := re.fullmatch(r"LABEL_(\d+)", label))}
    by_key = numbered | {f"{number}.0": label for number, label in numbered.items()}
    by_key |= {label_key(label): label for label in labels}
    matches = {each: each if each in labels else by_key.get(label_key(each)) for each in set(found)}
    return {spelling: label for spelling, label in matches.items() if label is not None}
