"""The values that every layer shares: arrays, the choices that interfaces offer, texts and results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

Depth = Literal["adaptive", "full"]
Device = Literal["cpu", "cuda"]
LogFormat = Literal["auto", "json", "text"]
Precision = Literal["fp32", "int8", "fp16"]
ReviewReason = Literal["ambiguous", "unfamiliar", "sensitive", "uncertified"]
TaskName = Literal["single-label", "multi-label", "embedding"]
TruncationSide = Literal["right", "left"]
"""The end of a long text that is cut off."""

DEPTHS: tuple[Depth, ...] = ("adaptive", "full")
DEFAULT_BASE = "cmarkea/distilcamembert-base"
DEFAULT_TARGET_ERROR = 0.05
DEFAULT_NONE_LABEL = "(none of these)"  # for the texts that a queue's annotators gave that answer
DEFAULT_TOP_K = 3
DEFAULT_WINDOWS = 4
MAX_WINDOWS = 8  # more would take more characters than are read of a huge text
DEFAULT_PORT = 8000
DEFAULT_MAX_QUEUE = 500_000  # tokens
DEFAULT_GUARD_SHARE = 0.02  # in a server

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
    classes: tuple[str, ...] = ()  # in the file's own order, if it declares one
    chosen: tuple[Text, ...] = ()  # the texts that a queue asked for: they are no random sample

    def subset(self, rows: Sequence[int]) -> Examples:
        """Return these rows, in this order."""
        return replace(self, texts=[self.texts[row] for row in rows], labels=[self.labels[row] for row in rows])

    def off_topic(self, none_label: str | None) -> Flags:
        """Say which rows have `none_label` as their only label."""
        return np.array([labels == (none_label,) for labels in self.labels], bool)

    def on_topic(self, none_label: str | None) -> Examples:
        """Return the other rows."""
        return self.subset(np.flatnonzero(~self.off_topic(none_label)).tolist())


@dataclass(frozen=True, slots=True)
class Candidate:
    """A label, with its calibrated probability."""

    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class Result:
    """What a caller gets for a text. Python, files and HTTP give the same fields.

    Attributes:
        label: The likeliest label.
        probability: That label's calibrated probability.
        margin: How clear the decision is, from 0 (ambiguous) to 1.
        needs_review: Whether a person should check the label before anybody acts on it.
        review_reasons: Why it needs review, and empty if it does not. `ambiguous`: its margin is too narrow.
            `unfamiliar`: it is unlike the texts that the model learnt from. `sensitive`: it may have a label that is
            never automated. `uncertified`: the bundle has no review threshold.
        truncated: Whether the text was longer than the model reads.
        layers: How many of the encoder's layers ran before the answer. It is 0 if the student answered.
        top: The likeliest labels, in order.
        labels: In a multi-label task, all the labels that apply, from the likeliest. Otherwise None.
    """

    label: str
    probability: float
    margin: float
    needs_review: bool
    review_reasons: list[ReviewReason]
    truncated: bool
    layers: int
    top: list[Candidate]
    labels: list[str] | None


@dataclass(frozen=True, slots=True)
class Ranked(Result):
    """A result in a ranking.

    Attributes:
        index: The text's place in the caller's list.
        entropy: The entropy of its probabilities, in nats.
    """

    index: int
    entropy: float


def halves(text: Text) -> tuple[str, ...]:
    """Return the one string of a text, or the two of a pair."""
    return (text,) if isinstance(text, str) else text


def characters(text: Text) -> int:
    """Return the length of a text, or of both halves of a pair."""
    return len(text) if isinstance(text, str) else len(text[0]) + len(text[1])


def duplicate_key(text: Text) -> str:
    """Return what copies of a text share, whatever their letter case and spacing."""
    return "\n".join(" ".join(half.casefold().split()) for half in halves(text))
