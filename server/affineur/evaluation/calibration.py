"""Fitting a bundle's calibration: a temperature for each stage that answers, and the thresholds of review."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from affineur.bundle import Calibration, Profile, Sensitive, StageId, Variant
from affineur.console import listing, plural
from affineur.engine.postprocess import Postprocessor
from affineur.engine.review import ReviewPolicy
from affineur.engine.scores import Scores
from affineur.errors import InputError
from affineur.files.labels import model_spellings
from affineur.stats.calibration import fit_temperatures
from affineur.stats.thresholds import Review, labels_advised, novelty_threshold, review_threshold, sensitive_threshold
from affineur.tasks import Task, on_topic
from affineur.types import DEFAULT_TARGET_ERROR, DEPTHS, Depth, Ints

MIN_ROWS = 30  # to fit a temperature at all
MIN_EXIT_ROWS = 200  # for an exit to have a temperature of its own

StageTemperatures = dict[StageId, list[float]]


@dataclass(frozen=True)
class ReviewSettings:
    """What the user asks of a calibration.

    Attributes:
        target_error: The share of the answers without `needs_review` that may be wrong.
        none_label: The label that marks off-topic rows in labelled files.
        sensitive: The labels that are never automated.
    """

    target_error: float = DEFAULT_TARGET_ERROR
    none_label: str | None = None
    sensitive: tuple[str, ...] = ()

    @classmethod
    def of(cls, calibration: Calibration) -> Self:
        """Return the settings that a calibration was fitted with."""
        sensitive = tuple(calibration.sensitive.labels) if calibration.sensitive else ()
        return cls(calibration.target_error, calibration.none_label, sensitive)

    def changed(
        self,
        labels: Sequence[str],
        *,
        target_error: float | None = None,
        none_label: str | None = None,
        sensitive: Sequence[str] | None = None,
    ) -> Self:
        """Return the settings with those that are given replaced, and spelled as the model's `labels` are.

        An empty name clears its setting. A sensitive label that the model lacks is an `InputError`.
        """
        none_label = self.none_label if none_label is None else none_label.strip()
        sensitive = self.sensitive if sensitive is None else [label for label in sensitive if label]
        spellings = model_spellings([*sensitive, none_label or ""], labels)
        if unknown := [label for label in sensitive if label not in spellings]:
            raise InputError(
                f"--sensitive names {listing(unknown)}, which the model lacks. Its labels are {listing(labels)}."
            )
        return type(self)(
            target_error=target_error or self.target_error,
            none_label=spellings.get(none_label, none_label) if none_label else None,
            sensitive=tuple(dict.fromkeys(spellings[label] for label in sensitive)),
        )


def calibrate(
    task: Task, variant: Variant, scores: Mapping[Depth, Scores], truth: Ints, settings: ReviewSettings
) -> Calibration:
    """Fit a calibration on labelled texts that were drawn at random, and that `variant` scored at both depths.

    It takes at least `MIN_ROWS` texts that are on topic. The others only count as errors, unless they are flagged.
    """
    relevant = on_topic(truth)
    relevant_scores = {depth: all_rows[relevant] for depth, all_rows in scores.items()}
    temperatures = stage_temperatures(task, list(variant.answering_stages), relevant_scores, truth[relevant])
    postprocessor = postprocessor_with(temperatures, task, variant)
    novelty = None
    if variant.novelty:
        novelty = _novelty_threshold(
            task, postprocessor, relevant_scores["full"], truth[relevant], settings.target_error
        )
    calibration = Calibration(
        temperatures=temperatures,
        review=dict.fromkeys(DEPTHS, Review(threshold=0.0)),  # no text is ambiguous until the last step
        novelty_threshold=novelty,
        none_label=settings.none_label,
        sensitive=_sensitive(task, postprocessor, relevant_scores, settings.sensitive),
        target_error=settings.target_error,
        rows=len(truth),
    )
    policy = ReviewPolicy(task, variant.model_copy(update={"calibration": calibration}))
    review = {}
    profiles = {}
    for depth in DEPTHS:
        probabilities, margins = postprocessor.calibrate(scores[depth])
        set_aside = policy.reasons(scores[depth], probabilities, margins).any(1)
        wrong = ~task.correct(scores[depth].logits, truth)
        review[depth] = review_threshold(margins[~set_aside], wrong[~set_aside], settings.target_error)
        if review[depth].reason and set_aside.any():
            remark = (
                f"These counts leave out {plural(int(set_aside.sum()), 'text')} flagged as unfamiliar or sensitive."
            )
            review[depth] = replace(review[depth], reason=f"{review[depth].reason} {remark}")
        label_counts = np.bincount(probabilities.argmax(1), minlength=len(task.labels))
        flagged = set_aside | review[depth].flags(margins)
        profiles[depth] = Profile.of(label_counts.tolist(), margins, int(flagged.sum()))
    return calibration.model_copy(update={"review": review, "profiles": profiles})


def _novelty_threshold(
    task: Task, postprocessor: Postprocessor, scores: Scores, truth: Ints, target_error: float
) -> float:
    """Return the last stage's novelty threshold, given on-topic texts at full depth.

    A false alarm only costs something on a text that its margin would automate, so those are found first.
    """
    assert scores.novelty is not None
    _, margins = postprocessor.calibrate(scores)
    by_margin_alone = review_threshold(margins, ~task.correct(scores.logits, truth), target_error)
    return novelty_threshold(scores.novelty, automated=~by_margin_alone.flags(margins))


def _sensitive(
    task: Task, postprocessor: Postprocessor, scores: Mapping[Depth, Scores], labels: Sequence[str]
) -> Sensitive | None:
    if not labels:
        return None
    thresholds = {}
    for depth in DEPTHS:
        probabilities, _ = postprocessor.calibrate(scores[depth])
        thresholds[depth] = sensitive_threshold(probabilities[:, task.classes_of(labels)].sum(1))
    return Sensitive(labels=list(labels), thresholds=thresholds)


def uncalibrated(rows: int = 0, settings: ReviewSettings = ReviewSettings()) -> Calibration:
    """Return the calibration of a bundle that has only this many labelled texts. It flags every text for review."""
    missing = labels_advised(settings.target_error) - rows
    reason = (
        f"The bundle is not calibrated. Plan on {plural(missing, 'more labelled text')}, drawn at random and unseen in "
        "training, and run: affineur calibrate BUNDLE --data FILE"
    )
    return Calibration(
        review=dict.fromkeys(DEPTHS, Review(reason=reason, labels_missing=missing)),
        none_label=settings.none_label,
        sensitive=Sensitive(labels=list(settings.sensitive)) if settings.sensitive else None,
        target_error=settings.target_error,
    )


def postprocessor_with(temperatures: StageTemperatures, task: Task, variant: Variant) -> Postprocessor:
    """Return the postprocessor that `variant` would be served with, if it had these temperatures."""
    calibration = variant.calibration.model_copy(update={"temperatures": temperatures})
    return Postprocessor(task, variant.model_copy(update={"calibration": calibration}))


def stage_temperatures(
    task: Task, stage_ids: Sequence[StageId], scores: Mapping[Depth, Scores], truth: Ints
) -> StageTemperatures:
    """Fit the last stage on every text at full depth, and each exit on the texts that leave there.

    `stage_ids` names the stages that `Scores.answered_by` counts: the exits, then the last stage.
    """
    *exit_ids, last_id = stage_ids
    temperatures = {last_id: fit_temperatures(task, scores["full"].logits, truth)}
    return temperatures | _exit_temperatures(task, exit_ids, scores["adaptive"], truth)


def _exit_temperatures(task: Task, exit_ids: Sequence[StageId], adaptive: Scores, truth: Ints) -> StageTemperatures:
    """Exits that answer few texts share one temperature. If even together they have too few, all the exits fit it."""

    def fit(stages: list[int]) -> list[float]:
        rows = np.isin(adaptive.answered_by, stages)
        return fit_temperatures(task, adaptive.logits[rows], truth[rows]) if rows.any() else [1.0]

    exits = list(range(len(exit_ids)))
    small = [stage for stage in exits if (adaptive.answered_by == stage).sum() < MIN_EXIT_ROWS]
    small_are_enough = np.isin(adaptive.answered_by, small).sum() >= MIN_ROWS
    shared = fit(small if small_are_enough else exits)
    return {exit_ids[stage]: shared if stage in small else fit([stage]) for stage in exits}
