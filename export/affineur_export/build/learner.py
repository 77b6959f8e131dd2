"""Training one fold's model: regressions first, which also learn from the unlabelled texts, and then the encoder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from affineur.tasks import Task
from affineur.types import Floats, Ints
from affineur_export.build.encoder import encode, fine_tune
from affineur_export.build.ngrams import Ngrams
from affineur_export.build.propagation import familiar, propagate, sharpened
from affineur_export.build.recipe import Recipe
from affineur_export.build.regression import fit_on_vectors, fit_regression, logits_of
from affineur_export.build.rows import Rows
from affineur_export.checkpoint.loading import Checkpoint, token_counts
from affineur_export.graph.encoder import Linear
from affineur_export.training.steps import batches

EPOCHS = 3
BATCH_SIZE = 16
VECTOR_PENALTY = 0.1
NGRAM_PENALTY = 0.05
NGRAM_WEIGHT = 0.7  # of the n-grams' logits. It is fixed, as choosing it on the folds would spend their confidence.


@dataclass(frozen=True)
class Heads:
    """The two regressions whose logits are added."""

    on_vectors: Linear
    on_ngrams: Linear

    @classmethod
    def mean(cls, heads: list[Heads]) -> Heads:
        """Return the heads whose logits are the mean of these ones'."""

        def averaged(parts: list[Linear]) -> Linear:
            return Linear(np.mean([part.weight for part in parts], 0), np.mean([part.bias for part in parts], 0))

        return cls(averaged([each.on_vectors for each in heads]), averaged([each.on_ngrams for each in heads]))

    def logits(self, vectors: Floats, ngrams: Any) -> Floats:
        """[texts, hidden] and [texts, n-grams] -> [texts, classes]"""
        return logits_of(self.on_vectors, vectors) + logits_of(self.on_ngrams, ngrams)


class Learner:
    """What all the folds share: the rows, and what the base model and the n-grams make of them."""

    def __init__(self, encoder: Checkpoint, task: Task, rows: Rows, recipe: Recipe) -> None:
        self.encoder = encoder
        self.task = task
        self.rows = rows
        self.tokenised = encoder.encode(rows.texts)
        self.ngrams = Ngrams.of(encoder, self.tokenised)
        self.windows = recipe.windows or task.default_windows
        self._recipe = recipe
        self._features = self.ngrams.features(self.tokenised)
        self._base_outputs = encode(encoder, self.tokenised, description="Reading the texts")
        self._vectors = self._base_outputs["vectors"]

    def outputs(self, rows: Ints) -> dict[str, Floats]:
        """Do as `encode` to these rows, with the encoder as it now is."""
        if self._recipe.freeze:
            return {name: values[rows] for name, values in self._base_outputs.items()}
        return encode(self.encoder, [self.tokenised[row] for row in rows])

    def regress(self, labelled: Ints) -> Heads:
        """Fit the regressions on these labelled rows alone, with the base model's vectors."""
        rows = self.rows.with_additions(labelled)
        return self._regress(rows, self.rows.targets[rows])

    def guess(self, heads: Heads, rows: Ints) -> Floats:
        """Return the logits that regressions on the base model's vectors give to these rows."""
        return heads.logits(self._vectors[rows], self._features[rows])

    def learn(self, labelled: Ints, first: Heads, rng: np.random.Generator, on_share: Callable[[float], None]) -> Heads:
        """Improve on the `first` regressions of these labelled rows, and train the encoder in place.

        `on_share` is told of each share of the work that is done.
        """
        heads = self._self_train(labelled, first)
        if self._recipe.freeze:
            on_share(1)
            return heads
        steps = self._steps(labelled, rng)
        head = fine_tune(
            self.encoder,
            heads.on_vectors,
            self.task,
            self.tokenised,
            self.rows.targets,
            steps,
            on_step=lambda: on_share(1 / len(steps)),
        )
        return replace(heads, on_vectors=head)

    def _regress(self, rows: Ints, targets: Floats) -> Heads:
        on_ngrams = fit_regression(self.task, self._features[rows], targets, NGRAM_PENALTY)
        return Heads(
            on_vectors=fit_on_vectors(self.task, self._vectors[rows], targets, VECTOR_PENALTY),
            on_ngrams=Linear(NGRAM_WEIGHT * on_ngrams.weight, NGRAM_WEIGHT * on_ngrams.bias),
        )

    def _self_train(self, labelled: Ints, first: Heads) -> Heads:
        """Give soft labels to the unlabelled rows that seem on topic, and fit the regressions again with them."""
        vectors = self._vectors[labelled]
        unlabelled = self.rows.unlabelled
        if len(unlabelled):
            unlabelled = unlabelled[familiar(vectors, self._vectors[unlabelled])]
        if not len(unlabelled):
            return first
        guesses = self.task.probabilities(self.guess(first, unlabelled))
        soft_labels = propagate(vectors, self.rows.targets[labelled], self._vectors[unlabelled], guesses)
        rows = self.rows.with_additions(labelled)
        targets = np.vstack([self.rows.targets[rows], sharpened(self.task, soft_labels)])
        return self._regress(np.concatenate([rows, unlabelled]), targets)

    def _steps(self, labelled: Ints, rng: np.random.Generator) -> list[Ints]:
        """Return the rows of each step. The dressed copies are long, so each is read in one epoch only."""
        epochs = self._recipe.epochs or EPOCHS
        lengths = token_counts(self.tokenised)
        steps = []
        for dressed in np.array_split(rng.permutation(self.rows.dressed(labelled)), epochs):
            steps += batches(np.concatenate([labelled, self.rows.names, dressed]), lengths, BATCH_SIZE, rng)
        return steps
