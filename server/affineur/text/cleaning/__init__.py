"""Keep what an e-mail asks, and drop its dressing."""

import re

from affineur.types import Text

RULES_VERSION = 1

_HISTORY = re.compile(r"^(?:-- ?|-+ ?Message d'origine ?-+|Le .{1,200} a écrit ?:)\r?$", re.MULTILINE)


def clean(text: str) -> str:
    """Return an e-mail without its dressing. A plain text of one line, or one that is all dressing, is kept."""
    if "\n" not in text:
        return text
    return _HISTORY.split(text, maxsplit=1)[0].strip() or text


def cleaned(text: Text, version: int) -> Text:
    """Clean a text, or each half of a pair, with the rules that a bundle records. Version 0 cleans nothing."""
    if not version:
        return text
    if isinstance(text, str):
        return clean(text)
    return clean(text[0]), clean(text[1])
