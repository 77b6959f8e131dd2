"""A model as the database knows it: enough to read its stored logits without its bundle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affineur.bundle import Bundle
from affineur.tasks import Task
from affineur.types import Floats


@dataclass(frozen=True)
class StoredModel:
    """A row of `models`.

    Attributes:
        task: Its `labels` are the queue's present name for each logit, so two classes that were merged share one.
            A model with no head has none.
        temperatures: Those of full depth.
        last_answer: The id of the last answer that may have trained it.
    """

    id: int
    version: str
    weights: str
    truncation: str | None
    task: Task
    temperatures: Floats
    last_answer: int

    def matches(self, bundle: Bundle) -> bool:
        """Tell whether a bundle gives this model's logits, whatever its calibration."""
        return gives_same_logits(bundle, self.weights, self.truncation)

    def read_logits(self, stored: Sequence[bytes]) -> Floats:
        """Decode values of `scores.logits` into an array [texts, classes]."""
        return np.frombuffer(b"".join(stored), "<f4").reshape(len(stored), len(self.task.labels))

    def probabilities(self, logits: Floats) -> Floats:
        """Return calibrated probabilities [texts, classes]."""
        return self.task.probabilities(logits, self.temperatures)

    def margins(self, logits: Floats) -> Floats:
        """Return calibrated margins [texts]."""
        return self.task.margins(self.probabilities(logits), self.temperatures)

    def by_label(self, probabilities: Floats) -> dict[str, float]:
        """Name one text's probabilities. Merged classes add up, unless a text may have both: then the higher counts."""
        merge = max if self.task.multi_label else sum
        named: dict[str, float] = {}
        for label, probability in zip(self.task.labels, probabilities.tolist(), strict=True):
            named[label] = merge([named.get(label, 0.0), probability])
        return named


def truncation_of(bundle: Bundle) -> str:
    """Describe which tokens of a text a bundle reads, as `models.truncation` stores it."""
    manifest = bundle.manifest
    return f"{manifest.max_tokens} {manifest.truncation_side} {manifest.windows} {manifest.cleaning}"


def gives_same_logits(bundle: Bundle, weights: str, truncation: str | None) -> bool:
    """Tell whether a bundle gives the logits of a row of `models`. A row from schema 0001 has no truncation."""
    return weights == bundle.weights and truncation in (None, truncation_of(bundle))
