"""The training loop, for all layers or for the head alone."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from affineur.console import note, progress_bar
from affineur.engine.batch import split_by_budget
from affineur.engine.memory import trim_heap
from affineur.errors import ModelError
from affineur.tasks import Task, on_topic
from affineur.types import Ints
from affineur_export.checkpoint.loading import Checkpoint, head_layers, token_counts
from affineur_export.checkpoint.reference import TokenisedText

FULL_EPOCHS = 5
FROZEN_EPOCHS = 60
HEAD_LEARNING_RATE = 1e-3
AMPLE_ROWS = 100  # for each label
WARM_UP = 0.1  # share of the steps
SORTING_WINDOW = 50  # batches' worth of shuffled rows that are sorted by length together

ParameterGroups = list[dict[str, Any]]
"""The weights to train, each group with its learning rate, as PyTorch's optimisers take them."""


@dataclass(frozen=True)
class Split:
    """Row numbers to learn from, and row numbers that only choose the best epoch."""

    train: list[int]
    held_out: list[int]


@dataclass(frozen=True)
class TrainingSet:
    """Every labelled row, ready for the model, and the side of the split that it is on.

    The last rows, which are on neither side, are copies of training rows that are dressed as e-mails.
    """

    task: Task
    texts: list[TokenisedText]
    truth: Ints  # from `task.encode`
    split: Split
    dressed: Mapping[int, int]  # for some training rows, the row of the copy

    def epoch_rows(self, rng: np.random.Generator) -> list[int]:
        """Return the rows of one epoch. A row that has a dressed copy gives way to it half of the time."""
        heads = rng.random(len(self.split.train)) < 0.5
        return [self.dressed.get(row, row) if head else row for row, head in zip(self.split.train, heads, strict=True)]


@dataclass(frozen=True)
class Epoch:
    """How the model did on the held-out rows after an epoch."""

    number: int
    accuracy: float
    loss: float


@dataclass(frozen=True)
class _Trainable:
    """What the loop trains: a whole model, or its head."""

    module: Any
    groups: ParameterGroups
    forward: Callable[[Ints], Any]  # row numbers -> logits [rows, classes]
    lengths: Ints  # the tokens that each row costs
    token_budget: int  # padded tokens in one forward pass

    def passes(self, rows: Ints) -> list[Ints]:
        return [rows[group] for group in split_by_budget(self.lengths[rows], self.token_budget)]


def fine_tune(checkpoint: Checkpoint, data: TrainingSet, epochs: int, seed: int) -> Epoch:
    """Train every layer in place. Leave the model at its best epoch, and return that."""
    model = checkpoint.model
    # Most of the vocabulary never occurs in a task's texts: updating its table costs time and gains nothing.
    model.get_input_embeddings().requires_grad_(False)

    def forward(rows: Ints) -> Any:
        inputs = checkpoint.pad([data.texts[row] for row in rows])
        with mixed_precision(model.device):
            return model(**inputs).logits.float()

    trainable = _Trainable(
        module=model,
        groups=_parameter_groups(model, len(data.split.train)),
        forward=forward,
        lengths=token_counts(data.texts),
        token_budget=checkpoint.token_budget,
    )
    return _fit(trainable, data, epochs, seed)


def fit_head(checkpoint: Checkpoint, data: TrainingSet, epochs: int, seed: int) -> Epoch:
    """Train the head alone, on vectors that the frozen encoder computes once. Return the best epoch, which is kept."""
    layers = head_layers(checkpoint.model)
    dense = layers[0]
    vectors = _head_inputs(checkpoint, dense, data.texts)
    # A pretrained [CLS] vector barely varies around a large mean, so the head learns on standardised ones.
    mean = vectors[data.split.train].mean(0)
    spread = vectors[data.split.train].std(0) + 1e-6
    standardised = (vectors - mean) / spread
    head = torch.nn.Sequential(torch.nn.Dropout(0.1), *layers)
    trainable = _Trainable(
        module=head,
        groups=[{"params": list(head.parameters()), "lr": HEAD_LEARNING_RATE}],
        forward=lambda rows: head(standardised[rows]),
        lengths=np.ones(len(data.texts), np.int64),
        token_budget=checkpoint.token_budget,
    )
    best = _fit(trainable, data, epochs, seed)
    with torch.no_grad():  # fold the standardisation into the first layer
        dense.weight /= spread
        dense.bias -= dense.weight @ mean
    return best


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


def _parameter_groups(model: Any, training_rows: int) -> ParameterGroups:
    in_encoder = {id(weight) for weight in model.base_model.parameters()}
    encoder = [weight for weight in model.base_model.parameters() if weight.requires_grad]
    head = [weight for weight in model.parameters() if id(weight) not in in_encoder]
    # With few rows for each label, the output layer gets too few updates to tell them apart unless it takes long steps.
    scarcity = float(np.clip(AMPLE_ROWS * model.config.num_labels / training_rows, 1, 10))
    return [
        {"params": encoder, "lr": _learning_rate(model.config)},
        {"params": head[:-2], "lr": HEAD_LEARNING_RATE / 2},
        {"params": head[-2:], "lr": HEAD_LEARNING_RATE / 2 * scarcity},  # the output layer's weight and bias
    ]


def _learning_rate(config: Any) -> float:
    """Deeper and wider encoders need smaller steps: 1e-4 for 6 x 768, 5e-5 for 12 x 768, 2e-5 for 24 x 1024."""
    return float(np.clip(1e-4 * 6 * 768 / (config.num_hidden_layers * config.hidden_size), 2e-5, 1e-4))


def _head_inputs(checkpoint: Checkpoint, dense: Any, texts: list[TokenisedText]) -> Any:
    """Return what the head's first layer receives for each text: [texts, hidden]."""
    groups = split_by_budget(token_counts(texts), checkpoint.token_budget)
    received: list[Any] = []
    hook = dense.register_forward_pre_hook(lambda _, inputs: received.append(inputs[0].clone()))
    checkpoint.model.eval()
    with torch.no_grad(), progress_bar() as progress:
        for rows in progress.track(groups, description="Encoding"):
            checkpoint.model(**checkpoint.pad([texts[row] for row in rows]))
    hook.remove()
    return torch.cat(received)[np.argsort(np.concatenate(groups))]


def _fit(trainable: _Trainable, data: TrainingSet, epochs: int, seed: int) -> Epoch:
    # Small files get small batches, so that five epochs are still a few hundred steps.
    batch_size = min(32, max(8, len(data.split.train) // 100))
    steps = epochs * math.ceil(len(data.split.train) / batch_size)
    optimiser = torch.optim.AdamW(trainable.groups, weight_decay=0.01, fused=True)
    schedule = warm_up_then_decay(optimiser, steps)
    weights = [weight for group in trainable.groups for weight in group["params"]]
    best_weights = [torch.empty_like(weight) for weight in weights]
    # Pages that are given back must be mapped again, which short steps would feel if it were done as often.
    long_texts = batch_size * trainable.lengths.mean() > trainable.token_budget
    steps_between_trims = 4 if long_texts else 32
    rng = np.random.default_rng(seed)
    history: list[Epoch] = []
    with progress_bar() as progress:
        bar = progress.add_task("Training", total=steps)
        for number in range(1, epochs + 1):
            trainable.module.train()
            for step, batch in enumerate(_batches(data.epoch_rows(rng), trainable.lengths, batch_size, rng), 1):
                _accumulate_gradient(trainable, data, batch)
                torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                # Tensors change size at every step, and the holes that they leave in the heap would pile up.
                if step % steps_between_trims == 0:
                    trim_heap()
                progress.advance(bar)
            trainable.module.eval()
            history.append(_assess(number, trainable, data))
            _announce(history[-1], epochs)
            best = max(history, key=lambda epoch: (epoch.accuracy, -epoch.loss))
            if best.number == number:
                _copy(weights, into=best_weights)
    _copy(best_weights, into=weights)
    return best


def _batches(rows: list[int], lengths: Ints, size: int, rng: np.random.Generator) -> list[Ints]:
    """Return batches of texts of similar length, in random order."""
    shuffled = rng.permutation(rows)
    batches = []
    for start in range(0, len(shuffled), size * SORTING_WINDOW):
        window = shuffled[start : start + size * SORTING_WINDOW]
        by_length = window[lengths[window].argsort(kind="stable")]
        batches += [by_length[first : first + size] for first in range(0, len(window), size)]
    return [batches[index] for index in rng.permutation(len(batches))]


def _accumulate_gradient(trainable: _Trainable, data: TrainingSet, batch: Ints) -> None:
    """Compute a batch's gradient. Long texts take several passes, which bounds the memory of their activations."""
    for rows in trainable.passes(batch):
        loss = _summed_loss(data.task, trainable.forward(rows), data.truth[rows])
        (loss / len(batch)).backward()


def _assess(number: int, trainable: _Trainable, data: TrainingSet) -> Epoch:
    held_out = np.array(data.split.held_out)
    passes = trainable.passes(held_out[on_topic(data.truth[held_out])])
    with torch.no_grad():
        logits = torch.cat([trainable.forward(rows) for rows in passes])
    if not logits.isfinite().all():
        raise ModelError(
            f"Training diverged in epoch {number}: the model's scores are no longer finite. "
            "Try another --seed, or another --base."
        )
    truth = data.truth[np.concatenate(passes)]
    accuracy = data.task.correct(logits.cpu().numpy(), truth).mean()
    loss = _summed_loss(data.task, logits, truth).item() / len(truth)
    return Epoch(number, float(accuracy), loss)


def _summed_loss(task: Task, logits: Any, truth: Ints) -> Any:
    """An off-topic text has no label or else all alike, which is outlier exposure (Hendrycks et al., 2019)."""
    targets = torch.from_numpy(task.indicators(truth)).to(logits.device).float()
    if task.multi_label:
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
    targets[torch.from_numpy(~on_topic(truth))] = 1 / len(task.labels)
    return torch.nn.functional.cross_entropy(logits, targets, reduction="sum")


def _announce(epoch: Epoch, epochs: int) -> None:
    """Print ten of the epochs at most."""
    if epoch.number % math.ceil(epochs / 10) == 0:
        note(f"Epoch {epoch.number}/{epochs}: held-out accuracy {epoch.accuracy:.1%}, loss {epoch.loss:.3f}")


def _copy(weights: list[Any], into: list[Any]) -> None:
    with torch.no_grad():
        for source, target in zip(weights, into, strict=True):
            target.copy_(source)
