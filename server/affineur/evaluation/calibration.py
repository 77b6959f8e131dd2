"""Fitting a bundle's calibration: a temperature for each stage that answers, and a review threshold for each depth."""

from collections.abc import Mapping, Sequence

import numpy as np

from affineur.bundle import Calibration, Profile, StageId, temperature_table
from affineur.console import plural
from affineur.engine.scores import Scores
from affineur.stats.calibration import fit_temperatures
from affineur.stats.intervals import trials_needed
from affineur.stats.thresholds import CONFIDENCE, Review, review_threshold
from affineur.tasks import Task
from affineur.types import DEFAULT_TARGET_ERROR, DEPTHS, Depth, Ints

MIN_ROWS = 30  # to fit a temperature at all
MIN_EXIT_ROWS = 200  # for an exit to have a temperature of its own


def calibrate(
    task: Task, stage_ids: Sequence[StageId], scores: Mapping[Depth, Scores], truth: Ints, target_error: float
) -> Calibration:
    """Fit a calibration on labelled texts that were drawn at random, and scored at both depths.

    `stage_ids` names the stages that `Scores.stages` counts: the exits, then the last stage.
    """
    if len(truth) < MIN_ROWS:
        return uncalibrated(len(truth), target_error)
    temperatures = {stage_ids[-1]: fit_temperatures(task, scores["full"].logits, truth)}
    temperatures |= _exit_temperatures(task, stage_ids[:-1], scores["adaptive"], truth)
    table = temperature_table(temperatures, stage_ids)
    review, profiles = {}, {}
    for depth in DEPTHS:
        logits = scores[depth].logits
        by_text = table[scores[depth].stages]
        probabilities = task.probabilities(logits, by_text)
        margins = task.margins(probabilities, by_text)
        review[depth] = review_threshold(margins, ~task.correct(logits, truth), target_error)
        label_counts = np.bincount(probabilities.argmax(1), minlength=len(task.labels))
        profiles[depth] = Profile.of(label_counts.tolist(), margins, int(review[depth].flags(margins).sum()))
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


def _exit_temperatures(
    task: Task, exit_ids: Sequence[StageId], adaptive: Scores, truth: Ints
) -> dict[StageId, list[float]]:
    """Fit each exit on the texts that leave there. Exits with few texts share one temperature."""

    def fit(stages: list[int]) -> list[float]:
        rows = np.isin(adaptive.stages, stages)
        return fit_temperatures(task, adaptive.logits[rows], truth[rows]) if rows.any() else [1.0]

    exits = list(range(len(exit_ids)))
    small = [stage for stage in exits if (adaptive.stages == stage).sum() < MIN_EXIT_ROWS]
    small_are_enough = np.isin(adaptive.stages, small).sum() >= MIN_ROWS
    shared = fit(small if small_are_enough else exits)
    return {exit_ids[stage]: shared if stage in small else fit([stage]) for stage in exits}
