"""The two kinds of exit, each written twice: in PyTorch to learn, and in ONNX to serve."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from affineur.console import progress_bar
from affineur.engine.batch import PAD_INDICES, split_by_budget
from affineur.types import Floats, Ints
from affineur_export.distill.dataset import DistillationSet
from affineur_export.graph import packed as blocks
from affineur_export.graph.encoder import HeadWeights, Linear
from affineur_export.graph.onnx_writer import Graph
from affineur_export.training.fitting import mixed_precision, warm_up_then_decay

WORD_SIZE = 128
WIDTH = 256
TEMPERATURE = 2.0  # softens the targets: the runners-up show which texts are hard (Hinton et al., 2015)
LEARNING_RATE = 3e-3
SIZE_MULTIPLE = 128


class ExitModel(nn.Module):  # type: ignore[misc]
    """A small classifier: features of a text -> WIDTH -> classes. A subclass says what the features are."""

    epochs: int
    tokens_per_step: int

    def __init__(self, data: DistillationSet, features: int) -> None:
        super().__init__()
        self.data = data
        self.dense = nn.Linear(features, WIDTH)
        self.output = nn.Linear(WIDTH, data.logits.shape[1])

    def forward(self, rows: Ints) -> Any:
        """Return the logits [rows, classes] of these rows of the distillation set."""
        inner = nn.functional.gelu(self.dense(self.features(rows)))
        return self.output(nn.functional.dropout(inner, 0.1, self.training)).float()

    def features(self, rows: Ints) -> Any:
        """Return the features [rows, features] of these rows of the distillation set."""
        raise NotImplementedError

    def write_features(self, graph: Graph) -> str:
        """Add to a graph what `features` computes, and return its value [B, features]."""
        raise NotImplementedError

    def write(self, file: Path) -> None:
        """Write the graph: logits [B, classes], and the uncalibrated margins [B] that decide which texts exit."""
        graph = Graph()
        weights = HeadWeights(Linear.of(self.dense), "Gelu", Linear.of(self.output))
        logits = blocks.head(graph, self.write_features(graph), weights)
        two_best, _ = graph.ops(2, "TopK", graph.op("Softmax", logits), [2])
        graph.output("logits", logits, "B", len(weights.output.bias))
        graph.output("margins", graph.op("MatMul", two_best, np.array([1, -1], np.float32)), "B")
        graph.save(file)


class Student(ExitModel):
    """The exit before any layer: a convolution over each token and its two neighbours, then pooling (Kim, 2014)."""

    epochs = 10
    tokens_per_step = 2048

    def __init__(self, data: DistillationSet, word_embeddings: Floats) -> None:
        super().__init__(data, 2 * WIDTH)
        normalised = nn.functional.layer_norm(torch.from_numpy(word_embeddings), word_embeddings.shape[1:])
        sampled_ids = data.batch.tokens[::20, 0]
        self.word_embeddings = normalised - normalised[sampled_ids].mean(0)
        self.projection = nn.Linear(word_embeddings.shape[1], WORD_SIZE)
        self.convolution = nn.Linear(3 * WORD_SIZE, WIDTH)

    def features(self, rows: Ints) -> Any:
        """Return the maximum, then the mean, of each text's trigram vectors: [rows, 2 WIDTH]."""
        batch = self.data.batch.select(rows)
        distinct_ids, words = np.unique(batch.tokens[:, 0], return_inverse=True)
        projected = self.projection(self.word_embeddings[_lengthened(distinct_ids)])
        neighbours = np.stack([np.roll(words, 1), words, np.roll(words, -1)], 1)  # [T, 3]
        windows = nn.functional.embedding(torch.from_numpy(_lengthened(neighbours)), projected).flatten(1)
        trigrams = self.convolution(windows).relu()
        pad_indices, mask, lengths = map(torch.from_numpy, batch.feeds([PAD_INDICES, "mask", "lengths"]).values())
        padded = nn.functional.embedding(pad_indices, trigrams)
        means = (padded * mask[..., None]).sum(1) / lengths[:, None]
        return torch.cat([padded.max(1).values, means], 1)

    def write_features(self, graph: Graph) -> str:
        """tokens [T, 3] -> [B, 2 WIDTH]. Every text ends and starts with the same tokens, so none sees another."""
        projected = self.projection(self.word_embeddings).detach().numpy().astype(np.float16)
        words = blocks.look_up(graph, projected, blocks.TOKEN_ID)
        previous = _rotated(graph, words, -1)
        following = _rotated(graph, words, 1)
        windows = graph.op("Concat", previous, words, following, axis=1)
        trigrams = graph.op("Relu", blocks.linear(graph, windows, Linear.of(self.convolution)))
        maxima = graph.op("ReduceMax", blocks.pad(graph, trigrams), [1], keepdims=0)
        return graph.op("Concat", maxima, blocks.mean_tokens(graph, trigrams), axis=1)


class LayerExit(ExitModel):
    """An exit after a layer: it reads the mean of that layer's tokens, and [CLS]."""

    epochs = 4
    tokens_per_step = 4096

    def __init__(self, data: DistillationSet, layer: int) -> None:
        self.pooled = data.pooled[layer]
        super().__init__(data, self.pooled.shape[1])
        sample = torch.from_numpy(self.pooled[:5000]).float()
        self.mean = sample.mean(0)
        self.spread = sample.std(0) + 1e-2

    def features(self, rows: Ints) -> Any:
        """Return the pooled vectors, standardised: [rows, 2 H]."""
        return (torch.from_numpy(self.pooled[rows]).float() - self.mean) / self.spread

    def write_features(self, graph: Graph) -> str:
        """hidden [T, H] -> [B, 2 H]"""
        hidden = blocks.hidden_input(graph, self.pooled.shape[1] // 2)
        pooled = graph.op("Concat", blocks.mean_tokens(graph, hidden), blocks.first_tokens(graph, hidden), axis=1)
        return graph.op("Div", graph.op("Sub", pooled, self.mean.numpy()), self.spread.numpy())


def distill(model: ExitModel, rows: Ints) -> None:
    """Fit an exit to the full model's probabilities on these rows of its distillation set."""
    rng = np.random.default_rng(0)
    steps: list[Ints] = []
    for _ in range(model.epochs):
        shuffled = rng.permutation(rows)
        groups = split_by_budget(model.data.batch.lengths[shuffled], model.tokens_per_step)
        steps += [shuffled[groups[index]] for index in rng.permutation(len(groups))]
    targets = (torch.from_numpy(model.data.logits) / TEMPERATURE).softmax(1)
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)
    schedule = warm_up_then_decay(optimiser, len(steps))
    with progress_bar() as progress:
        for step in progress.track(steps, description="Distilling an exit"):
            with mixed_precision(targets.device):
                logits = model(step)
            nn.functional.cross_entropy(logits / TEMPERATURE, targets[step]).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    model.eval()


def _lengthened(values: Ints) -> Ints:
    """Repeat rows up to a round number of them, as PyTorch prepares and caches a kernel for each new size."""
    missing = -len(values) % SIZE_MULTIPLE
    return np.resize(values, (len(values) + missing, *values.shape[1:]))


def _rotated(graph: Graph, rows: str, first: int) -> str:
    """[T, width] -> [T, width], starting from row `first` and wrapping round."""
    from_first = graph.op("Slice", rows, [first], [2**62])
    before_first = graph.op("Slice", rows, [0], [first])
    return graph.op("Concat", from_first, before_first, axis=0)
