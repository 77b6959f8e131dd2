"""One caller's texts, from their arrival to their scores.

A text and a row of the model are different things. The tokenizer cuts texts into segments, the model answers each
segment, and the job aggregates those answers into one for each text.
"""

import enum
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from affineur.engine.model import Model, Outputs
from affineur.engine.scores import Scores, Timings
from affineur.errors import DeviceError, InferenceError
from affineur.types import Floats, Ints, Text, TruncationSide

Inspector = Callable[[Scores], None]
"""Is given a job's scores before its caller, who may change them."""


class Priority(enum.Enum):
    """How urgent a job is. The value is how many seconds more urgent work may overtake each of its batches."""

    INTERACTIVE = 0.0
    BULK = 0.1
    GUARD = 0.5
    BACKGROUND = 1.0


class JobOptions(NamedTuple):
    """How to run a job. Jobs can share a batch if their options are equal."""

    priority: Priority
    adaptive: bool = False  # whether texts may leave at the exits
    truncation_side: TruncationSide | None = None  # None is the bundle's own


class Job:
    """Texts that wait for a model. `future` gets their scores, and cancelling it drops what is left of the work.

    The pipeline holds a lock around `expect` and `add`, since several workers can answer one job.
    """

    def __init__(self, model: Model, texts: Sequence[Text], options: JobOptions, vectors: bool = False) -> None:
        self.texts = texts
        self.options = options
        self.future: Future[Scores] = Future()
        self.timings = Timings()
        self.arrived = time.perf_counter()
        self.inspect: Inspector | None = None
        self.taken = 0  # texts handed to the tokenizer so far
        self.truncated = np.zeros(len(texts), bool)
        self._layers_by_stage = model.answering_layers
        self._wants_vectors = vectors
        self._missing = len(texts)  # segments; a text that is not tokenised yet counts as one
        self._segment_counts: Ints | None = None  # [texts], once some text has several segments
        self._logits = np.zeros((len(texts), model.classes), np.float32)
        self._answered_by = np.zeros(len(texts), np.intp)
        self._vectors: Floats | None = None
        self._novelty = np.zeros((len(texts), 1), np.float32) if model.variant.novelty else None

    def expect(self, text_numbers: Ints) -> None:
        """Note that texts were cut into several segments. `text_numbers` gives the text of each segment."""
        numbers, counts = np.unique(text_numbers, return_counts=True)
        if self._segment_counts is None:
            self._segment_counts = np.ones(len(self.texts), np.intp)
        self._segment_counts[numbers] = counts
        self._missing += len(text_numbers) - len(numbers)

    def add(self, text_numbers: Ints, outputs: Outputs) -> bool:
        """Take the answers to some segments, given the text of each. Return whether they were the last.

        A text gets the mean of its segments' logits, vectors and novelty, and the deepest of their stages.
        """
        self._aggregate(self._logits, text_numbers, outputs.logits)
        if self._wants_vectors and outputs.vectors is not None:
            if self._vectors is None:
                self._vectors = np.zeros((len(self.texts), outputs.vectors.shape[1]), np.float32)
            self._aggregate(self._vectors, text_numbers, outputs.vectors)
        if self._novelty is not None and outputs.novelty is not None:
            self._aggregate(self._novelty, text_numbers, outputs.novelty[:, None])
        if outputs.answered_by:
            self._answered_by[text_numbers] = np.maximum(self._answered_by[text_numbers], outputs.answered_by)
        self._missing -= len(text_numbers)
        return not self._missing

    def finish(self) -> None:
        """Hand the scores to the caller, or an error if any is not finite."""
        for values in (self._logits, self._vectors, self._novelty):
            if values is not None and not np.isfinite(values).all():
                number = np.isfinite(values).all(1).argmin()
                self.fail(InferenceError(f"The model's output for text {number} is not finite."))
                return
        elapsed = time.perf_counter() - self.arrived
        self.timings.inference = elapsed - self.timings.queueing - self.timings.tokenising
        scores = Scores(
            texts=self.texts,
            logits=self._logits,
            answered_by=self._answered_by,
            layers=self._layers_by_stage[self._answered_by],
            truncated=self.truncated,
            vectors=self._vectors,
            novelty=None if self._novelty is None else self._novelty[:, 0],
            adaptive=self.options.adaptive,
            timings=self.timings,
        )
        if self.inspect:
            self.inspect(scores)
        with suppress(InvalidStateError):  # the caller has gone
            self.future.set_result(scores)

    def fail(self, cause: BaseException) -> None:
        """Hand the caller an `InferenceError`. It names only the kind of a library's error, which may quote a text."""
        if isinstance(cause, InferenceError):
            error = cause
        elif isinstance(cause, DeviceError):
            error = InferenceError(str(cause))
        else:
            error = InferenceError(f"The model failed on this request ({type(cause).__name__}).")
            error.__cause__ = cause
        with suppress(InvalidStateError):
            self.future.set_exception(error)

    def _aggregate(self, by_text: Floats, text_numbers: Ints, by_segment: Floats) -> None:
        if self._segment_counts is None:
            by_text[text_numbers] = by_segment
        else:
            np.add.at(by_text, text_numbers, by_segment / self._segment_counts[text_numbers, None])
