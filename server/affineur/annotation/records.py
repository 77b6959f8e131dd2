"""What goes into the queue and comes out of it. Many of these are also the JSON of its routes."""

import hashlib
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from affineur.annotation.options import MAX_CHARACTERS, MAX_NAME
from affineur.types import Candidate, Text, characters, halves

Origin = Literal["active", "audit"]
"""Why a text was labelled: it was chosen or named, or it was drawn at random to judge the model."""
Kind = Literal["label", "none", "skip", "undo"]
"""What an annotator does with a text. `none` is "none of these labels"."""

FINGERPRINT_BYTES = 4


@dataclass(frozen=True, slots=True)
class Item:
    """One arrival of a text. Items with the same text are copies, and share one label."""

    text: Text
    id: str = ""  # until `as_arrivals` gives it one
    metadata: dict[str, Any] | None = None
    key: float | None = None  # uniform in [0, 1): the lowest make the audit sample. None is never drawn


@dataclass
class Intake:
    """What became of some items that were added. The lists hold the positions of those that were refused."""

    added: int = 0  # new texts
    copies: int = 0  # new ids of a text that was there
    known: int = 0  # ids that were there
    conflicts: list[int] = field(default_factory=list)  # the id belongs to another text
    overflow: list[int] = field(default_factory=list)  # the pool is full


@dataclass(frozen=True)
class Cleaned:
    """A text as the model reads it: without its HTML, quoted history, signature and the like."""

    text: str
    text_pair: str | None


@dataclass(frozen=True)
class Lease:
    """A text that one annotator holds until `expires_at`. `top` has suggestions, and is null for an audit text.

    The text is as it came. `cleaned` is null unless the served model reads something else.
    """

    id: str
    text: str
    text_pair: str | None
    metadata: dict[str, Any] | None
    top: list[Candidate] | None
    expires_at: datetime
    cleaned: Cleaned | None = None


@dataclass(frozen=True)
class Answer:
    """What an annotator does with the text of this id."""

    id: str
    kind: Kind
    labels: tuple[str, ...] = ()
    source: str | None = None  # the annotation of another tool that this mirrors
    replace: bool = False  # even a label that somebody else gave while the text was in hand


@dataclass
class Receipt:
    """What became of some answers."""

    recorded: int = 0  # those that changed something
    superseded: list[str] = field(default_factory=list)  # kept in the history, but somebody else's label stands
    lost: list[str] = field(default_factory=list)  # undone, but somebody else holds or has labelled the text


@dataclass(frozen=True)
class Renewal:
    """Which leases were extended, for how many seconds, and the present suggestions for their texts."""

    renewed: list[str]
    lost: list[str]  # erased, labelled, skipped, or held by somebody else
    lease_seconds: float
    top: dict[str, list[Candidate]]  # the present suggestions for the renewed texts, audit ones aside


@dataclass(frozen=True)
class Erasure:
    """What an erasure found, and what it could not remove."""

    named: frozenset[bytes]  # the digests of the texts that were asked for
    erased: frozenset[bytes]  # of those that were there
    remains: list[str]  # sentences that say where a text may still be


@dataclass(frozen=True)
class PastAnswer:
    """An answer in a text's history. `current` marks the one that is its label."""

    annotator: str
    kind: Kind
    labels: list[str]
    origin: Origin
    at: datetime
    withdrawn: bool
    current: bool


@dataclass(frozen=True)
class Labelled:
    """A text with its label, under that label's present name."""

    id: str
    text: str
    text_pair: str | None
    label: str | list[str] | None  # a list in a multi-label task; None for "none of these" in the other
    annotator: str
    origin: Origin
    labelled_at: datetime
    metadata: dict[str, Any] | None


@dataclass(frozen=True)
class Calibrated:
    """The model's expected calibration error on the audit sample, with a 95 % interval."""

    mean_probability: float
    ece: float
    ece_interval: tuple[float, float]  # 95 %


@dataclass(frozen=True)
class Audit:
    """The current model at full depth, on texts drawn uniformly from all traffic."""

    draws: int  # that have a label; a text counts as often as it was drawn
    texts: int
    unanswered: int  # handed out, and then skipped, abandoned or still in hand
    left_out: int = 0  # draws that may have trained the model, or that labels given by id have biased
    accuracy: float | None = None
    accuracy_interval: tuple[float, float] | None = None  # 95 %
    calibration: Calibrated | None = None


@dataclass(frozen=True)
class Suggestions:
    """Where the `top` of a lease comes from, and how often its first label is right."""

    source: Literal["model", "learner"] | None
    labels_needed: int  # before there is a source
    accuracy: float | None
    judged_on: int  # audit draws


@dataclass(frozen=True)
class Collected:
    """Counts of the texts classified under `--collect`: all, those with no room, and those that made room."""

    seen: int
    dropped: int
    evicted: int


@dataclass(frozen=True)
class Stats:
    """The progress of annotation in one queue, and the quality of its model."""

    queue: str
    model: str | None
    multi_label: bool
    labels: list[str]
    capacity: int
    pending: int  # every text without a label, the leased and the unscored included
    leased: int
    unscored: int
    failed: int  # texts that the model cannot score, which are handed out last
    labelled: int
    none_of_these: int
    by_origin: dict[str, int]
    by_label: dict[str, int]
    by_annotator: dict[str, int]
    collected: Collected
    audit: Audit
    suggestions: Suggestions
    notice: str | None  # how to go on with an earlier queue, if this one may have been created by mistake


def as_text(text: str, text_pair: str | None) -> Text:
    """Return the text that is stored in these two columns."""
    return text if text_pair is None else (text, text_pair)


def as_columns(text: Text) -> tuple[str, str | None]:
    """Return the `text` and `text_pair` in which a text is stored."""
    return (text, None) if isinstance(text, str) else text


def digest(text: Text) -> bytes:
    """Return the hash that exact repeats of a text share."""
    return hashlib.blake2b("\0".join(halves(text)).encode(), digest_size=16).digest()


def fingerprint(text_digest: bytes) -> bytes:
    """Return enough of a digest to recognise a text among recent ones, and too little to identify it."""
    return text_digest[:FINGERPRINT_BYTES]


def template_hash(text: Text) -> int:
    """Return a hash that texts share when they differ only by case, numbers and punctuation."""
    letters = re.sub(r"[\W\d_]+", "", "".join(halves(text)).casefold())
    return int.from_bytes(digest(letters or text)[:8], signed=True)


def as_arrivals(items: Iterable[Item]) -> Iterator[Item]:
    """Give each item its random key for the audit sample, and an id if it has none.

    That id is the text's digest, with a number on each repeat, so that sending the same items again adds nothing.
    """
    repeats = Counter[bytes]()
    for item in items:
        id_ = item.id
        if not id_:
            text_digest = digest(item.text)
            repeats[text_digest] += 1
            id_ = text_digest.hex()
            if repeats[text_digest] > 1:
                id_ += f"-{repeats[text_digest]}"
        yield Item(item.text, id=id_, metadata=item.metadata, key=random.random())


def storage_problem(text: Text) -> str | None:
    """Say why a readable text cannot be stored, if it cannot."""
    if characters(text) > MAX_CHARACTERS:
        return f"is over {MAX_CHARACTERS:,} characters"
    if any("\0" in half for half in halves(text)):
        return "holds a NUL character"
    return None


def name_problem(name: str) -> str | None:
    """Say why a string cannot be an id, or the name of an annotator, a label or a queue, if it cannot."""
    if not name.strip() or len(name) > MAX_NAME or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        return f"must have 1 to {MAX_NAME} characters of valid Unicode, and no control character"
    return None
