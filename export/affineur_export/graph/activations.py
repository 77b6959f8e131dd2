"""Observing what each matmul of the encoder receives on real texts. Static int8 takes its scales from that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from affineur.bundle import PROBES
from affineur.types import Ints, Text
from affineur_export.checkpoint.loading import Checkpoint, token_counts
from affineur_export.checkpoint.reference import TokenisedText
from affineur_export.graph.encoder import EncoderWeights, HeadWeights, layer_modules

OBSERVED_TOKENS = 10_000
MIN_OBSERVED_TEXTS = 64
SAMPLED_ROWS = 4000  # kept for each matmul, to learn how its input channels move together
STRATUM_TOKENS = 1024

MatmulId = tuple[int, str]
"""A layer's number, from 1, and the name of one of its matmuls in `Layer`."""


@dataclass(frozen=True)
class Activations:
    """What a matmul was seen to receive: each channel's range, and a sample of the rows."""

    low: Any  # [inputs]
    high: Any
    sample: Any  # [rows, inputs]


def observe(checkpoint: Checkpoint, encoder: EncoderWeights, texts: Sequence[Text]) -> dict[MatmulId, Activations]:
    """Run the model on about 10,000 tokens of the texts, and return what each matmul received."""
    observed = _observed_texts(checkpoint, texts)
    lengths = token_counts(observed)
    generator = torch.Generator().manual_seed(0)
    parts: dict[MatmulId, list[Activations]] = defaultdict(list)

    def record(matmul: MatmulId, cls_only: bool, _: Any, arguments: tuple[Any, ...]) -> None:
        if cls_only:
            rows = arguments[0][:, 0]
            share = SAMPLED_ROWS / len(lengths)
        else:
            rows = arguments[0][inputs["attention_mask"].bool()]
            share = SAMPLED_ROWS / lengths.sum()
        sampled = torch.randperm(len(rows), generator=generator)[: int(share * len(rows)) + 1]
        parts[matmul].append(Activations(rows.amin(0).cpu(), rows.amax(0).cpu(), rows[sampled].cpu()))

    hooks = [
        module.register_forward_pre_hook(partial(record, matmul, cls_only))
        for matmul, module, cls_only in _matmuls(checkpoint, encoder)
    ]
    for stratum in _strata(lengths):
        inputs = checkpoint.pad([observed[index] for index in stratum])
        checkpoint.model(**inputs)
    for hook in hooks:
        hook.remove()
    return {matmul: _merged(parts.pop(matmul)) for matmul in list(parts)}  # or every sample would be held twice


def _observed_texts(checkpoint: Checkpoint, texts: Sequence[Text]) -> list[TokenisedText]:
    drawn = np.random.default_rng(0).permutation(len(texts))[: OBSERVED_TOKENS // 8]
    shuffled = [texts[index] for index in drawn.tolist()]
    # One text of the greatest length, so that late positions are in range even if all the texts are short.
    longest = " ".join(str(text) for text in shuffled[:200])
    tokenised = checkpoint.encode([longest, *PROBES, *shuffled])
    affordable = int(token_counts(tokenised).cumsum().searchsorted(OBSERVED_TOKENS))
    return tokenised[: max(MIN_OBSERVED_TEXTS, affordable)]


def _matmuls(checkpoint: Checkpoint, encoder: EncoderWeights) -> Iterator[tuple[MatmulId, Any, bool]]:
    """Yield each matmul of the graph, a PyTorch module that gets the same input, and whether it is for [CLS] alone."""
    for number, modules in enumerate(layer_modules(checkpoint), 1):
        cls_only = number == len(encoder.layers) and isinstance(encoder.head, HeadWeights)
        if cls_only:
            yield (number, "query"), modules["query"], True
            yield (number, "key_value"), modules["key"], False
        else:
            yield (number, "query_key_value"), modules["query"], False
        for name in ("attention_output", "ffn_in", "ffn_out"):
            yield (number, name), modules[name], cls_only


def _strata(lengths: Ints) -> list[list[int]]:
    """Group the texts by length. Each group runs as one batch, and gives its share of the sample.

    The groups decide which rows are sampled, and so the int8 weights. They are not the engine's batches, so that
    tuning the engine never changes the bundle that a checkpoint gives.
    """
    strata: list[list[int]] = []
    for index in np.argsort(lengths).tolist():
        if not strata or (len(strata[-1]) + 1) * lengths[index] > STRATUM_TOKENS:
            strata.append([])
        strata[-1].append(index)
    return strata


def _merged(parts: list[Activations]) -> Activations:
    return Activations(
        low=torch.stack([part.low for part in parts]).amin(0),
        high=torch.stack([part.high for part in parts]).amax(0),
        sample=torch.cat([part.sample for part in parts]),
    )
