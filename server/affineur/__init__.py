"""Affineur: fast, calibrated text classification on ONNX Runtime."""

import os
from typing import TYPE_CHECKING, Any

# ONNX Runtime reads this once, when it is imported, and reports usage to its vendor otherwise.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from affineur.classifier import Classifier

__all__ = ["Classifier"]


def __getattr__(name: str) -> Any:
    """Import the engine on first use, so that `affineur --help` does not wait for it."""
    if name != "Classifier":
        raise AttributeError(f"module 'affineur' has no attribute {name!r}")
    from affineur.classifier import Classifier

    return Classifier
