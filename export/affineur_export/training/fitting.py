"""The epochs of `train`, for all layers or for the head alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from affineur.console import note, progress_bar
from affineur.engine.batch import split_by_budget
from affineur.errors import ModelError
from affineur.tasks import Task, on_topic
from affineur.types import Ints
from affineur_export.checkpoint.loading import Checkpoint, head_layers, token_counts
from affineur_export.checkpoint.reference import TokenisedText
from affineur_export.training.steps import (
    Descent,
    ParameterGroups,
    Trainable,
    batches,
    copy_weights,
    encoder_learning_rate,
    mixed_precision,
    summed_loss,
    targets_of,
)

FULL_EPOCHS = 5
FROZEN_EPOCHS = 60
HEAD_LEARNING_RATE = 1e-3
AMPLE_ROWS = 100  # for each label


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


def fine_tune(checkpoint: Checkpoint, data: TrainingSet, epochs: int, seed: int) -> Epoch:
    """Train every layer in place. Leave the model at its best epoch, and return that."""
    model = checkpoint.model
    # Most of the vocabulary never occurs in a task's texts: updating its table costs time and gains nothing.
    model.get_input_embeddings().requires_grad_(False)

    def forward(rows: Ints) -> Any:
        inputs = checkpoint.pad([data.texts[row] for row in rows])
        with mixed_precision(model.device):
            return model(**inputs).logits.float()

    trainable = Trainable(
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
    trainable = Trainable(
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


def _parameter_groups(model: Any, training_rows: int) -> ParameterGroups:
    in_encoder = {id(weight) for weight in model.base_model.parameters()}
    encoder = [weight for weight in model.base_model.parameters() if weight.requires_grad]
    head = [weight for weight in model.parameters() if id(weight) not in in_encoder]
    # With few rows for each label, the output layer gets too few updates to tell them apart unless it takes long steps.
    scarcity = float(np.clip(AMPLE_ROWS * model.config.num_labels / training_rows, 1, 10))
    return [
        {"params": encoder, "lr": encoder_learning_rate(model.config)},
        {"params": head[:-2], "lr": HEAD_LEARNING_RATE / 2},
        {"params": head[-2:], "lr": HEAD_LEARNING_RATE / 2 * scarcity},  # the output layer's weight and bias
    ]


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


def _fit(trainable: Trainable, data: TrainingSet, epochs: int, seed: int) -> Epoch:
    # Small files get small batches, so that five epochs are still a few hundred steps.
    batch_size = min(32, max(8, len(data.split.train) // 100))
    steps = epochs * math.ceil(len(data.split.train) / batch_size)
    descent = Descent(trainable, data.task, targets_of(data.task, data.truth), steps)
    weights = trainable.weights
    best_weights = [torch.empty_like(weight) for weight in weights]
    rng = np.random.default_rng(seed)
    history: list[Epoch] = []
    with progress_bar() as progress:
        bar = progress.add_task("Training", total=steps)
        for number in range(1, epochs + 1):
            trainable.module.train()
            for batch in batches(data.epoch_rows(rng), trainable.lengths, batch_size, rng):
                descent.step(batch)
                progress.advance(bar)
            trainable.module.eval()
            history.append(_assess(number, trainable, data))
            _announce(history[-1], epochs)
            best = max(history, key=lambda epoch: (epoch.accuracy, -epoch.loss))
            if best.number == number:
                copy_weights(weights, into=best_weights)
    copy_weights(best_weights, into=weights)
    return best


def _assess(number: int, trainable: Trainable, data: TrainingSet) -> Epoch:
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
    loss = summed_loss(data.task, logits, targets_of(data.task, truth)).item() / len(truth)
    return Epoch(number, float(accuracy), loss)


def _announce(epoch: Epoch, epochs: int) -> None:
    """Print ten of the epochs at most."""
    if epoch.number % math.ceil(epochs / 10) == 0:
        note(f"Epoch {epoch.number}/{epochs}: held-out accuracy {epoch.accuracy:.1%}, loss {epoch.loss:.3f}")
