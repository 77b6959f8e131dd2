"""How a subject and a body become the text that a model reads, in files and over HTTP alike."""

from collections.abc import Iterable, Mapping

from affineur.files import names
from affineur.types import Columns, Text

SUBJECT = "subject"
BODY = "body"

_JOINED = Columns(text=(SUBJECT, BODY))
_SUBJECT_THEN_BODY = Columns(text=(SUBJECT,), pair=BODY)
_BODY_THEN_SUBJECT = Columns(text=(BODY,), pair=SUBJECT)
ARRANGEMENTS = (_JOINED, _SUBJECT_THEN_BODY, _BODY_THEN_SUBJECT)
"""Every result of `arrangement`."""


def join(parts: Iterable[str]) -> str:
    """Join the parts of a text by line breaks, less the blank ones."""
    return "\n".join(part for part in parts if part and not part.isspace())


def arrangement(trained_on: Columns) -> Columns:
    """Say how a model reads a subject and a body: joined, or as a pair in the order that it was trained on."""
    if not trained_on.pair:
        return _JOINED
    subject_was_second = names.best_matches([trained_on.pair], names.SUBJECT)
    return _BODY_THEN_SUBJECT if subject_was_second else _SUBJECT_THEN_BODY


def arrange(fields: Mapping[str, str], columns: Columns) -> Text:
    """Return the text that these `columns` make of a message's fields. If one half is blank, the other is the text."""
    first = join(fields[name] for name in columns.text)
    second = join([fields[columns.pair]]) if columns.pair else ""
    return (first, second) if first and second else first or second
