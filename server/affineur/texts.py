"""What a model reads, and which columns of a file it comes from."""

from dataclasses import dataclass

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


def halves(text: Text) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else text


def duplicate_key(text: Text) -> str:
    """Return what copies of a text share, whatever their letter case and spacing."""
    return "\n".join(" ".join(half.casefold().split()) for half in halves(text))
