"""Affineur: fast, calibrated text classification on ONNX Runtime."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# ONNX Runtime reads this once, when it is imported, and reports usage to its vendor otherwise.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from affineur.classifier import Classifier
    from affineur.text.cleaning import clean

__all__ = ["Classifier", "clean"]

_MODULES = {"Classifier": "affineur.classifier", "clean": "affineur.text.cleaning"}


def __getattr__(name: str) -> Any:
    """Import a name on first use, so that neither `affineur --help` nor `clean` waits for the engine."""
    if name not in _MODULES:
        raise AttributeError(f"module 'affineur' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
    return globals()[name]
