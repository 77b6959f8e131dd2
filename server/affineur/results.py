"""What a caller gets for a text: the same fields in Python, in files and over HTTP."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Candidate:
    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class Result:
    label: str  # the likeliest
    probability: float
    margin: float
    needs_review: bool
    truncated: bool
    layers: int  # that ran before the answer; 0 means the embeddings alone
    top: list[Candidate]
    labels: list[str] | None  # multi-label only: all that apply, from the likeliest


@dataclass(frozen=True, slots=True)
class Ranked(Result):
    index: int  # in the caller's list
    entropy: float
