"""One caller's texts, from their arrival to their scores."""

import enum
import time
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

import numpy as np

from affineur.arrays import Floats, Ints
from affineur.errors import InferenceError
from affineur.scores import Scores, Timings
from affineur.texts import Text


class Priority(enum.Enum):
    """The value is how long, in seconds, each batch lets more urgent work go first. So nothing starves."""

    INTERACTIVE = 0.0
    BULK = 0.1
    GUARD = 0.5
    BACKGROUND = 1.0


class Job:
    def __init__(self, texts: Sequence[Text], classes: int, priority: Priority, adaptive: bool, vectors: bool) -> None:
        self.texts, self.priority, self.adaptive = texts, priority, adaptive
        self.future: Future[Scores] = Future()
        self.taken = 0  # texts handed to the tokenizer so far
        self.truncated = np.zeros(len(texts), bool)
        self.timings = Timings()
        self.arrived = time.perf_counter()
        self._missing = len(texts)
        self._logits = np.empty((len(texts), classes), np.float32)
        self._layers = np.empty(len(texts), np.int32)
        self._wants_vectors = vectors
        self._vectors: Floats | None = None

    def fill(self, rows: Ints, logits: Floats, layers: int, vectors: Floats | None) -> bool:
        """Store some answers, and return whether they were the last. Callers hold the batcher's lock."""
        self._logits[rows] = logits
        self._layers[rows] = layers
        if self._wants_vectors and vectors is not None:
            if self._vectors is None:
                self._vectors = np.empty((len(self.texts), vectors.shape[1]), np.float32)
            self._vectors[rows] = vectors
        self._missing -= len(rows)
        return not self._missing

    def finish(self) -> None:
        for values in (self._logits, self._vectors):
            if values is not None and not np.isfinite(values).all():
                row = np.isfinite(values).all(1).argmin()
                return self.fail(InferenceError(f"The model's output for text {row} is not finite."))
        timings = self.timings
        timings.inference = time.perf_counter() - self.arrived - timings.queueing - timings.tokenising
        scores = Scores(self._logits, self._layers, self.truncated, self._vectors, self.adaptive, timings)
        with suppress(InvalidStateError):  # the caller has gone
            self.future.set_result(scores)
        return None

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)
