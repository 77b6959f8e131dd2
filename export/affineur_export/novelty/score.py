"""The parts of the novelty score, each fitted on arrays and written as ONNX.

No single part is good on every task. A narrow task has a narrow vocabulary, so rare tokens give an off-topic text away.
A broad one does not, and there the encoder's vectors do. The score is a weighted sum, on which higher is less familiar.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from affineur.engine.batch import Batch
from affineur.types import Floats, Ints
from affineur_export.graph import packed as blocks
from affineur_export.graph.onnx_writer import Graph

SHRINKAGE = 0.05  # of the covariance towards a sphere: there can be fewer texts than dimensions
RARITY_WEIGHT = 13.0  # which gives it about the spread of a log distance
REGULARISATION = 1 / 30  # scikit-learn's alpha, on unit vectors
RESEMBLANCE_WEIGHT = 0.3
TINY = np.float32(1e-6)


@dataclass(frozen=True)
class Distance:
    """The log of a vector's Mahalanobis distance to the nearest class (Lee et al., 2018), on centred unit vectors."""

    centre: Floats  # [width]
    whitening: Floats  # [width, width]
    class_means: Floats  # [classes, width], whitened

    @classmethod
    def fit(cls, vectors: Floats, classes: Ints) -> Self:
        """Fit on the training texts' vectors [texts, width], given a class number for each."""
        centre = vectors.mean(0)
        units = _unit(vectors - centre)
        present, places = np.unique(classes, return_inverse=True)
        class_means = np.stack([units[classes == number].mean(0) for number in present])
        residuals = units - class_means[places]
        covariance = (residuals.T @ residuals).astype(np.float64) / len(units)
        variances, axes = np.linalg.eigh(covariance)
        shrunk = (1 - SHRINKAGE) * variances + SHRINKAGE * variances.mean() + TINY / len(variances)
        whitening = (axes / np.sqrt(shrunk)).astype(np.float32)
        return cls(centre, whitening, class_means @ whitening)

    def units(self, vectors: Floats) -> Floats:
        """Return vectors centred on the training texts, and of length 1."""
        return _unit(vectors - self.centre)

    def write_units(self, graph: Graph, name: str) -> str:
        """Do as `units`, to the input of this name: [B, width]."""
        vectors = graph.input(name, np.float32, "B", len(self.centre))
        return graph.op("LpNormalization", graph.op("Sub", vectors, self.centre))

    def write(self, graph: Graph, units: str) -> str:
        """[B, width] -> [B, 1]. The squared distance from x to a mean m is |x|^2 + (|m|^2 - 2 x.m)."""
        whitened = graph.op("MatMul", units, self.whitening)
        by_class = graph.op("Gemm", whitened, -2 * self.class_means.T, (self.class_means**2).sum(1))
        squared = graph.op("Add", graph.op("ReduceSumSquare", whitened, [1]), graph.op("ReduceMin", by_class, [1]))
        per_dimension = graph.op("Div", squared, np.float32(len(self.centre)))
        return graph.op("Log", graph.op("Max", per_dimension, TINY))


@dataclass(frozen=True)
class Rarity:
    """The mean, over a text's tokens, of 1 / (1 + the number of training texts that hold the token)."""

    by_token: Floats  # [vocabulary, 1], weighted

    @classmethod
    def fit(cls, batch: Batch, vocabulary: int) -> Self:
        """Count the training texts that hold each token."""
        text_numbers = np.repeat(np.arange(len(batch)), batch.lengths)
        occurrences = np.unique(text_numbers * vocabulary + batch.tokens[:, blocks.TOKEN_ID])
        counts = np.bincount(occurrences % vocabulary, minlength=vocabulary)
        return cls((RARITY_WEIGHT / (1 + counts[:, None])).astype(np.float16))

    def of(self, batch: Batch) -> Floats:
        """Return each text's rarity: [B]."""
        text_numbers = np.repeat(np.arange(len(batch)), batch.lengths)
        rarities: Floats = np.bincount(text_numbers, self.by_token[batch.tokens[:, blocks.TOKEN_ID], 0]) / batch.lengths
        return rarities

    def write(self, graph: Graph) -> str:
        """tokens [T, 3] -> [B, 1]"""
        return blocks.mean_tokens(graph, blocks.look_up(graph, self.by_token, blocks.TOKEN_ID))


@dataclass(frozen=True)
class Resemblance:
    """How much a text resembles the examples of off-topic texts: the weighted logit of a logistic regression."""

    weights: Floats  # [features, 1]
    bias: Floats  # [1]

    @classmethod
    def fit(cls, on_topic: Floats, off_topic: Floats) -> Self:
        """Fit on the features of both kinds of text. Each kind weighs the same, however few its texts are."""
        from sklearn.linear_model import LogisticRegression

        is_off_topic = np.repeat([False, True], [len(on_topic), len(off_topic)])
        regression = LogisticRegression(alpha=REGULARISATION, class_weight="balanced", max_iter=1000)
        regression.fit(np.vstack([on_topic, off_topic]), is_off_topic)
        weights = RESEMBLANCE_WEIGHT * regression.coef_.T
        bias = RESEMBLANCE_WEIGHT * regression.intercept_
        return cls(weights.astype(np.float32), bias.astype(np.float32))


@dataclass(frozen=True)
class NoveltyScore:
    """The whole score. `distances` has one part for each output of the last stage that is read, under its name."""

    rarity: Rarity
    distances: dict[str, Distance]
    resemblance: Resemblance | None = None

    def features(self, outputs: dict[str, Floats]) -> Floats:
        """Return what `Resemblance` reads, given the last stage's outputs."""
        return np.hstack([distance.units(outputs[name]) for name, distance in self.distances.items()])

    def write(self, file: Path) -> None:
        """Write the graph: tokens [T, 3] and the last stage's outputs -> novelty [B]."""
        graph = Graph()
        parts = [self.rarity.write(graph)]
        features = []
        for name, distance in self.distances.items():
            features.append(distance.write_units(graph, name))
            parts.append(distance.write(graph, features[-1]))
        if resemblance := self.resemblance:
            parts.append(graph.op("Gemm", graph.op("Concat", *features, axis=1), resemblance.weights, resemblance.bias))
        graph.output("novelty", graph.op("Squeeze", graph.op("Sum", *parts), [1]), "B")
        graph.save(file)


def _unit(vectors: Floats) -> Floats:
    units: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), TINY)
    return units
