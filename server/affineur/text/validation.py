"""Refusing what no model can read, with a message that names the text."""

from collections.abc import ItemsView, Iterable, KeysView, Mapping, Set

from affineur.errors import InputError
from affineur.types import Text


def checked_texts(texts: Iterable[Text]) -> list[Text]:
    """Return the texts as a list, or name the first one that no model can read."""
    if not isinstance(texts, list) and (problem := _container_problem(texts)):
        raise InputError(f"texts must be a list of texts, not {problem}.")
    try:
        iterator = iter(texts)
    except TypeError:
        raise InputError(f"texts must be a list of texts, not a value of type {type(texts).__name__}.") from None
    valid = list(iterator)
    for index, text in enumerate(valid):
        if problem := text_problem(text):
            raise InputError(f"texts[{index}] {problem}.")
    return valid


def _container_problem(texts: object) -> str | None:
    """Say what a container is and what to pass instead, if iterating over it would not give its texts in order."""
    if isinstance(texts, str):
        return "one string: pass [text]"
    if isinstance(texts, bytes | bytearray | memoryview):
        return "bytes: decode them, and pass [text]"
    if isinstance(texts, Mapping | ItemsView):
        return "a mapping or its items: pass the texts alone, such as its values"
    if isinstance(texts, Set) and not isinstance(texts, KeysView):
        return "a set, which has no order to match the results with: pass a list"
    shape = getattr(texts, "shape", None)
    if hasattr(type(texts), "columns") or (isinstance(shape, tuple) and len(shape) > 1):
        return 'a table: pass one column, as in table["text"], or zip two columns into pairs'
    return None


def text_problem(text: object) -> str | None:
    """Say why a value is not a readable text, if it is not."""
    if isinstance(text, tuple) and len(text) == 2 and all(isinstance(half, str) for half in text):
        return text_problem(text[0] + text[1])
    if not isinstance(text, str):
        return f"is of type {type(text).__name__}, not a string or a tuple of two strings"
    if not text or text.isspace():
        return "is empty"
    try:
        text.encode()
    except UnicodeEncodeError:
        return "holds a lone surrogate, which is not valid Unicode"
    return None
