"""The spellings of one label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence


def label_key(label: str) -> str:
    """Return what two spellings of one label share."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


def _typed_key(label: str) -> str:
    """In a file, a label may also be typed with a full stop, or in full-width letters."""
    key = label_key(unicodedata.normalize("NFKC", label))
    return key.rstrip(". ") or key


def commonest_spellings(found: Iterable[str]) -> dict[str, str]:
    """Map each spelling to the commonest one of its label."""
    counts = Counter(found)
    commonest: dict[str, str] = {}
    for spelling, _ in counts.most_common():
        commonest.setdefault(_typed_key(spelling), spelling)
    return {spelling: commonest[_typed_key(spelling)] for spelling in counts}


def model_spellings(found: Iterable[str], labels: Sequence[str]) -> dict[str, str]:
    """Map each spelling to the model's label, leaving out those that match none."""
    by_key = {}  # from the loosest keys to the strictest, which overwrite them
    for label in labels:
        if number := re.fullmatch(r"(?:LABEL_)?(-?\d+)", label):
            by_key[number[1]] = label
            by_key[f"{number[1]}.0"] = label
    by_key |= {_typed_key(label): label for label in labels}
    by_key |= {label_key(label): label for label in labels}

    def match(spelling: str) -> str | None:
        if spelling in labels:
            return spelling
        return by_key.get(label_key(spelling)) or by_key.get(_typed_key(spelling))

    matches = {spelling: match(spelling) for spelling in set(found)}
    return {spelling: label for spelling, label in matches.items() if label is not None}
