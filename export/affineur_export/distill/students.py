"""The two kinds of head, each written twice: in PyTorch to learn, and in ONNX to serve."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from affineur.console import progress_bar
from affineur.engine.batch import split_by_budget
from affineur.types import Floats, Ints
from affineur_export.distill.dataset import Lessons
from affineur_export.graph import packed as blocks
from affineur_export.graph.encoder import Head, Linear
from affineur_export.graph.onnx_writer import Graph
from affineur_export.training.fitting import mixed_precision, warm_up_then_decay

WORD_SIZE = 128
WIDTH = 256
SOFTENING = 2.0  # the runners-up teach which texts are hard (Hinton et al., 2015)
LEARNING_RATE = 3e-3


class Student(nn.Module):  # type: ignore[misc]
    """Features of a text -> WIDTH -> classes."""

    epochs: int
    tokens_per_step: int

    def __init__(self, lessons: Lessons, features: int) -> None:
        super().__init__()
        self.lessons = lessons
        self.dense, self.output = nn.Linear(features, WIDTH), nn.Linear(WIDTH, lessons.logits.shape[1])

    def forward(self, rows: Ints) -> Any:
        inner = nn.functional.gelu(self.dense(self.features(rows)))
        return self.output(nn.functional.dropout(inner, 0.1, self.training)).float()

    def features(self, rows: Ints) -> Any:
        raise NotImplementedError

    def write_features(self, graph: Graph) -> str:
        raise NotImplementedError

    def write(self, file: Path) -> str:
        """Write the graph: logits [B, classes], and the uncalibrated margins [B] that decide who leaves."""
        graph = Graph()
        weights = Head(Linear.of(self.dense), "Gelu", Linear.of(self.output))
        logits = blocks.head(graph, self.write_features(graph), weights)
        two_best, _ = graph.ops(2, "TopK", graph.op("Softmax", logits), [2])
        graph.output("logits", logits, "B", len(weights.output.bias))
        graph.output("margins", graph.op("MatMul", two_best, np.array([1, -1], np.float32)), "B")
        return graph.save(file)


class PhraseStudent(Student):
    """Before any layer: reads each word with its two neighbours, and keeps what stands out (Kim, 2014)."""

    epochs, tokens_per_step = 10, 2048

    def __init__(self, lessons: Lessons, words: Floats) -> None:
        super().__init__(lessons, 2 * WIDTH)
        table = nn.functional.layer_norm(torch.from_numpy(words), words.shape[1:])
        self.words = table - table[lessons.batch.tokens[::20, 0]].mean(0)
        self.shrink, self.phrase = nn.Linear(words.shape[1], WORD_SIZE), nn.Linear(3 * WORD_SIZE, WIDTH)

    def features(self, rows: Ints) -> Any:
        batch = self.lessons.batch.select(rows)
        ids, places = np.unique(batch.tokens[:, 0], return_inverse=True)
        # Sizes are rounded up, as PyTorch prepares and caches a kernel for each new one.
        shrunk = self.shrink(self.words[np.resize(ids, -(-len(ids) // 128) * 128)])
        around = np.stack([np.roll(places, 1), places, np.roll(places, -1)], 1)
        around = torch.from_numpy(np.resize(around, (-(-len(around) // 128) * 128, 3)))
        phrases = self.phrase(nn.functional.embedding(around, shrunk).flatten(1)).relu()
        layout = {name: torch.from_numpy(feed) for name, feed in batch.feeds(["slots", "mask", "lengths"]).items()}
        padded = nn.functional.embedding(layout["slots"], phrases)
        means = (padded * layout["mask"][..., None]).sum(1) / layout["lengths"][:, None]
        return torch.cat([padded.max(1).values, means], 1)

    def write_features(self, graph: Graph) -> str:
        """tokens [T, 3] -> [B, 2 WIDTH]. Every text ends and starts with the same tokens, so none sees another."""
        table = self.shrink(self.words).detach().numpy().astype(np.float16)
        words = blocks.look_up(graph, table, 0)
        before, after = (
            graph.op("Concat", graph.op("Slice", words, [cut], [2**62]), graph.op("Slice", words, [0], [cut]), axis=0)
            for cut in (-1, 1)
        )
        around = graph.op("Concat", before, words, after, axis=1)
        phrases = graph.op("Relu", blocks.linear(graph, around, Linear.of(self.phrase)))
        strongest = graph.op("ReduceMax", blocks.in_rows(graph, phrases), [1], keepdims=0)
        return graph.op("Concat", strongest, blocks.mean_tokens(graph, phrases), axis=1)


class LayerStudent(Student):
    """After a layer: reads the mean of its tokens, and [CLS]."""

    epochs, tokens_per_step = 4, 4096

    def __init__(self, lessons: Lessons, depth: int) -> None:
        self.pooled = lessons.pooled[depth]
        super().__init__(lessons, self.pooled.shape[1])
        sample = torch.from_numpy(self.pooled[:5000]).float()
        self.mean, self.spread = sample.mean(0), sample.std(0) + 1e-2

    def features(self, rows: Ints) -> Any:
        return (torch.from_numpy(self.pooled[rows]).float() - self.mean) / self.spread

    def write_features(self, graph: Graph) -> str:
        """hidden [T, H] -> [B, 2 H]"""
        hidden = blocks.hidden_input(graph, self.pooled.shape[1] // 2)
        pooled = graph.op("Concat", blocks.mean_tokens(graph, hidden), blocks.first_tokens(graph, hidden), axis=1)
        return graph.op("Div", graph.op("Sub", pooled, self.mean.numpy()), self.spread.numpy())


def teach(student: Student, rows: Ints) -> None:
    """Fit a head to the full model's probabilities on these rows."""
    rng, lengths = np.random.default_rng(0), student.lessons.batch.lengths
    steps: list[Ints] = []
    for _ in range(student.epochs):
        shuffled = rng.permutation(rows)
        groups = split_by_budget(lengths[shuffled], student.tokens_per_step)
        steps += [shuffled[groups[at]] for at in rng.permutation(len(groups))]
    targets = (torch.from_numpy(student.lessons.logits) / SOFTENING).softmax(1)
    optimiser = torch.optim.AdamW(student.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)
    schedule = warm_up_then_decay(optimiser, len(steps))
    with progress_bar() as progress:
        for step in progress.track(steps, description="Fitting an exit"):
            with mixed_precision(targets.device):
                logits = student(step)
            nn.functional.cross_entropy(logits / SOFTENING, targets[step]).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    student.eval()
