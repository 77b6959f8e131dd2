"""Static int8 for the encoder's products, with per-channel smoothing (Xiao et al., 2023, SmoothQuant)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from affineur.arrays import Floats
from affineur.bundle import PROBES
from affineur.progress import progress_bar
from affineur.texts import Text
from affineur_export.checkpoint import Checkpoint, passes
from affineur_export.encoder import Encoder, Linear, layer_modules

STRENGTHS = (0.5, 0.65, 0.8, 0.9)  # how much of an input channel's range moves into the weights
OBSERVED_TOKENS = 10_000
SAMPLED_ROWS = 384  # inputs of each product on which strengths are compared
HEADROOM = 1.1  # for inputs a little larger than any observed


@dataclass(frozen=True)
class Quantised:
    """y = (round(x * input_scales) @ weight) * scales + bias, with the rounded input clipped to a byte."""

    input_scales: Floats  # [inputs]
    zero_point: int
    weight: NDArray[np.int8]  # [inputs, outputs]
    scales: Floats  # [outputs]
    bias: Floats  # [outputs]
    error: float = 0.0  # squared, as a share of the output's variance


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
            products[depth][name] = _best_product(getattr(encoder.layers[depth - 1], name), inputs)
    return dict(products)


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
        cls_only = depth == len(encoder.layers) and encoder.head is not None
        for part in ("query", "mix", "expand", "contract"):
            name = "query_key_value" if part == "query" and not cls_only else part
            hooks.append(modules[part].register_forward_pre_hook(partial(watch, depth, name, cls_only)))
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


def _best_product(linear: Linear, inputs: Inputs) -> Quantised:
    weight = torch.from_numpy(np.ascontiguousarray(linear.weight))
    exact = inputs.sample @ weight
    candidates = []
    for strength in STRENGTHS:
        product = _smoothed(weight, linear.bias, inputs, strength)
        steps = (inputs.sample * torch.from_numpy(product.input_scales)).round()
        steps = steps.clamp(-product.zero_point, 255 - product.zero_point)
        errors = exact - steps @ torch.from_numpy(product.weight).float() * torch.from_numpy(product.scales)
        # Rounding the weights shifts each output by a constant, which the bias takes back.
        bias = product.bias + errors.mean(0).numpy()
        candidates.append(replace(product, bias=bias, error=float(errors.var(0).sum() / (exact.var(0).sum() + 1e-12))))
    return min(candidates, key=lambda product: product.error)


def _smoothed(weight: Any, bias: Floats, inputs: Inputs, strength: float) -> Quantised:
    reach = torch.maximum(-inputs.low, inputs.high)
    # A channel that stayed quiet on the sample may not stay so: it keeps at least a typical channel's range.
    reach = reach.clamp(min=max(float(reach.median()), 1e-4))
    smoothing = reach**strength / weight.abs().amax(1).clamp(min=1e-4) ** (1 - strength)
    low = min(float((inputs.low / smoothing).min()), 0.0) * HEADROOM
    high = max(float((inputs.high / smoothing).max()), 1e-4) * HEADROOM
    step = (high - low) / 255
    scaled = weight * (smoothing * step)[:, None]
    scales = scaled.abs().amax(0).clamp(min=1e-12) / 127
    rounded = (scaled / scales).round().to(torch.int8)
    return Quantised((1 / (smoothing * step)).numpy(), round(-low / step), rounded.numpy(), scales.numpy(), bias)
