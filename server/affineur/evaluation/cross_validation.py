"""Calibrating a model that learnt every label, on what the models of its folds said of the rows that they left out."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from affineur.bundle import CROSS_VALIDATION, Calibration, Profile, Variant
from affineur.bundle.digests import TextSet
from affineur.classifier import Classifier
from affineur.engine.scores import Scores
from affineur.evaluation.calibration import MIN_ROWS, ReviewSettings, calibrate, uncalibrated
from affineur.evaluation.held_out import score_at_both_depths, unseen_by
from affineur.stats.calibration import match_temperature
from affineur.stats.thresholds import Review, threshold_for_risk
from affineur.tasks import Task, on_topic
from affineur.types import Depth, Examples, Flags, Floats, Ints, Text


@dataclass(frozen=True)
class CrossValidation:
    """Answers to distinct texts that were drawn at random, each from a model that had not learnt it. No text is kept.

    Attributes:
        logits: [rows, classes].
        novelty: [rows].
        truth: The true labels, as `Task.encode` gives them.
        early: The folds had no student. So a bundle that has one adds other texts, which need no label: this says
            which of them the student answers.
        adaptive: Their logits, from whichever answers.
        full: Their logits at full depth.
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
        if self.early.any():
            fitted = self._with_student(task, variant, fitted)
        return fitted.model_copy(update={"cross_validated": True})

    def _with_student(self, task: Task, variant: Variant, fitted: Calibration) -> Calibration:
        """Give the student the temperature that brings it closest to the full model, and its depth a threshold.

        That threshold rises until the answers that it automates are no likelier to be wrong than those of full depth,
        by the full model's calibrated probabilities. The depth's expected share of automated texts follows.
        """
        student, last = variant.answering_stages
        temperature = fitted.temperatures[last][0]
        full = task.probabilities(self.full, temperature)
        own_temperature = match_temperature(self.adaptive[self.early], full[self.early])
        adaptive = task.probabilities(self.adaptive, np.where(self.early, own_temperature, temperature)[:, None])
        review = fitted.review["full"]
        profile = fitted.profiles["full"]
        automated = ~review.flags(task.margins(full))
        if review.threshold is not None and automated.any():
            risks = 1 - task.likelihoods(full, task.decide(self.adaptive).astype(np.int64))
            allowed = float(1 - full[automated].max(1).mean())
            review = Review(max(review.threshold, threshold_for_risk(task.margins(adaptive), risks, allowed)))
            still_automated = ~review.flags(task.margins(adaptive))
            profile = _automating(profile, still_automated.sum() / automated.sum())
        changes = {
            "temperatures": fitted.temperatures | {student: [own_temperature]},
            "review": fitted.review | {"adaptive": review},
            "profiles": fitted.profiles | {"adaptive": profile},
        }
        return fitted.model_copy(update=changes)


def _automating(profile: Profile, factor: float) -> Profile:
    """Return the profile with `factor` times as many answers that need no review."""
    total = sum(profile.review)
    unflagged = min(total, round(factor * profile.review[0]))
    return profile.model_copy(update={"review": [unflagged, total - unflagged]})


def cross_validated_calibration(
    classifier: Classifier, folds: CrossValidation, held_out: Examples, settings: ReviewSettings, unlabelled: list[Text]
) -> Calibration:
    """Calibrate an unfinished bundle on its checkpoint's folds, any `held_out` rows, and unseen `unlabelled` texts.

    The answers are kept in its folder, where the bundle's other variants find them.
    """
    held_out = unseen_by(classifier, held_out)
    answers = CrossValidation.read(classifier.bundle.path) or _with_rows(folds, classifier, held_out, settings)
    if classifier.model.exits and not answers.early.any():
        scores = score_at_both_depths(classifier, held_out.texts + unlabelled)
        early = scores["adaptive"].answered_by == 0
        answers = replace(answers, early=early, adaptive=scores["adaptive"].logits, full=scores["full"].logits)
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
