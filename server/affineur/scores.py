"""What the engine knows about texts, before calibration."""

from dataclasses import dataclass, field

from affineur.arrays import Flags, Floats, Ints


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
