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
    best = {_typed_key(spelling): spelling for spelling, _ in reversed(counts.most_common())}
    return {spelling: best[_typed_key(spelling)] for spelling in counts}


def model_spellings(found: Iterable[str], labels: Sequence[str]) -> dict[str, str]:
    """Map each spelling to the model's label, leaving out those that match none."""
    numbered = {number[1]: label for label in labels if (number := re.fullmatch(r"(?:LABEL_)?(\d+)", label))}
    by_key = numbered | {f"{number}.0": label for number, label in numbered.items()}
    by_key |= {key(label): label for key in (_typed_key, label_key) for label in labels}

    def match(spelling: str) -> str | None:
        return spelling if spelling in labels else by_key.get(label_key(spelling), by_key.get(_typed_key(spelling)))

    matches = {spelling: match(spelling) for spelling in set(found)}
    return {spelling: label for spelling, label in matches.items() if label is not None}
