"""An engine's process: one JSON request a line on standard input, one JSON reply a line on standard output."""

import ctypes
import gc
import importlib
import itertools
import json
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

Text = str | tuple[str, str]

EngineSettings = dict[str, Any]
"""How a peer runs: `streams`, `threads` for each stream, `tokens` or `batch`, and any options of its own."""


class Runtime(NamedTuple):
    """What an engine runs on, as the engine itself reports it."""

    provider: str
    device: str


class Engine(Protocol):
    """What each engine's module defines, under this name."""

    def use(self, settings: EngineSettings) -> Runtime:
        """Get ready to run with these settings."""

    def classify(self, texts: Sequence[Text]) -> object:
        """Do what is timed: from raw texts to answers."""

    def logits(self, texts: Sequence[Text]) -> Any:
        """Return the answers that are compared with PyTorch's, as an array [texts, classes]."""

    def guard_tripped(self) -> bool:
        """Say whether a guard has closed the model's exits, so that `classify` now runs at full depth."""


class EngineHost:
    """Holds this process's engine. A request names one of these methods, and gives its arguments."""

    engine: Engine

    def convert(self, module: str, function: str, options: dict[str, Any]) -> None:
        """Call one of the functions that convert a model."""
        getattr(_import(module), function)(**options)

    def open(self, module: str, options: dict[str, Any], settings: EngineSettings) -> Runtime:
        """Build a module's engine from `options`, and get it ready to run with `settings`."""
        self.engine = _import(module).Engine(**options)
        return self.use(settings)

    def use(self, settings: EngineSettings) -> Runtime:
        """Change the engine's settings, and give back the memory that the earlier ones took."""
        runtime = self.engine.use(settings)
        gc.collect()
        with suppress(OSError, AttributeError, TypeError):  # glibc keeps freed memory, which would count as in use
            ctypes.CDLL(None).malloc_trim(0)
        return runtime

    def logits(self, texts: list[Any]) -> Any:
        """Return the engine's logits, as lists."""
        return self.engine.logits(texts_from_json(texts)).tolist()

    def time(self, batches: list[list[Any]], seconds: float, calls: int) -> list[float]:
        """Classify the batches in a loop, for `seconds` and at least `calls` times. Return each call's seconds."""
        durations: list[float] = []
        endless = itertools.cycle([texts_from_json(batch) for batch in batches])
        deadline = time.perf_counter() + seconds
        while len(durations) < calls or time.perf_counter() < deadline:
            batch = next(endless)
            began = time.perf_counter()
            self.engine.classify(batch)
            durations.append(time.perf_counter() - began)
        return durations

    def guard_tripped(self) -> bool:
        """Say whether the engine's guard has closed its exits."""
        return self.engine.guard_tripped()


def main() -> None:
    """Answer requests until standard input closes."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what libraries print goes to the log, and not among the replies
    host = EngineHost()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(host, method)(*arguments)), file=replies, flush=True)


def texts_from_json(texts: list[Any]) -> list[Text]:
    """Make tuples again of the pairs, which JSON has turned into lists."""
    return [text if isinstance(text, str) else (text[0], text[1]) for text in texts]


def _import(module: str) -> Any:
    return importlib.import_module(f".{module}", __package__)
