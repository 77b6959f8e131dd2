"""What the engine knows about texts, before calibration."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from affineur.arrays import Flags, Floats, Ints

PART_VALUES = 8192  # logits that are turned into results at a time, which takes a few milliseconds at most


@dataclass
class Timings:
    """Seconds of a request's life. Queueing is the wait for its first turn; inference is all that follows."""

    queueing: float = 0.0
    tokenising: float = 0.0
    inference: float = 0.0


@dataclass(frozen=True)
class Scores:
    logits: Floats  # [texts, classes]; no column when the bundle has no head
    layers: Ints  # [texts], the depth that answered
    truncated: Flags  # [texts]
    vectors: Floats | None = None  # [texts, hidden], when asked for
    adaptive: bool = False  # whether exits were open
    timings: Timings = field(default_factory=Timings)

    def __getitem__(self, rows: Ints | Flags | slice) -> "Scores":
        vectors = None if self.vectors is None else self.vectors[rows]
        return Scores(self.logits[rows], self.layers[rows], self.truncated[rows], vectors, self.adaptive, self.timings)

    def parts(self, count: int | None = None) -> Iterator[slice]:
        """Cut all the rows, or `count` of them, into runs of about `PART_VALUES` logits."""
        texts, classes = self.logits.shape
        step = PART_VALUES // max(classes, 1) or 1
        return (slice(at, at + step) for at in range(0, texts if count is None else count, step))
