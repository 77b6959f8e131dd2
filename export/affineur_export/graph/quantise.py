"""Static int8 for the encoder's matmuls, with per-channel smoothing (Xiao et al., 2023, SmoothQuant)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from affineur.console import progress_bar
from affineur.types import Floats, Text
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.graph.activations import Activations, observe
from affineur_export.graph.encoder import EncoderWeights, Linear

STRENGTHS = (0.5, 0.7, 0.8, 0.9, 1.0)  # how much of an input channel's range moves into the weights
COMPARED_ROWS = 400  # of a matmul's sampled inputs, to compare strengths
DAMPING = 0.05
BLOCK = 64
HEADROOM = 1.05  # for inputs a little larger than any observed


@dataclass(frozen=True)
class QuantisedLinear:
    """y = (round((x - centres) * input_scales) @ weight) * scales + bias, with the rounded input clipped to a byte."""

    centres: Floats | None  # [inputs]
    input_scales: Floats  # [inputs]
    zero_point: int
    weight: NDArray[np.int8]  # [inputs, outputs]
    scales: Floats  # [outputs]
    bias: Floats  # [outputs]
    error: float  # squared, as a share of the output's variance


QuantisedLayer = dict[str, QuantisedLinear]
"""The matmuls of one layer that run in int8, by their names in `Layer`."""

QuantisedModel = dict[int, QuantisedLayer]
"""The same for each layer, by its number from 1."""


@dataclass(frozen=True)
class QuantisedEmbeddings:
    """embeddings = steps * row_scales * column_scales + column_means"""

    steps: NDArray[np.int8]  # [rows, columns]
    row_scales: Floats  # [rows, 1]
    column_scales: Floats  # [columns]
    column_means: Floats


def quantise(checkpoint: Checkpoint, encoder: EncoderWeights, texts: Sequence[Text]) -> QuantisedModel:
    """Return every matmul in int8, each with the smoothing that disturbs its output least on these texts."""
    quantised: QuantisedModel = {}
    with torch.inference_mode(), progress_bar() as progress:
        observed = observe(checkpoint, encoder, texts)
        for (layer, name), activations in progress.track(observed.items(), description="Quantising"):
            linear = getattr(encoder.layers[layer - 1], name)
            # Centring costs a pass over the input, which the wide, one-sided output of GELU does not repay.
            centred = name != "ffn_out"
            quantised.setdefault(layer, {})[name] = _quantise_linear(linear, activations, centred)
    return quantised


def quantise_embeddings(embeddings: Floats) -> QuantisedEmbeddings:
    """Return the word embeddings in int8: each column is standardised, and then each row gets its own scale."""
    means = embeddings.mean(0)
    spreads = embeddings.std(0) + 1e-9
    scaled = embeddings - means  # the only copy of a table that can take hundreds of megabytes
    scaled /= spreads
    row_scales = np.maximum(scaled.max(1, keepdims=True), -scaled.min(1, keepdims=True)) / 127 + 1e-9
    scaled /= row_scales
    steps = scaled.round(out=scaled).astype(np.int8)
    return QuantisedEmbeddings(steps, row_scales, column_scales=spreads, column_means=means)


def _quantise_linear(linear: Linear, activations: Activations, centred: bool) -> QuantisedLinear:
    weight = torch.from_numpy(np.ascontiguousarray(linear.weight))
    centres = (activations.low + activations.high) / 2 if centred else torch.zeros_like(activations.low)
    inputs = Activations(activations.low - centres, activations.high - centres, activations.sample - centres)
    errors = _errors_by_strength(weight, inputs)
    strength = min(errors, key=errors.__getitem__)
    steps, zero_point = _input_steps(weight, inputs, strength)
    scaled = weight * steps[:, None]
    scales = _output_scales(scaled)
    rounded = _round_with_feedback(scaled / scales, inputs.sample / steps)
    # The bias takes back the centring, and the constant shift that rounding the weights gives each output.
    exact_mean = activations.sample.mean(0) @ weight
    rounded_mean = (inputs.sample.mean(0) / steps) @ rounded * scales
    return QuantisedLinear(
        centres=centres.numpy() if centred else None,
        input_scales=(1 / steps).numpy(),
        zero_point=zero_point,
        weight=rounded.to(torch.int8).numpy(),
        scales=scales.numpy(),
        bias=linear.bias + (exact_mean - rounded_mean).numpy(),
        error=errors[strength],
    )


def _errors_by_strength(weight: Any, inputs: Activations) -> dict[float, float]:
    """Estimate each strength's error, on a few hundred rows and a quarter of the outputs."""
    rows = inputs.sample[:: len(inputs.sample) // COMPARED_ROWS + 1]
    columns = weight[:, ::4]
    exact = rows @ columns
    errors = {}
    for strength in STRENGTHS:
        steps, _ = _input_steps(weight, inputs, strength)
        scaled = columns * steps[:, None]
        scales = _output_scales(scaled)
        approximate = (rows / steps).round() @ (scaled / scales).round() * scales
        errors[strength] = float((exact - approximate).var(0).sum() / (exact.var(0).sum() + 1e-12))
    return errors


def _input_steps(weight: Any, inputs: Activations, strength: float) -> tuple[Any, int]:
    """Return the size of one step of the byte in each input channel, and the byte that stands for zero."""
    input_range = torch.maximum(-inputs.low, inputs.high)
    # A channel that stayed quiet on the sample may not stay so: it keeps at least a typical channel's range.
    input_range = input_range.clamp(min=max(float(input_range.median()), 1e-4))
    weight_range = weight.abs().amax(1).clamp(min=1e-4)
    smoothing = input_range**strength / weight_range ** (1 - strength)
    bottom = min(float((inputs.low / smoothing).min()), 0.0) * HEADROOM
    top = max(float((inputs.high / smoothing).max()), 1e-4) * HEADROOM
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
    rounded = torch.empty_like(weight)
    errors = torch.empty_like(weight)
    for start in range(0, len(weight), BLOCK):
        block = weight[start : start + BLOCK] + feedback[start : start + BLOCK, :start] @ errors[:start]
        for row, wanted in enumerate(block, start):
            corrected = wanted + feedback[row, start:row] @ errors[start:row]
            rounded[row] = corrected.round().clamp(-127, 127)
            errors[row] = weight[row] - rounded[row]
    return rounded
