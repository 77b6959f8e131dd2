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
from typing import Any, Protocol

Text = str | tuple[str, str]
Settings = dict[str, Any]


class Engine(Protocol):
    def use(self, settings: Settings) -> tuple[str, str]:
        """Get ready to run with these settings. Return the provider and the device, as the runtime names them."""

    def classify(self, texts: Sequence[Text]) -> object:
        """Do what is timed: from raw texts to answers."""

    def logits(self, texts: Sequence[Text]) -> Any:
        """Return an array [texts, classes]."""


class Commands:
    """What the benchmark can ask of this process."""

    engine: Engine

    def convert(self, module: str, function: str, options: dict[str, Any]) -> None:
        getattr(_load(module), function)(**options)

    def open(self, module: str, options: dict[str, Any], settings: Settings) -> tuple[str, str]:
        self.engine = _load(module).Engine(**options)
        return self.use(settings)

    def use(self, settings: Settings) -> tuple[str, str]:
        ran_on = self.engine.use(settings)
        gc.collect()
        with suppress(OSError, AttributeError, TypeError):  # glibc keeps freed memory, which would count as in use
            ctypes.CDLL(None).malloc_trim(0)
        return ran_on

    def logits(self, texts: list[Any]) -> Any:
        return self.engine.logits(_texts(texts)).tolist()

    def time(self, batches: list[list[Any]], seconds: float, calls: int) -> list[float]:
        """Classify batch after batch, round and round, for `seconds` and at least `calls` times. Time each call."""
        durations: list[float] = []
        ready = itertools.cycle([_texts(batch) for batch in batches])
        deadline = time.perf_counter() + seconds
        while len(durations) < calls or time.perf_counter() < deadline:
            batch, began = next(ready), time.perf_counter()
            self.engine.classify(batch)
            durations.append(time.perf_counter() - began)
        return durations


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    commands = Commands()
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(json.dumps(getattr(commands, name)(*arguments)), file=replies, flush=True)


def _load(module: str) -> Any:
    return importlib.import_module(f".{module}", __package__)


def _texts(texts: list[Any]) -> list[Text]:
    return [text if isinstance(text, str) else (text[0], text[1]) for text in texts]
