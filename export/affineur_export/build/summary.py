"""What can be expected of a bundle that was just built."""

import time
from dataclasses import dataclass, replace
from functools import partial

from affineur.bundle import Bundle
from affineur.classifier import Classifier
from affineur.console import plural
from affineur.evaluation.calibration import ReviewSettings, calibrate
from affineur.evaluation.cross_validation import CrossValidation
from affineur.evaluation.held_out import score_at_both_depths
from affineur.stats.intervals import interval
from affineur.tasks import on_topic
from affineur.types import Examples, Text
from affineur_export.build.blending import LearningCurve

TARGET_ERRORS = (0.02, 0.05, 0.1)
TIMED_TEXTS = 500


@dataclass(frozen=True)
class Summary:
    """Figures from labelled texts that were drawn at random, each answered by a model that had not learnt it.

    Attributes:
        texts: How many of them are on topic.
        correct: How many of those got the right answer.
        cross_validated: Whether the folds' models answered, and not the bundle's own.
        automated: For each target error, the share of the texts that need no review.
        texts_per_second: The bundle's speed on this machine's CPU.
        threads: The threads that it ran on.
        mended_by_doubling: The share of the mistakes that twice as many labels may mend.
    """

    texts: int
    correct: int
    cross_validated: bool
    automated: dict[float, float]
    texts_per_second: float
    threads: int
    mended_by_doubling: float

    def __str__(self) -> str:
        accuracy = self.correct / self.texts
        low, high = interval(self.correct, self.texts)
        method = "by cross-validation" if self.cross_validated else "held out"
        shares = ", ".join(f"{share:.0%} at {100 * target:g}%" for target, share in self.automated.items())
        doubled = accuracy + self.mended_by_doubling * (1 - accuracy)
        lines = [
            f"Accuracy: {accuracy:.1%} ({low:.1%} to {high:.1%}) on {plural(self.texts, 'text')}, {method}.",
            f"Automated, for each target error: {shares}.",
            f"Speed: {self.texts_per_second:,.0f} texts a second, on {plural(self.threads, 'thread')}.",
            f"More labels: twice as many, drawn at random, may bring accuracy to about {doubled:.0%}.",
        ]
        return "\n".join(lines)


def measure(bundle: Bundle, held_out: Examples, traffic: list[Text], curve: LearningCurve) -> Summary | None:
    """Judge a bundle on the rows that calibrated it, if any did, and time it on some texts of its `traffic`."""
    with Classifier(bundle, guard_share=0) as classifier:
        if not classifier.calibrated:
            return None
        task = classifier.task
        variant = classifier.model.variant
        settings = ReviewSettings.of(classifier.calibration)
        if folds := CrossValidation.read(bundle.path):
            scores, truth = folds.scores(variant), folds.truth
            calibration_with = partial(folds.calibration, task, variant)
        else:
            scores = score_at_both_depths(classifier, held_out.texts)
            truth = task.encode(held_out.labels, settings.none_label)
            calibration_with = partial(calibrate, task, variant, scores, truth)
        automated = {}
        for target in sorted({*TARGET_ERRORS, settings.target_error}):
            calibration = calibration_with(replace(settings, target_error=target))
            automated[target] = 1 - calibration.profiles["adaptive"].review_rate
        return Summary(
            texts=int(on_topic(truth).sum()),
            correct=int(task.correct(scores["full"].logits, truth).sum()),
            cross_validated=folds is not None,
            automated=automated,
            texts_per_second=_rate(classifier, traffic[:TIMED_TEXTS]),
            threads=classifier.threads,
            mended_by_doubling=curve.mended_by_doubling,
        )


def _rate(classifier: Classifier, texts: list[Text]) -> float:
    classifier.model.warm_up()
    began = time.perf_counter()
    classifier.classify(texts)
    return len(texts) / (time.perf_counter() - began)
