"""The one place where a model's logits become calibrated results."""

import numpy as np

from affineur.bundle import Variant
from affineur.engine.review import ReviewPolicy, named
from affineur.engine.scores import Scores
from affineur.tasks import Task
from affineur.types import Candidate, Floats, Ints, Result


class Postprocessor:
    """Applies a variant's calibration to scores. Each text gets the temperature of the stage that answered it."""

    def __init__(self, task: Task, variant: Variant) -> None:
        self._task = task
        self._labels = np.array(task.labels, object)
        self._temperatures = variant.temperatures
        self.review = ReviewPolicy(task, variant)

    def calibrate(self, scores: Scores) -> tuple[Floats, Floats]:
        """Return calibrated probabilities [texts, classes] and margins [texts]."""
        temperatures = self._temperatures[scores.answered_by]
        probabilities = self._task.probabilities(scores.logits, temperatures)
        return probabilities, self._task.margins(probabilities, temperatures)

    def results(self, scores: Scores, top_k: int) -> list[Result]:
        """Return each text's result, with its `top_k` likeliest labels."""
        probabilities, margins = self.calibrate(scores)
        order = (-probabilities).argsort(1, kind="stable")
        by_text = zip(
            self._candidates(probabilities, order[:, :top_k]),
            margins.tolist(),
            named(self.review.reasons(scores, probabilities, margins)),
            scores.truncated.tolist(),
            scores.layers.tolist(),
            self._task.applying_labels(scores.logits, order),
            strict=True,
        )
        return [
            Result(
                label=top[0].label,
                probability=top[0].probability,
                margin=margin,
                needs_review=bool(reasons),
                review_reasons=reasons,
                truncated=truncated,
                layers=layers,
                top=top,
                labels=labels,
            )
            for top, margin, reasons, truncated, layers, labels in by_text
        ]

    def _candidates(self, probabilities: Floats, best: Ints) -> list[list[Candidate]]:
        texts, width = best.shape
        best_probabilities = probabilities[np.arange(texts)[:, None], best]
        # One flat pass: beside a GPU, a loop for each text would take longer than the model.
        flat = list(
            map(Candidate, self._labels[best].ravel().tolist(), best_probabilities.ravel().tolist(), strict=True)
        )
        return [flat[start : start + width] for start in range(0, len(flat), width)]
