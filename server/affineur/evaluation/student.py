"""Calibrating the student with no label, by comparing its answers with those of the calibrated full model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from affineur.bundle import Calibration, Exit, Profile, Variant
from affineur.classifier import Classifier
from affineur.engine.batch import in_parts
from affineur.engine.cpu import CpuGraph
from affineur.engine.model import EXIT_TOKEN_BUDGET
from affineur.evaluation.held_out import score_at_both_depths
from affineur.stats.calibration import match_temperature
from affineur.stats.thresholds import Review, novelty_band, sensitive_threshold, threshold_for_risk
from affineur.tasks import Task
from affineur.types import Flags, Floats, Text


@dataclass(frozen=True)
class BothDepths:
    """A bundle's answers to random texts that neither its encoder nor its student has learnt.

    Attributes:
        early: Which of them the student answers.
        adaptive: Their logits, from whichever answers.
        full: Their logits at full depth.
    """

    early: Flags
    adaptive: Floats
    full: Floats

    @classmethod
    def of(cls, classifier: Classifier, texts: list[Text]) -> Self:
        """Score the texts. Without a student, none is early."""
        scores = score_at_both_depths(classifier, texts)
        early = scores["adaptive"].answered_by != classifier.model.last_stage
        return cls(early, scores["adaptive"].logits, scores["full"].logits)

    def extend(self, calibration: Calibration, task: Task, variant: Variant) -> Calibration:
        """Give the student the temperature that brings it closest to the full model, and its depth its thresholds.

        The review threshold rises until the answers that it automates are no likelier to be wrong than those of full
        depth, by the full model's calibrated probabilities. The depth's expected share of automated texts follows.
        """
        if not (variant.student and calibration.temperatures and self.early.any()):
            return calibration
        student, last = variant.answering_stages
        (temperature,) = calibration.temperatures[last]
        full = task.probabilities(self.full, temperature)
        own_temperature = match_temperature(self.adaptive[self.early], full[self.early])
        adaptive = task.probabilities(self.adaptive, np.where(self.early, own_temperature, temperature)[:, None])
        review = calibration.review["full"]
        profile = calibration.profiles["full"]
        automated = ~review.flags(task.margins(full))
        if review.threshold is not None and automated.any():
            risks = 1 - task.likelihoods(full, task.decide(self.adaptive).astype(np.int64))
            allowed = float(1 - full[automated].max(1).mean())
            review = Review(max(review.threshold, threshold_for_risk(task.margins(adaptive), risks, allowed)))
            still_automated = ~review.flags(task.margins(adaptive))
            profile = _automating(profile, still_automated.sum() / automated.sum())
        if sensitive := calibration.sensitive:
            threshold = sensitive_threshold(adaptive[:, task.classes_of(sensitive.labels)].sum(1))
            sensitive = sensitive.model_copy(update={"thresholds": sensitive.thresholds | {"adaptive": threshold}})
        changes = {
            "temperatures": calibration.temperatures | {student: [own_temperature]},
            "review": calibration.review | {"adaptive": review},
            "sensitive": sensitive,
            "profiles": calibration.profiles | {"adaptive": profile},
        }
        return calibration.model_copy(update=changes)


def with_novelty_band(classifier: Classifier, student: Exit, texts: list[Text], threshold: float) -> Exit:
    """Return a student that had no calibration, ready to flag the texts whose novelty is above `threshold`.

    A band only sends more texts on to the encoder, so the student's agreement with it stays certified.
    """
    segments = classifier.model.tokenizer.encode(texts, classifier.manifest.truncation_side).batch
    outputs = in_parts(segments, EXIT_TOKEN_BUDGET, CpuGraph(classifier.bundle.path / student.file).run)
    novelty = classifier.score(texts).novelty
    assert novelty is not None
    confident = student.lets_leave(outputs["margins"], segments.lengths, novelty=None)
    return student.model_copy(update={"novelty_band": novelty_band(outputs["novelty"], novelty > threshold, confident)})


def _automating(profile: Profile, factor: float) -> Profile:
    """Return the profile with `factor` times as many answers that need no review."""
    total = sum(profile.review)
    unflagged = min(total, round(factor * profile.review[0]))
    return profile.model_copy(update={"review": [unflagged, total - unflagged]})
