"""What a model reads, and which columns of a file it comes from."""

from collections.abc import ItemsView, Iterable, KeysView, Mapping, Sequence, Set
from dataclasses import dataclass

from affineur.errors import InputError

Text = str | tuple[str, str]
"""One text, or the two halves of a pair."""


@dataclass(frozen=True)
class Columns:
    """The columns of a file that matter. One left empty is looked for under its usual names."""

    text: tuple[str, ...] = ()  # several are joined, such as subject and body
    pair: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class Examples:
    """Labelled texts. A row has exactly one label, or any number of them in a multi-label task."""

    texts: list[Text]
    labels: list[tuple[str, ...]]
    columns: Columns

    def subset(self, rows: Sequence[int]) -> "Examples":
        return Examples([self.texts[row] for row in rows], [self.labels[row] for row in rows], self.columns)


def halves(text: Text) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else text


def duplicate_key(text: Text) -> str:
    """Return what copies of a text share, whatever their letter case and spacing."""
    return "\n".join(" ".join(half.casefold().split()) for half in halves(text))


def characters(text: Text) -> int:
    return len(text) if isinstance(text, str) else len(text[0]) + len(text[1])


def checked_texts(texts: Iterable[Text]) -> list[Text]:
    """Return the texts as a list, or name the first one that no model can read."""
    if not isinstance(texts, list) and (fault := _container_fault(texts)):
        raise InputError(f"texts must be a list of texts, not {fault}.")
    try:
        iterator = iter(texts)
    except TypeError:
        raise InputError(f"texts must be a list of texts, not a value of type {type(texts).__name__}.") from None
    valid = list(iterator)
    for index, text in enumerate(valid):
        if fault := text_fault(text):
            raise InputError(f"texts[{index}] {fault}.")
    return valid


def _container_fault(texts: object) -> str | None:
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


def text_fault(text: object) -> str | None:
    """Say why a value is not a readable text, if it is not."""
    if isinstance(text, tuple) and len(text) == 2 and all(isinstance(half, str) for half in text):
        return text_fault(text[0] + text[1])
    if not isinstance(text, str):
        return f"is of type {type(text).__name__}, not a string or a tuple of two strings"
    if not text or text.isspace():
        return "is empty"
    try:
        text.encode()
    except UnicodeEncodeError:
        return "holds a lone surrogate, which is not valid Unicode"
    return None
