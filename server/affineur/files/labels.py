"""The spellings of one label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence


def label_key(label: str) -> str:
    """Return what two spellings of one label share."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


def commonest_spellings(found: Iterable[str]) -> dict[str, str]:
    """Map each spelling to the commonest one of its label."""
    counts = Counter(found)
    best = {label_key(spelling): spelling for spelling, _ in reversed(counts.most_common())}
    return {spelling: best[label_key(spelling)] for spelling in counts}


def model_spellings(found: Iterable[str], labels: Sequence[str]) -> dict[str, str]:
    """Map each spelling to the model's label, leaving out those that match none."""
    numbered = {match[1]: label for label in labels if (match := re.fullmatch(r"(?:LABEL_)?(\d+)", label))}
    by_key = numbered | {f"{number}.0": label for number, label in numbered.items()}
    by_key |= {label_key(label): label for label in labels}
    matches = {each: each if each in labels else by_key.get(label_key(each)) for each in set(found)}
    return {spelling: label for spelling, label in matches.items() if label is not None}
