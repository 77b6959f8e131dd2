"""What the model says about texts, before calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from affineur.types import Depth, Flags, Floats, Ints, Text

PART_VALUES = 8192  # logits that are turned into results at a time, which takes a few milliseconds at most


@dataclass
class Timings:
    """Seconds of a request's life. Queueing is the wait for its first turn; inference is all that follows."""

    queueing: float = 0.0
    tokenising: float = 0.0
    inference: float = 0.0


@dataclass(frozen=True)
class Scores:
    """The model's raw outputs, with one row for each text. Indexing selects texts, as it does on an array.

    Attributes:
        texts: The texts that were scored.
        logits: [texts, classes]. There is no column if the bundle has no head.
        answered_by: [texts]. Which of `Variant.answering_stages` answered, by its place there.
        layers: [texts]. How many layers ran.
        truncated: [texts]. Whether the text was longer than the model reads.
        vectors: [texts, hidden], if they were asked for.
        novelty: [texts]. How unlike the training texts each one is, if the bundle can tell.
        adaptive: Whether the exits were open.
        timings: Where the time went.
    """

    texts: Sequence[Text] = field(repr=False)
    logits: Floats
    answered_by: Ints
    layers: Ints
    truncated: Flags
    vectors: Floats | None = None
    novelty: Floats | None = None
    adaptive: bool = False
    timings: Timings = field(default_factory=Timings)

    @property
    def depth(self) -> Depth:
        """The depth at which the texts really ran."""
        return "adaptive" if self.adaptive else "full"

    def __getitem__(self, rows: Ints | Flags | slice) -> Scores:
        numbers = np.arange(len(self.texts))[rows]
        return Scores(
            texts=[self.texts[number] for number in numbers.tolist()],
            logits=self.logits[rows],
            answered_by=self.answered_by[rows],
            layers=self.layers[rows],
            truncated=self.truncated[rows],
            vectors=None if self.vectors is None else self.vectors[rows],
            novelty=None if self.novelty is None else self.novelty[rows],
            adaptive=self.adaptive,
            timings=self.timings,
        )

    def parts(self, count: int | None = None) -> Iterator[slice]:
        """Cut all the rows, or `count` of them, into runs of about `PART_VALUES` logits."""
        texts, classes = self.logits.shape
        step = max(1, PART_VALUES // max(classes, 1))
        end = texts if count is None else count
        return (slice(start, start + step) for start in range(0, end, step))
