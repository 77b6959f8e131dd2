"""Fitting a bundle's calibration: a temperature for each stage that answers, and a review threshold for each depth."""

from collections.abc import Mapping, Sequence

import numpy as np

from affineur.bundle import Calibration, Profile, StageId, Variant
from affineur.console import plural
from affineur.engine.postprocess import Postprocessor
from affineur.engine.scores import Scores
from affineur.stats.calibration import fit_temperatures
from affineur.stats.intervals import trials_needed
from affineur.stats.thresholds import CONFIDENCE, Review, review_threshold
from affineur.tasks import Task
from affineur.types import DEFAULT_TARGET_ERROR, DEPTHS, Depth, Ints

MIN_ROWS = 30  # to fit a temperature at all
MIN_EXIT_ROWS = 200  # for an exit to have a temperature of its own

StageTemperatures = dict[StageId, list[float]]


def calibrate(
    task: Task, variant: Variant, scores: Mapping[Depth, Scores], truth: Ints, target_error: float
) -> Calibration:
    """Fit a calibration on labelled texts that were drawn at random, and that `variant` scored at both depths.

    It takes at least `MIN_ROWS` texts.
    """
    temperatures = stage_temperatures(task, list(variant.answering_stages), scores, truth)
    postprocessor = postprocessor_with(temperatures, task, variant)
    review = {}
    profiles = {}
    for depth in DEPTHS:
        probabilities, margins = postprocessor.calibrate(scores[depth])
        wrong = ~task.correct(scores[depth].logits, truth)
        review[depth] = review_threshold(margins, wrong, target_error)
        label_counts = np.bincount(probabilities.argmax(1), minlength=len(task.labels))
        flagged = int(review[depth].flags(margins).sum())
        profiles[depth] = Profile.of(label_counts.tolist(), margins, flagged)
    return Calibration(
        temperatures=temperatures, review=review, target_error=target_error, rows=len(truth), profiles=profiles
    )


def uncalibrated(rows: int = 0, target_error: float = DEFAULT_TARGET_ERROR) -> Calibration:
    """Return the calibration of a bundle that has only this many labelled texts. It flags every text for review."""
    missing = max(MIN_ROWS, trials_needed(target_error, CONFIDENCE)) - rows
    reason = (
        f"The bundle is not calibrated, which takes at least {plural(missing, 'more labelled text')}. "
        "Run: affineur calibrate BUNDLE --data FILE"
    )
    review = dict.fromkeys(DEPTHS, Review(reason=reason, labels_missing=missing))
    return Calibration(review=review, target_error=target_error)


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
