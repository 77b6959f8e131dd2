"""Running and fine-tuning the encoder of a build."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from affineur.console import progress_bar
from affineur.engine.batch import split_by_budget
from affineur.errors import ModelError
from affineur.tasks import Task
from affineur.types import Floats, Ints
from affineur_export.checkpoint.loading import Checkpoint, mean_tokens, token_counts
from affineur_export.checkpoint.reference import TokenisedText
from affineur_export.graph.encoder import Linear
from affineur_export.training.steps import Descent, Trainable, encoder_learning_rate, mixed_precision

HEAD_LEARNING_RATE = 1e-3
_LAYER_NUMBER = re.compile(r"\.(\d+)\.")  # in the name of a weight


def encode(encoder: Checkpoint, texts: Sequence[TokenisedText], description: str = "Checking") -> dict[str, Floats]:
    """Return each text's `vectors` and `pooled` [texts, hidden], as the last stage of a bundle gives them."""
    groups = split_by_budget(token_counts(texts), encoder.token_budget)
    parts = []
    with torch.no_grad(), mixed_precision(encoder.device), progress_bar() as progress:
        for rows in progress.track(groups, description=description):
            inputs = encoder.pad([texts[row] for row in rows])
            states = encoder.model(**inputs, output_hidden_states=True).hidden_states[-2:]
            parts.append(torch.stack([mean_tokens(hidden.float(), inputs["attention_mask"]) for hidden in states]))
    pooled, vectors = torch.cat(parts, 1).cpu().numpy()[:, np.argsort(np.concatenate(groups))]
    if not np.isfinite(vectors).all():
        raise ModelError("The encoder's outputs are not finite. Try another --seed, or another --base.")
    return {"vectors": vectors, "pooled": pooled}


def freeze(encoder: Checkpoint, upper_layers: int | None) -> None:
    """Keep the word embeddings from training, as most never occur in a task's texts, or all but the `upper_layers`."""
    encoder.model.get_input_embeddings().requires_grad_(False)
    if upper_layers:
        lowest = encoder.config.num_hidden_layers - upper_layers
        for name, weight in encoder.model.named_parameters():
            number = _LAYER_NUMBER.search(name)
            weight.requires_grad_(number is not None and int(number[1]) >= lowest)


def trainable_weights(encoder: Checkpoint) -> list[Any]:
    """Return the weights that are not frozen."""
    return [weight for weight in encoder.model.parameters() if weight.requires_grad]


def fine_tune(
    encoder: Checkpoint,
    head: Linear,
    task: Task,
    texts: Sequence[TokenisedText],
    targets: Floats,
    steps: list[Ints],
    on_step: Callable[[], None],
) -> Linear:
    """Train the encoder in place, on the rows of each of the `steps`. Return its head, trained too.

    A head that is already fitted keeps the first steps from distorting the encoder (Kumar et al., 2022).
    """
    weight = torch.tensor(head.weight, device=encoder.device, requires_grad=True)
    bias = torch.tensor(head.bias, device=encoder.device, requires_grad=True)

    def forward(rows: Ints) -> Any:
        inputs = encoder.pad([texts[row] for row in rows])
        with mixed_precision(encoder.device):
            hidden = encoder.model(**inputs).last_hidden_state
        return mean_tokens(hidden.float(), inputs["attention_mask"]) @ weight + bias

    groups = [
        {"params": trainable_weights(encoder), "lr": encoder_learning_rate(encoder.config)},
        {"params": [weight, bias], "lr": HEAD_LEARNING_RATE},
    ]
    trainable = Trainable(encoder.model, groups, forward, token_counts(texts), encoder.token_budget)
    descent = Descent(trainable, task, targets, len(steps))
    encoder.model.train()
    for rows in steps:
        descent.step(rows)
        on_step()
    encoder.model.eval()
    return Linear(weight.detach().cpu().numpy(), bias.detach().cpu().numpy())
