"""Gradient steps, for any model and any targets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from affineur.engine.batch import split_by_budget
from affineur.engine.memory import trim_heap
from affineur.tasks import Task, on_topic
from affineur.types import Floats, Ints

WARM_UP = 0.1  # share of the steps
SORTING_WINDOW = 50  # batches' worth of shuffled rows that are sorted by length together

ParameterGroups = list[dict[str, Any]]
"""The weights to train, each group with its learning rate, as PyTorch's optimisers take them."""


@dataclass(frozen=True)
class Trainable:
    """What is trained: a whole model, or its head."""

    module: Any
    groups: ParameterGroups
    forward: Callable[[Ints], Any]  # row numbers -> logits [rows, classes]
    lengths: Ints  # the tokens that each row costs
    token_budget: int  # padded tokens in one forward pass

    @property
    def weights(self) -> list[Any]:
        """The tensors that training changes."""
        return [weight for group in self.groups for weight in group["params"]]

    def passes(self, rows: Ints) -> list[Ints]:
        """Split rows into forward passes. Long texts take several, which bounds the memory of their activations."""
        return [rows[group] for group in split_by_budget(self.lengths[rows], self.token_budget)]


class Descent:
    """AdamW on a schedule of a known number of `steps`. `targets` has each row's probabilities [rows, classes]."""

    def __init__(self, trainable: Trainable, task: Task, targets: Floats, steps: int) -> None:
        self._trainable = trainable
        self._task = task
        self._targets = targets
        self._optimiser = torch.optim.AdamW(trainable.groups, weight_decay=0.01, fused=True)
        self._schedule = warm_up_then_decay(self._optimiser, steps)
        self._tokens_since_trim = 0

    def step(self, batch: Ints) -> None:
        """Learn from these rows."""
        trainable = self._trainable
        for rows in trainable.passes(batch):
            loss = summed_loss(self._task, trainable.forward(rows), self._targets[rows])
            (loss / len(batch)).backward()
        torch.nn.utils.clip_grad_norm_(trainable.weights, 1.0, foreach=True)
        self._optimiser.step()
        self._schedule.step()
        self._optimiser.zero_grad()
        # Tensors change size at every step, and the holes that they leave in the heap would pile up. But pages that are
        # given back must be mapped again, so this waits for a few full passes' worth of work.
        self._tokens_since_trim += int(trainable.lengths[batch].sum())
        if self._tokens_since_trim >= 12 * trainable.token_budget:
            trim_heap()
            self._tokens_since_trim = 0


def targets_of(task: Task, truth: Ints) -> Floats:
    """Return the probabilities to learn [rows, classes].

    An off-topic text has no label or else all alike, which is outlier exposure (Hendrycks et al., 2019).
    """
    targets = task.indicators(truth).astype(np.float32)
    if not task.multi_label:
        targets[~on_topic(truth)] = 1 / len(task.labels)
    return targets


def summed_loss(task: Task, logits: Any, targets: Floats) -> Any:
    """Return the cross-entropy of these rows, summed."""
    wanted = torch.from_numpy(targets).to(logits.device)
    if task.multi_label:
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
    return torch.nn.functional.cross_entropy(logits, wanted, reduction="sum")


def batches(rows: Sequence[int] | Ints, lengths: Ints, size: int, rng: np.random.Generator) -> list[Ints]:
    """Return batches of texts of similar length, in random order."""
    shuffled = rng.permutation(rows)
    found = []
    for start in range(0, len(shuffled), size * SORTING_WINDOW):
        window = shuffled[start : start + size * SORTING_WINDOW]
        by_length = window[lengths[window].argsort(kind="stable")]
        found += [by_length[first : first + size] for first in range(0, len(window), size)]
    return [found[index] for index in rng.permutation(len(found))]


def encoder_learning_rate(config: Any) -> float:
    """Deeper and wider encoders need smaller steps: 1e-4 for 6 x 768, 5e-5 for 12 x 768, 2e-5 for 24 x 1024."""
    return float(np.clip(1e-4 * 6 * 768 / (config.num_hidden_layers * config.hidden_size), 2e-5, 1e-4))


def warm_up_then_decay(optimiser: Any, steps: int) -> Any:
    """Return a schedule that raises the learning rate over the first tenth of the steps, then lowers it to zero."""

    def factor(step: int) -> float:
        rising = (step + 1) / (WARM_UP * steps)
        falling = (steps - step) / ((1 - WARM_UP) * steps)
        return min(rising, falling, 1)

    return torch.optim.lr_scheduler.LambdaLR(optimiser, factor)


def mixed_precision(device: Any) -> Any:
    """Return a context that computes in bf16 if the hardware has it. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def copy_weights(weights: Iterable[Any], into: Iterable[Any]) -> None:
    """Overwrite tensors with others of the same shapes."""
    with torch.no_grad():
        for source, target in zip(weights, into, strict=True):
            target.copy_(source)
