"""The student, written twice: in PyTorch to learn, and in ONNX to serve."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from affineur.console import progress_bar
from affineur.engine.batch import PAD_INDICES, Batch, split_by_budget
from affineur.types import Floats, Ints
from affineur_export.distill.dataset import DistillationSet
from affineur_export.graph import packed as blocks
from affineur_export.graph.encoder import Linear
from affineur_export.graph.onnx_writer import Graph
from affineur_export.novelty.score import Rarity
from affineur_export.training.steps import mixed_precision, warm_up_then_decay

WORD_SIZE = 128
WIDTH = 256
EPOCHS = 10
TOKENS_PER_STEP = 2048
SOFTENING = 2.0  # of the targets: the runners-up show which texts are hard (Hinton et al., 2015)
NOVELTY_LOSS_WEIGHT = 0.03
LEARNING_RATE = 3e-3
SIZE_MULTIPLE = 128
ALIGNED_TEXTS = 256


class Student(nn.Module):  # type: ignore[misc]
    """A convolution over each token and its two neighbours, then pooling (Kim, 2014), then a small head.

    The head gives logits, and an estimate of the part of the novelty that takes the encoder.
    """

    def __init__(self, data: DistillationSet, word_embeddings: Floats) -> None:
        super().__init__()
        self.word_embeddings = word_embeddings
        self.mean_word = _normalised(word_embeddings[data.batch.tokens[::20, 0]]).mean(0)
        self.projection = nn.Linear(word_embeddings.shape[1], WORD_SIZE)
        self.convolution = nn.Linear(3 * WORD_SIZE, WIDTH)
        self.dense = nn.Linear(2 * WIDTH, WIDTH)
        self.output = nn.Linear(WIDTH, data.logits.shape[1])
        self.novelty = nn.Linear(WIDTH, 1)
        nn.init.constant_(self.novelty.bias, float(data.encoder_novelty.mean()))
        self.novelty_from_logit = _falling_line(data.logits.max(1), data.novelty)

    def forward(self, batch: Batch) -> tuple[Any, Any]:
        """Return the logits [B, classes], and the encoder's part of the novelty [B]."""
        inner = nn.functional.gelu(self.dense(self._features(batch)))
        logits = self.output(nn.functional.dropout(inner, 0.1, self.training))
        return logits.float(), self.novelty(inner)[:, 0].float()

    def align_logits(self, data: DistillationSet) -> None:
        """Shift all the logits, so that the highest matches the full model's on average. No probability changes."""
        sample = np.arange(min(len(data.batch), ALIGNED_TEXTS))
        with torch.no_grad():
            logits, _ = self(data.batch.select(sample))
            self.output.bias += float(data.logits[sample].max(1).mean()) - logits.max(1).values.mean()

    def write(self, file: Path, rarity: Rarity) -> None:
        """Write the graph: logits [B, classes], then the uncalibrated margins [B] and novelty [B] that decide exits.

        The novelty is the mean of two estimates: the head's with the rarity, and one from the highest logit. The first
        never saw a real off-topic text, and the second catches many of those that it misses.
        """
        graph = Graph()
        inner = graph.op("Gelu", blocks.linear(graph, self._write_features(graph), Linear.of(self.dense)))
        logits = blocks.linear(graph, inner, Linear.of(self.output))
        two_best, _ = graph.ops(2, "TopK", graph.op("Softmax", logits), [2])
        from_logit = blocks.linear(graph, graph.op("ReduceMax", logits, [1]), self.novelty_from_logit)
        total = graph.op("Sum", blocks.linear(graph, inner, Linear.of(self.novelty)), rarity.write(graph), from_logit)
        novelty = graph.op("Mul", total, np.float32(0.5))
        graph.output("logits", logits, "B", self.output.out_features)
        graph.output("margins", graph.op("MatMul", two_best, np.array([1, -1], np.float32)), "B")
        graph.output("novelty", graph.op("Squeeze", novelty, [1]), "B")
        graph.save(file)

    def _project(self, embeddings: Floats) -> Any:
        """[words, the encoder's width] -> [words, WORD_SIZE]"""
        return self.projection(_normalised(embeddings) - self.mean_word)

    def _features(self, batch: Batch) -> Any:
        """Return the maximum, then the mean, of each text's trigram vectors: [B, 2 WIDTH]."""
        distinct_ids, words = np.unique(batch.tokens[:, 0], return_inverse=True)
        projected = self._project(self.word_embeddings[_lengthened(distinct_ids)])
        neighbours = np.stack([np.roll(words, 1), words, np.roll(words, -1)], 1)  # [T, 3]
        windows = nn.functional.embedding(torch.from_numpy(_lengthened(neighbours)), projected).flatten(1)
        trigrams = self.convolution(windows).relu()
        pad_indices, mask, lengths = map(torch.from_numpy, batch.feeds([PAD_INDICES, "mask", "lengths"]).values())
        padded = nn.functional.embedding(pad_indices, trigrams)
        means = (padded * mask[..., None]).sum(1) / lengths[:, None]
        return torch.cat([padded.max(1).values, means], 1)

    def _write_features(self, graph: Graph) -> str:
        """tokens [T, 3] -> [B, 2 WIDTH]. Every text ends and starts with the same tokens, so none sees another."""
        parts = np.array_split(self.word_embeddings, 32)  # a copy of the whole table can take hundreds of megabytes
        projected = np.vstack([self._project(part).detach().half().numpy() for part in parts])
        words = blocks.look_up(graph, projected, blocks.TOKEN_ID)
        previous = _rotated(graph, words, -1)
        following = _rotated(graph, words, 1)
        windows = graph.op("Concat", previous, words, following, axis=1)
        trigrams = graph.op("Relu", blocks.linear(graph, windows, Linear.of(self.convolution)))
        maxima = graph.op("ReduceMax", blocks.pad(graph, trigrams), [1], keepdims=0)
        return graph.op("Concat", maxima, blocks.mean_tokens(graph, trigrams), axis=1)


def distill(data: DistillationSet, word_embeddings: Floats, calibrated_temperature: float = 1) -> Student:
    """Return a student that is fitted to the full model's probabilities and novelty.

    An overconfident model's targets are softened further, by its `calibrated_temperature`. Otherwise all its sure
    answers would look alike, and the student would not learn which of them pass the review threshold.
    """
    temperature = SOFTENING * max(1, calibrated_temperature)
    torch.manual_seed(0)
    student = Student(data, word_embeddings)
    steps = _steps(data.batch.lengths)
    probabilities = (torch.from_numpy(data.logits) / temperature).softmax(1)
    true_novelty = torch.from_numpy(data.encoder_novelty)
    optimiser = torch.optim.AdamW(student.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)
    schedule = warm_up_then_decay(optimiser, len(steps))
    with progress_bar() as progress:
        for rows in progress.track(steps, description="Distilling the student"):
            with mixed_precision(probabilities.device):
                logits, novelty = student(data.batch.select(rows))
            label_loss = nn.functional.cross_entropy(logits / temperature, probabilities[rows])
            novelty_loss = nn.functional.smooth_l1_loss(novelty, true_novelty[rows])
            (label_loss + NOVELTY_LOSS_WEIGHT * novelty_loss).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    student.eval()
    student.align_logits(data)
    return student


def _normalised(embeddings: Floats) -> Any:
    return nn.functional.layer_norm(torch.from_numpy(embeddings), embeddings.shape[1:])


def _steps(lengths: Ints) -> list[Ints]:
    """Return the rows of each step of every epoch: texts of similar length, in random order."""
    rng = np.random.default_rng(0)
    steps: list[Ints] = []
    for _ in range(EPOCHS):
        shuffled = rng.permutation(len(lengths))
        groups = split_by_budget(lengths[shuffled], TOKENS_PER_STEP)
        steps += [shuffled[groups[index]] for index in rng.permutation(len(groups))]
    return steps


def _falling_line(inputs: Floats, outputs: Floats) -> Linear:
    """Return the falling line that gives the inputs the mean and the spread of the outputs."""
    slope = -outputs.std() / (inputs.std() + 1e-6)
    return Linear(np.array([[slope]]), np.array([outputs.mean() - slope * inputs.mean()]))


def _lengthened(values: Ints) -> Ints:
    """Repeat rows up to a round number of them, as PyTorch prepares and caches a kernel for each new size."""
    missing = -len(values) % SIZE_MULTIPLE
    return np.resize(values, (len(values) + missing, *values.shape[1:]))


def _rotated(graph: Graph, rows: str, first: int) -> str:
    """[T, width] -> [T, width], starting from row `first` and wrapping round."""
    from_first = graph.op("Slice", rows, [first], [2**62])
    before_first = graph.op("Slice", rows, [0], [first])
    return graph.op("Concat", from_first, before_first, axis=0)
