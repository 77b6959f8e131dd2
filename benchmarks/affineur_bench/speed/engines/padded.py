"""What a careful user writes around any peer: fast tokenising, length-sorted padded batches, and parallel streams."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from .worker import EngineSettings, Runtime, Text

Feeds = dict[str, Any]
"""`input_ids`, `attention_mask` and, where the model reads them, `token_type_ids`: each [texts, longest]."""

BATCHING = ("tokens", "batch")
"""The settings that change without loading the model again."""


class Padder:
    """Tokenises, truncates and pads as the `tokenizer_config.json` of a converted model's folder says."""

    def __init__(self, folder: str) -> None:
        config = json.loads((Path(folder) / "tokenizer_config.json").read_bytes())
        self._backend = Tokenizer.from_file(str(Path(folder) / "tokenizer.json"))
        self._backend.encode_special_tokens = True
        self._backend.enable_truncation(config["model_max_length"], direction=config["truncation_side"])
        self._pad_id = self._backend.token_to_id(config["pad_token"])
        self._has_token_types = "token_type_ids" in config["model_input_names"]

    def batches(self, texts: Sequence[Text], settings: EngineSettings) -> tuple[list[Feeds], list[int]]:
        """Return padded batches, and the order in which they hold the texts.

        With the setting `tokens`, texts are sorted by length and a batch holds that many tokens at most, padding
        included. With `batch`, it holds that many texts, as they come.
        """
        encodings = self._backend.encode_batch_fast(list(texts))
        if size := settings.get("batch"):
            rows = list(range(len(encodings)))
            groups = [rows[start : start + size] for start in range(0, len(rows), size)]
        else:
            groups = list(_group_by_budget([len(encoding) for encoding in encodings], settings["tokens"]))
        padded = [self._pad([encodings[row] for row in group]) for group in groups]
        return padded, [row for group in groups for row in group]

    def _pad(self, encodings: list[Any]) -> Feeds:
        ids = np.full((len(encodings), max(map(len, encodings))), self._pad_id, np.int64)
        feeds = {"input_ids": ids, "attention_mask": np.zeros_like(ids)}
        if self._has_token_types:
            feeds["token_type_ids"] = np.zeros_like(ids)
        for row, encoding in enumerate(encodings):
            ids[row, : len(encoding)] = encoding.ids
            feeds["attention_mask"][row, : len(encoding)] = 1
            if self._has_token_types:
                feeds["token_type_ids"][row, : len(encoding)] = encoding.type_ids
        return feeds


class PaddedEngine(ABC):
    """A peer that runs `streams` batches at once, on `threads` threads each. It is timed up to its logits."""

    def __init__(self, folder: str, device: str, precision: str) -> None:
        self.folder = folder
        self.device = device
        self.precision = precision
        self._padder = Padder(folder)
        self._loaded_with: EngineSettings | None = None

    @abstractmethod
    def load(self, settings: EngineSettings) -> Runtime:
        """Load the model in place of the last one."""

    @abstractmethod
    def forward(self, feeds: Feeds) -> Any:
        """Return a batch's logits, as an array on the host."""

    def use(self, settings: EngineSettings) -> Runtime:
        """Take these settings. The model is loaded again unless only the batching has changed."""
        self._settings = settings
        load_with = {name: value for name, value in settings.items() if name not in BATCHING}
        if load_with != self._loaded_with:
            self._runtime = self.load(settings)
            self._loaded_with = load_with
            self._streams = ThreadPoolExecutor(settings["streams"])
        return self._runtime

    def forward_all(self, batches: list[Feeds]) -> list[Any]:
        """Return each batch's logits, sharing the batches between the streams."""
        if self._settings["streams"] == 1:
            return [self.forward(feeds) for feeds in batches]
        return list(self._streams.map(self.forward, batches))

    def logits(self, texts: Sequence[Text]) -> Any:
        """Return the logits [texts, classes], in the order of the texts."""
        batches, order = self._padder.batches(texts, self._settings)
        return np.concatenate(self.forward_all(batches))[np.argsort(order)]

    classify = logits

    def guard_tripped(self) -> bool:
        """Return False: a peer has no exits."""
        return False


def describe_cpu(threads: int) -> str:
    """Name the device as a bundle does, given the threads of all the streams together."""
    return "CPU, 1 thread" if threads == 1 else f"CPU, {threads} threads"


def _group_by_budget(lengths: list[int], tokens: int) -> Iterator[list[int]]:
    """Start with the longest texts, so that the streams end on short batches, together."""
    rows = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(rows):
        size = max(1, tokens // lengths[rows[start]])
        yield rows[start : start + size]
        start += size
