"""Affineur, through the call that a user makes."""

from collections.abc import Sequence
from typing import Any

from affineur.classifier import Classifier
from affineur.types import Depth, Device

from .worker import Settings, Text


class Engine:
    def __init__(self, folder: str, device: Device, threads: int, depth: Depth) -> None:
        self._classifier, self._depth = Classifier(folder, device, threads), depth

    def use(self, settings: Settings) -> tuple[str, str]:
        return self._classifier.model.provider, self._classifier.model.hardware

    def classify(self, texts: Sequence[Text]) -> object:
        return self._classifier.classify(texts, self._depth)

    def logits(self, texts: Sequence[Text]) -> Any:
        return self._classifier.score(texts, self._depth).logits
