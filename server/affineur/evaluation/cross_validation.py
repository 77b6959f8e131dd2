"""Calibrating a model that learnt every label, on what the models of its folds said of the rows that they left out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from affineur.bundle import CROSS_VALIDATION, Calibration, Variant
from affineur.bundle.digests import TextSet
from affineur.classifier import Classifier
from affineur.engine.scores import Scores
from affineur.evaluation.calibration import MIN_ROWS, ReviewSettings, StageTemperatures, calibrate, uncalibrated
from affineur.evaluation.held_out import unseen_by
from affineur.stats.calibration import match_temperature
from affineur.tasks import Task, on_topic
from affineur.types import Examples, Floats, Ints, Text


@dataclass(frozen=True)
class CrossValidation:
    """Answers to distinct texts that were drawn at random, each from a model that had not learnt it. No text is kept.

    Attributes:
        logits: [rows, classes].
        novelty: [rows]. It is 0 where the model had too few texts to tell.
        truth: The true labels, as `Task.encode` gives them.
    """

    logits: Floats
    novelty: Floats
    truth: Ints

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return the cross-validation of a checkpoint or of a bundle, if it has one."""
        if not (folder / CROSS_VALIDATION).is_file():
            return None
        with np.load(folder / CROSS_VALIDATION) as arrays:
            return cls(**arrays)

    def write(self, folder: Path) -> None:
        """Keep it in a checkpoint or in a bundle."""
        np.savez(folder / CROSS_VALIDATION, logits=self.logits, novelty=self.novelty, truth=self.truth)

    def with_rows(self, scores: Scores, truth: Ints) -> Self:
        """Add what the model itself says, at full depth, of other rows that it has not learnt."""
        novelty = np.zeros(len(truth)) if scores.novelty is None else scores.novelty
        return type(self)(
            logits=np.concatenate([self.logits, scores.logits]),
            novelty=np.concatenate([self.novelty, novelty]),
            truth=np.concatenate([self.truth, truth]),
        )

    def scores(self, variant: Variant) -> Scores:
        """Return the answers as if the last stage of `variant` had given them."""
        rows = len(self.truth)
        return Scores(
            texts=[""] * rows,
            logits=self.logits,
            answered_by=np.full(rows, len(variant.answering_stages) - 1),
            layers=np.full(rows, variant.stages[-1].layers),
            truncated=np.zeros(rows, bool),
            novelty=self.novelty if variant.novelty else None,
        )

    def calibration(
        self, task: Task, variant: Variant, settings: ReviewSettings, exits: StageTemperatures | None = None
    ) -> Calibration:
        """Fit the calibration of `variant`. Both depths get the same thresholds, and `exits` their own temperatures."""
        rows = int(on_topic(self.truth).sum())
        if rows < MIN_ROWS:
            return uncalibrated(rows, settings)
        full = self.scores(variant)
        fitted = calibrate(
            task, variant, {"full": full, "adaptive": replace(full, adaptive=True)}, self.truth, settings
        )
        return fitted.model_copy(update={"temperatures": fitted.temperatures | (exits or {}), "cross_validated": True})


def cross_validated_calibration(
    classifier: Classifier, folds: CrossValidation, held_out: Examples, settings: ReviewSettings, unlabelled: list[Text]
) -> Calibration:
    """Calibrate an unfinished bundle on its checkpoint's folds and on any `held_out` rows. Keep both in its folder.

    The folds had no student. So it gets the temperature that brings it closest to the full model, on the held-out and
    `unlabelled` texts that it answers.
    """
    variant = classifier.model.variant
    held_out = unseen_by(classifier, held_out)
    if held_out.texts:
        truth = classifier.task.encode(held_out.labels, settings.none_label)
        folds = folds.with_rows(classifier.score(held_out.texts), truth)
    folds.write(classifier.bundle.path)
    calibration = folds.calibration(classifier.task, variant, settings)
    temperatures = calibration.temperatures
    if classifier.model.exits and temperatures:
        temperatures = temperatures | _match_student(classifier, temperatures, held_out.texts + unlabelled)
    return calibration.model_copy(update={"temperatures": temperatures, "texts": TextSet.of(held_out.texts)})


def _match_student(classifier: Classifier, temperatures: StageTemperatures, texts: list[Text]) -> StageTemperatures:
    student, last = classifier.model.variant.answering_stages
    adaptive = classifier.score(texts, "adaptive", guarded=False)
    early = adaptive[adaptive.answered_by == 0]
    full = classifier.task.probabilities(classifier.score(early.texts).logits, np.array(temperatures[last]))
    return {student: [match_temperature(early.logits, full)]}
