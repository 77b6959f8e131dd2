"""Static int8 for the encoder's products, with per-channel smoothing (Xiao et al., 2023, SmoothQuant)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from affineur.bundle import PROBES
from affineur.console import progress_bar
from affineur.types import Floats, Text
from affineur_export.checkpoint.loading import Checkpoint, passes
from affineur_export.graph.encoder import Encoder, Linear, layer_modules

STRENGTHS = (0.5, 0.7, 0.8, 0.9, 1.0)  # how much of an input channel's range moves into the weights
OBSERVED_TOKENS = 10_000
SAMPLED_ROWS = 4000  # inputs kept for each product, to learn how its channels move together
TRIAL_ROWS = 400  # of those, to compare strengths
DAMPING = 0.05
BLOCK = 64
HEADROOM = 1.05  # for inputs a little larger than any observed


@dataclass(frozen=True)
class Quantised:
    """y = (round((x - centres) * input_scales) @ weight) * scales + bias, with the rounded input clipped to a byte."""

    centres: Floats | None  # [inputs]
    input_scales: Floats  # [inputs]
    zero_point: int
    weight: NDArray[np.int8]  # [inputs, outputs]
    scales: Floats  # [outputs]
    bias: Floats  # [outputs]
    error: float  # squared, as a share of the output's variance


@dataclass(frozen=True)
class Table:
    """table = steps * row_scales * column_scales + column_means"""

    steps: NDArray[np.int8]  # [rows, columns]
    row_scales: Floats  # [rows, 1]
    column_scales: Floats  # [columns]
    column_means: Floats


@dataclass(frozen=True)
class Inputs:
    """What a product was seen to receive."""

    low: Any  # [inputs]
    high: Any
    sample: Any  # [rows, inputs]


def quantise(checkpoint: Checkpoint, encoder: Encoder, texts: Sequence[Text]) -> dict[int, dict[str, Quantised]]:
    """Return every product in int8, by depth and name, each with the strength that disturbs its output least."""
    products: dict[int, dict[str, Quantised]] = defaultdict(dict)
    with torch.inference_mode(), progress_bar() as progress:
        seen = _observe(checkpoint, encoder, texts)
        for (depth, name), inputs in progress.track(seen.items(), description="Quantising"):
            products[depth][name] = _product(getattr(encoder.layers[depth - 1], name), inputs, name != "contract")
    return dict(products)


def quantise_table(table: Floats) -> Table:
    means, spreads = table.mean(0), table.std(0) + 1e-9
    standardised = (table - means) / spreads
    row_scales = np.abs(standardised).max(1, keepdims=True) / 127 + 1e-9
    return Table((standardised / row_scales).round().astype(np.int8), row_scales, spreads, means)


def _observe(checkpoint: Checkpoint, encoder: Encoder, texts: Sequence[Text]) -> dict[tuple[int, str], Inputs]:
    """Run the model on a sample of the texts, and watch the input of each product."""
    generator = torch.Generator().manual_seed(0)
    shuffled = [texts[at] for at in np.random.default_rng(0).permutation(len(texts))[: OBSERVED_TOKENS // 8]]
    # One text of the greatest length, so that late positions are in range even if all the texts are short.
    longest = " ".join(str(text) for text in shuffled[:200])
    rows = checkpoint.encode([longest, *PROBES, *shuffled])
    lengths = [len(row["input_ids"]) for row in rows]
    used = max(64, int(np.searchsorted(np.cumsum(lengths), OBSERVED_TOKENS)))
    order = np.argsort(lengths[:used]).tolist()
    parts: dict[tuple[int, str], list[Inputs]] = defaultdict(list)

    def watch(depth: int, name: str, cls_only: bool, _: Any, arguments: tuple[Any, ...]) -> None:
        values = arguments[0][:, 0] if cls_only else arguments[0][batch["attention_mask"].bool()]
        share = SAMPLED_ROWS / (len(order) if cls_only else sum(lengths[:used]))
        sampled = torch.randperm(len(values), generator=generator)[: int(share * len(values)) + 1]
        parts[depth, name].append(Inputs(values.amin(0).cpu(), values.amax(0).cpu(), values[sampled].cpu()))

    hooks = []
    for depth, modules in enumerate(layer_modules(checkpoint), 1):
        last = depth == len(encoder.layers) and encoder.head is not None
        products = {"query": "query", "key": "key_value"} if last else {"query": "query_key_value"}
        for part, name in (products | {part: part for part in ("mix", "expand", "contract")}).items():
            hooks.append(modules[part].register_forward_pre_hook(partial(watch, depth, name, last and part != "key")))
    for run in passes(order, lengths, 1024):
        batch = checkpoint.pad([rows[row] for row in run])
        checkpoint.model(**batch)
    for hook in hooks:
        hook.remove()
    return {
        product: Inputs(
            torch.stack([part.low for part in seen]).amin(0),
            torch.stack([part.high for part in seen]).amax(0),
            torch.cat([part.sample for part in seen]),
        )
        for product, seen in parts.items()
    }


def _product(linear: Linear, inputs: Inputs, centred: bool) -> Quantised:
    """Centring each channel costs a pass over the input, which the wide, one-sided output of GELU does not repay."""
    weight = torch.from_numpy(np.ascontiguousarray(linear.weight))
    centres = (inputs.low + inputs.high) / 2 * centred
    low, high, sample = inputs.low - centres, inputs.high - centres, inputs.sample - centres
    trial_rows, trial_weight = sample[:: len(sample) // TRIAL_ROWS + 1], weight[:, ::4]
    exact = trial_rows @ trial_weight
    trials = []
    for strength in STRENGTHS:
        steps, zero_point = _input_steps(low, high, weight, strength)
        scaled = trial_weight * steps[:, None]
        scales = _output_scales(scaled)
        errors = exact - (trial_rows / steps).round() @ (scaled / scales).round() * scales
        trials.append((float(errors.var(0).sum() / (exact.var(0).sum() + 1e-12)), steps, zero_point))
    error, steps, zero_point = min(trials, key=lambda trial: trial[0])
    scaled = weight * steps[:, None]
    scales = _output_scales(scaled)
    rounded = _round_with_feedback(scaled / scales, sample / steps)
    # The bias takes back the centring, and the constant shift that rounding the weights gives each output.
    bias = linear.bias + (inputs.sample.mean(0) @ weight - (sample.mean(0) / steps) @ rounded * scales).numpy()
    shifts = centres.numpy() if centred else None
    return Quantised(
        shifts, (1 / steps).numpy(), zero_point, rounded.to(torch.int8).numpy(), scales.numpy(), bias, error
    )


def _input_steps(low: Any, high: Any, weight: Any, strength: float) -> tuple[Any, int]:
    """Return the size of one step of the byte in each input channel, and the byte that stands for zero."""
    reach = torch.maximum(-low, high)
    # A channel that stayed quiet on the sample may not stay so: it keeps at least a typical channel's range.
    reach = reach.clamp(min=max(float(reach.median()), 1e-4))
    smoothing = reach**strength / weight.abs().amax(1).clamp(min=1e-4) ** (1 - strength)
    bottom = min(float((low / smoothing).min()), 0.0) * HEADROOM
    top = max(float((high / smoothing).max()), 1e-4) * HEADROOM
    step = (top - bottom) / 255
    return smoothing * step, round(-bottom / step)


def _output_scales(weight: Any) -> Any:
    return weight.abs().amax(0).clamp(min=1e-12) / 127


def _round_with_feedback(weight: Any, sample: Any) -> Any:
    """Round rows in turn, each making up for the errors of earlier, correlated ones (Frantar et al., 2023, GPTQ)."""
    sample = sample - sample.mean(0)
    covariance = sample.T @ sample
    covariance.diagonal().add_(DAMPING * covariance.diagonal().mean() + 1e-6)
    upper = torch.linalg.cholesky(covariance.flip(0, 1)).flip(0, 1)  # covariance = upper @ upper.T
    feedback = (upper / upper.diagonal()).T.contiguous()
    rounded, errors = torch.empty_like(weight), torch.empty_like(weight)
    for start in range(0, len(weight), BLOCK):
        block = weight[start : start + BLOCK] + feedback[start : start + BLOCK, :start] @ errors[:start]
        for row, wanted in enumerate(block, start):
            rounded[row] = (wanted + feedback[row, start:row] @ errors[start:row]).round().clamp(-127, 127)
            errors[row] = weight[row] - rounded[row]
    return rounded
