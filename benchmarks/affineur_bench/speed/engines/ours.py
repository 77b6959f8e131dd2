"""Affineur, through the call that a user makes."""

from collections.abc import Sequence
from typing import Any

from affineur.classifier import Classifier
from affineur.types import Depth, Device

from .worker import EngineSettings, Runtime, Text


class Engine:
    """A bundle at one depth, in a `Classifier` with its default guard."""

    def __init__(self, folder: str, device: Device, threads: int, depth: Depth) -> None:
        self._classifier = Classifier(folder, device, threads)
        self._depth = depth

    def use(self, settings: EngineSettings) -> Runtime:
        """Say what the bundle runs on. It has no settings to tune."""
        return Runtime(self._classifier.model.provider, self._classifier.model.hardware)

    def classify(self, texts: Sequence[Text]) -> object:
        """Classify as a user does: the time includes calibration, building the results, and the guard."""
        return self._classifier.classify(texts, self._depth)

    def logits(self, texts: Sequence[Text]) -> Any:
        """Return the logits at this depth. The guard neither sees these texts nor closes the exits for them."""
        return self._classifier.score(texts, self._depth, guarded=False).logits

    def guard_tripped(self) -> bool:
        """Say whether the guard has closed the exits."""
        return self._classifier.guard.tripped
