"""Calibrating a model that learnt every label, on what the models of its folds said of the rows that they left out."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from affineur.bundle import CROSS_VALIDATION, Calibration, Variant
from affineur.bundle.digests import TextSet
from affineur.classifier import Classifier
from affineur.engine.scores import Scores
from affineur.evaluation.calibration import MIN_ROWS, ReviewSettings, calibrate, uncalibrated
from affineur.evaluation.held_out import unseen_by
from affineur.evaluation.student import BothDepths
from affineur.tasks import Task, on_topic
from affineur.types import Depth, Examples, Flags, Floats, Ints, Text


@dataclass(frozen=True)
class CrossValidation:
    """Answers to distinct texts that were drawn at random, each from a model that had not learnt it. No text is kept.

    Attributes:
        logits: [rows, classes].
        novelty: [rows].
        truth: The true labels, as `Task.encode` gives them.
        early: The folds had no student. So a bundle that has one adds the fields of `BothDepths`: this one,
            `adaptive` and `full`. They are for other texts, which need no label.
    """

    logits: Floats
    novelty: Floats
    truth: Ints
    early: Flags = field(default_factory=lambda: np.zeros(0, bool))
    adaptive: Floats = field(default_factory=lambda: np.zeros(0))
    full: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Return the cross-validation of a checkpoint or of a bundle, if it has one."""
        if not (folder / CROSS_VALIDATION).is_file():
            return None
        with np.load(folder / CROSS_VALIDATION) as arrays:
            return cls(**arrays)

    def write(self, folder: Path) -> None:
        """Keep it in a checkpoint or in a bundle."""
        np.savez(folder / CROSS_VALIDATION, **vars(self))

    def scores(self, variant: Variant) -> dict[Depth, Scores]:
        """Return the answers as if the last stage of `variant` had given them, at either depth."""
        rows = len(self.truth)
        full = Scores(
            texts=[""] * rows,
            logits=self.logits,
            answered_by=np.full(rows, len(variant.answering_stages) - 1),
            layers=np.full(rows, variant.stages[-1].layers),
            truncated=np.zeros(rows, bool),
            novelty=self.novelty if variant.novelty else None,
        )
        return {"full": full, "adaptive": replace(full, adaptive=True)}

    def calibration(self, task: Task, variant: Variant, settings: ReviewSettings) -> Calibration:
        """Fit the calibration of `variant`."""
        rows = int(on_topic(self.truth).sum())
        if rows < MIN_ROWS:
            return uncalibrated(rows, settings)
        fitted = calibrate(task, variant, self.scores(variant), self.truth, settings)
        fitted = BothDepths(self.early, self.adaptive, self.full).extend(fitted, task, variant)
        return fitted.model_copy(update={"cross_validated": True})


def cross_validated_calibration(
    classifier: Classifier, folds: CrossValidation, held_out: Examples, settings: ReviewSettings, unlabelled: list[Text]
) -> Calibration:
    """Calibrate an unfinished bundle on its checkpoint's folds, any `held_out` rows, and unseen `unlabelled` texts.

    The answers are kept in its folder, where the bundle's other variants find them.
    """
    held_out = unseen_by(classifier, held_out)
    answers = CrossValidation.read(classifier.bundle.path) or _with_rows(folds, classifier, held_out, settings)
    if classifier.model.exits and not answers.early.any():
        answers = replace(answers, **vars(BothDepths.of(classifier, held_out.texts + unlabelled)))
    answers.write(classifier.bundle.path)
    calibration = answers.calibration(classifier.task, classifier.model.variant, settings)
    return calibration.model_copy(update={"texts": TextSet.of(held_out.texts)})


def _with_rows(
    folds: CrossValidation, classifier: Classifier, held_out: Examples, settings: ReviewSettings
) -> CrossValidation:
    if not held_out.texts:
        return folds
    truth = classifier.task.encode(held_out.labels, settings.none_label)
    scores = classifier.score(held_out.texts)
    novelty = np.zeros(len(truth)) if scores.novelty is None else scores.novelty
    return CrossValidation(
        logits=np.concatenate([folds.logits, scores.logits]),
        novelty=np.concatenate([folds.novelty, novelty]),
        truth=np.concatenate([folds.truth, truth]),
    )
