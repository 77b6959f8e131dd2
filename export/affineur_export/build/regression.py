"""Logistic regression on probabilities, for either kind of task."""

from typing import Any

import numpy as np
import torch

from affineur.tasks import Task
from affineur.types import Floats
from affineur_export.graph.encoder import Linear
from affineur_export.training.steps import summed_loss

ITERATIONS = 60


def fit_regression(task: Task, features: Any, targets: Floats, penalty: float) -> Linear:
    """Fit on features [rows, width], dense or sparse, and on each row's probabilities [rows, classes].

    `penalty` is scikit-learn's alpha, whose own regression takes neither probabilities nor several labels a row.
    """
    weight = torch.zeros(features.shape[1], targets.shape[1])
    bias = torch.zeros(targets.shape[1])
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=ITERATIONS, history_size=5, line_search_fn="strong_wolfe")

    def loss() -> Any:
        logits = (torch.from_numpy(features @ weight.numpy()) + bias).requires_grad_()
        errors = summed_loss(task, logits, targets)
        errors.backward()
        weight.grad = torch.from_numpy(np.ascontiguousarray(features.T @ logits.grad.numpy())) + penalty * weight
        bias.grad = logits.grad.sum(0)
        return errors.detach() + penalty * weight.square().sum() / 2

    optimiser.step(loss)
    return Linear(weight.numpy(), bias.numpy())


def fit_on_vectors(task: Task, vectors: Floats, targets: Floats, penalty: float) -> Linear:
    """Do as `fit_regression` on an encoder's vectors, whose dimensions may have any mean and spread."""
    mean = vectors.mean(0)
    spread = (vectors.std(0) + 1e-6) * vectors.shape[1] ** 0.5  # the standardised vectors have a length of about 1
    fitted = fit_regression(task, (vectors - mean) / spread, targets, penalty)
    weight = fitted.weight / spread[:, None]
    return Linear(weight, fitted.bias - mean @ weight)


def logits_of(regression: Linear, features: Any) -> Floats:
    """[rows, width] -> [rows, classes]"""
    logits: Floats = features @ regression.weight + regression.bias
    return logits
