"""The training loop, for all layers or for the head alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from affineur.console import note, progress_bar
from affineur.errors import ModelError
from affineur_export.checkpoint.loading import Checkpoint, Row, head_layers, passes

FULL_EPOCHS = 5
FROZEN_EPOCHS = 60
HEAD_LEARNING_RATE = 1e-3
AMPLE_ROWS = 100  # for each label
WARM_UP = 0.1  # share of the steps
SORTING_WINDOW = 50  # batches' worth of shuffled rows that are sorted by length together

Forward = Callable[[Sequence[int]], Any]
"""Row numbers -> logits [rows, classes]."""


@dataclass(frozen=True)
class Split:
    """Row numbers to learn from, and row numbers that only choose the best epoch."""

    train: list[int]
    held_out: list[int]


@dataclass(frozen=True)
class Epoch:
    """How the model did on the held-out rows after an epoch."""

    number: int
    accuracy: float
    loss: float


def fine_tune(checkpoint: Checkpoint, rows: list[Row], targets: Any, split: Split, epochs: int, seed: int) -> Epoch:
    """Train every layer in place, and leave the model at its best epoch."""
    model = checkpoint.model
    # Most of the vocabulary never occurs in a task's texts: updating its table costs time and gains nothing.
    model.get_input_embeddings().requires_grad_(False)
    in_encoder = {id(weight) for weight in model.base_model.parameters()}
    head = [weight for weight in model.parameters() if id(weight) not in in_encoder]
    # With few rows for each label, the output layer gets too few updates to tell them apart unless it takes long steps.
    scarcity = float(np.clip(AMPLE_ROWS * model.config.num_labels / len(split.train), 1, 10))
    encoder = [weight for weight in model.base_model.parameters() if weight.requires_grad]
    groups = [
        {"params": encoder, "lr": _learning_rate(model.config)},
        {"params": head[:-2], "lr": HEAD_LEARNING_RATE / 2},
        {"params": head[-2:], "lr": HEAD_LEARNING_RATE / 2 * scarcity},  # the output layer's weight and bias
    ]

    def forward(batch: Sequence[int]) -> Any:
        with mixed_precision(model.device):
            return model(**checkpoint.pad([rows[row] for row in batch])).logits.float()

    lengths = [len(row["input_ids"]) for row in rows]
    return _fit(model, groups, forward, lengths, targets, split, epochs, seed)


def fit_head(checkpoint: Checkpoint, rows: list[Row], targets: Any, split: Split, epochs: int, seed: int) -> Epoch:
    """Train the head alone, on vectors that the frozen encoder computes once."""
    layers = head_layers(checkpoint.model)
    vectors = _head_inputs(checkpoint, layers[0], rows)
    # A pretrained [CLS] vector barely varies around a large mean, so the head learns on standardised ones.
    mean, spread = vectors[split.train].mean(0), vectors[split.train].std(0) + 1e-6
    standardised = (vectors - mean) / spread
    head = torch.nn.Sequential(torch.nn.Dropout(0.1), *layers)
    groups = [{"params": list(head.parameters()), "lr": HEAD_LEARNING_RATE}]
    best = _fit(head, groups, lambda batch: head(standardised[batch]), [1] * len(rows), targets, split, epochs, seed)
    with torch.no_grad():
        layers[0].weight /= spread
        layers[0].bias -= layers[0].weight @ mean
    return best


def _head_inputs(checkpoint: Checkpoint, first: Any, rows: list[Row]) -> Any:
    """Return what the head's first layer receives for each row: [rows, hidden]."""
    lengths = [len(row["input_ids"]) for row in rows]
    order = np.argsort(lengths).tolist()
    seen: list[Any] = []
    hook = first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone()))
    checkpoint.model.eval()
    with torch.no_grad(), progress_bar() as progress:
        for batch in progress.track(list(passes(order, lengths)), description="Encoding"):
            checkpoint.model(**checkpoint.pad([rows[row] for row in batch]))
    hook.remove()
    return torch.cat(seen)[np.argsort(order)]


def _fit(
    model: Any,
    groups: list[dict[str, Any]],
    forward: Forward,
    lengths: list[int],
    targets: Any,
    split: Split,
    epochs: int,
    seed: int,
) -> Epoch:
    # Small files get small batches, so that five epochs are still a few hundred steps.
    batch_size = min(32, max(8, len(split.train) // 100))
    steps = epochs * math.ceil(len(split.train) / batch_size)
    optimiser = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
    schedule = warm_up_then_decay(optimiser, steps)
    trained = [weight for group in groups for weight in group["params"]]
    rng = np.random.default_rng(seed)
    history: list[Epoch] = []
    with progress_bar() as progress:
        task = progress.add_task("Training", total=steps)
        for number in range(1, epochs + 1):
            model.train()
            for batch in _batches(split.train, lengths, batch_size, rng):
                for part in passes(batch, lengths):  # long texts accumulate their gradient in parts
                    (_loss(forward(part), targets[part]) / len(batch)).backward()
                torch.nn.utils.clip_grad_norm_(trained, 1.0, foreach=True)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                progress.advance(task)
            model.eval()
            history.append(_assess(number, forward, lengths, targets, split.held_out))
            _announce(history[-1], epochs)
            best = max(history, key=lambda epoch: (epoch.accuracy, -epoch.loss))
            if best.number == number:
                kept = [weight.detach().clone() for weight in trained]
    for weight, value in zip(trained, kept, strict=True):
        weight.data.copy_(value)
    return best


def _announce(epoch: Epoch, epochs: int) -> None:
    if epoch.number % math.ceil(epochs / 10) == 0:
        note(f"Epoch {epoch.number}/{epochs}: held-out accuracy {epoch.accuracy:.1%}, loss {epoch.loss:.3f}")


def _batches(rows: list[int], lengths: list[int], size: int, rng: np.random.Generator) -> list[list[int]]:
    """Return batches of texts of similar length, in random order."""
    shuffled = rng.permutation(rows).tolist()
    batches = []
    for start in range(0, len(shuffled), size * SORTING_WINDOW):
        window = sorted(shuffled[start : start + size * SORTING_WINDOW], key=lengths.__getitem__)
        batches += [window[at : at + size] for at in range(0, len(window), size)]
    return [batches[at] for at in rng.permutation(len(batches))]


def _assess(number: int, forward: Forward, lengths: list[int], targets: Any, rows: list[int]) -> Epoch:
    rows = sorted(rows, key=lengths.__getitem__)
    with torch.no_grad():
        logits = torch.cat([forward(part) for part in passes(rows, lengths)])
    if not logits.isfinite().all():
        raise ModelError(f"Training diverged in epoch {number}: the model's scores are no longer finite.")
    truth = targets[rows]
    right = logits.argmax(1) == truth if truth.ndim == 1 else ((logits > 0) == (truth > 0)).all(1)
    return Epoch(number, right.float().mean().item(), _loss(logits, truth).item() / len(rows))


def _loss(logits: Any, truth: Any) -> Any:
    """Sum the loss over rows. `truth` is [rows] of classes, or [rows, classes] of 0 and 1 when multi-label."""
    if truth.ndim == 1:
        return torch.nn.functional.cross_entropy(logits, truth, reduction="sum")
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, truth, reduction="sum")


def _learning_rate(config: Any) -> float:
    """Deeper and wider encoders need smaller steps: 1e-4 for 6 x 768, 5e-5 for 12 x 768, 2e-5 for 24 x 1024."""
    return float(np.clip(1e-4 * 6 * 768 / (config.num_hidden_layers * config.hidden_size), 2e-5, 1e-4))


def warm_up_then_decay(optimiser: Any, steps: int) -> Any:
    return torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (WARM_UP * steps), (steps - step) / ((1 - WARM_UP) * steps), 1)
    )


def mixed_precision(device: Any) -> Any:
    """Use bf16 only where the hardware has it: emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
