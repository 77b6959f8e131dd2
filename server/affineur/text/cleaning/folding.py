"""The form in which the rules read a text: lower case, no accents, plain spaces and apostrophes."""

import re
import unicodedata
from functools import lru_cache

MAX_FOLDED = 3000  # characters; no piece of dressing is longer

_SPECIAL = re.compile(r"[^\n -)+-~]")  # all but printable ASCII, and the star that stands for bold
_PLAIN = {"’": "'", "‘": "'", "´": "'", "–": "-", "—": "-", "‑": "-", "…": ".", "«": '"', "»": '"', "“": '"', "”": '"'}
_PLAIN |= {"•": "|", "·": "|", "：": ":", "€": "$", "œ": "o", "Œ": "o"}
_WORD = re.compile(r"[^\W_]+")


def fold(text: str) -> str:
    """Fold the start of a text, one character for one, so that a position in the result holds in the text."""
    return _SPECIAL.sub(lambda found: _fold_character(found[0]), text[:MAX_FOLDED]).lower().replace("\n", " ")


def words(text: str) -> list[str]:
    """Split a text at all that is neither letter nor digit."""
    return _WORD.findall(text)


def vocabulary(listed: str) -> frozenset[str]:
    """Read a list of words, separated by spaces."""
    return frozenset(listed.split())


def any_of(*patterns: str) -> re.Pattern[str]:
    """Compile alternatives that start and end on word boundaries."""
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


@lru_cache(maxsize=4096)
def _fold_character(character: str) -> str:
    if character in _PLAIN:
        return _PLAIN[character]
    return unicodedata.normalize("NFD", character)[0].lower()[0] if character.isalnum() else " "
