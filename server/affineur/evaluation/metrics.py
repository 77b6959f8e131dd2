"""How good a bundle's answers are: pure functions on arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affineur.engine.review import REASONS
from affineur.errors import InputError
from affineur.evaluation.calibration import ReviewSettings
from affineur.evaluation.held_out import Outcomes
from affineur.stats.intervals import auroc, interval, trials_needed
from affineur.stats.thresholds import SENSITIVE_MISSED
from affineur.tasks import on_topic
from affineur.types import Flags, Floats, ReviewReason

BINS = 15
CURVE_POINTS = 100
SENSITIVE_ROWS = trials_needed(SENSITIVE_MISSED, 0.975)  # the upper end of a 95 % interval


@dataclass(frozen=True)
class Bin:
    """Predictions of about the same probability: their mean probability, the share that were right, and how many."""

    probability: float
    accuracy: float
    count: int


@dataclass(frozen=True)
class ClassFigures:
    """How well one label is predicted. `support` counts the texts that truly have it."""

    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Confusion:
    """One kind of mistake, and how many texts had it. Several labels are joined with " + "."""

    truth: str
    predicted: str
    count: int


@dataclass(frozen=True)
class Automation:
    """The texts that need no review: their share of all texts, and the share of them that are wrong."""

    share: float
    error: float | None  # None if every text needs review
    error_interval: tuple[float, float] | None  # 95 %
    target_error: float


@dataclass(frozen=True)
class Missed:
    """Texts that should all be flagged: how many there are, and the share of them that are not."""

    rows: int
    share: float | None  # None if there is no such text
    interval: tuple[float, float] | None  # 95 %


@dataclass(frozen=True)
class OffTopic:
    """How the off-topic texts fare. The AUROCs say how well each score alone tells them from the other texts."""

    unflagged: Missed
    novelty_auroc: float | None  # None if the bundle flags no text as unfamiliar
    margin_auroc: float


@dataclass(frozen=True)
class SensitiveFigures:
    """How the texts with a sensitive label fare."""

    labels: list[str]
    unflagged: Missed
    enough_rows: bool  # whether there are so many that, with none missed, the interval would end under the aim


@dataclass(frozen=True)
class Evaluation:
    """Every figure of `affineur evaluate`, under its name in `--json`. docs/calibration.md explains each.

    Off-topic rows count in `rows`, in the figures on review, and in no other.
    """

    rows: int
    training_rows: int  # whose texts trained the model
    calibration_rows: int  # whose texts fitted its temperatures and its review threshold
    cross_fitted: bool
    accuracy: float
    accuracy_interval: tuple[float, float]  # 95 %
    accuracy_unseen: float | None  # on the rows that did not train the model
    macro_f1: float
    ece: float
    ece_uncalibrated: float
    nll: float
    brier: float
    mean_layers: float
    automation: Automation
    review_reasons: dict[ReviewReason, float]  # the share of the texts for which each holds
    off_topic: OffTopic | None
    sensitive: SensitiveFigures | None
    per_class: dict[str, ClassFigures]
    confusions: list[Confusion]
    reliability: list[Bin]
    reliability_uncalibrated: list[Bin]
    error_by_share: list[tuple[float, float]]  # (share handled automatically, its error), from the widest margin


def assess(outcomes: Outcomes, settings: ReviewSettings) -> Evaluation:
    """Compute every figure. The target error of `settings` is only reported, beside the error that was measured.

    In a multi-label task a row is right when all its labels are, and calibration is judged label by label.
    """
    task = outcomes.task
    relevant = on_topic(outcomes.truth)
    if not relevant.any():
        raise InputError("Every row is off topic. Add rows with the model's labels, to compare them with.")
    truth = outcomes.truth[relevant]
    probabilities = outcomes.probabilities[relevant]
    logits = outcomes.scores.logits[relevant]
    unseen = ~outcomes.learnt[relevant]
    rows = len(truth)
    all_right = task.correct(outcomes.scores.logits, outcomes.truth)  # an off-topic text's answer never is
    right = all_right[relevant]
    actual = task.indicators(truth)
    predicted = task.indicators(task.decide(logits))
    uncalibrated_bins = reliability(*task.forecasts(task.probabilities(logits), truth))
    calibrated_bins = reliability(*task.forecasts(probabilities, truth))
    by_margin = ~outcomes.reasons[:, np.isin(REASONS, ["unfamiliar", "sensitive"])].any(1)  # their margin decides
    likelihoods = task.likelihoods(probabilities, truth)
    per_class = {
        label: _class_figures(actual[:, number], predicted[:, number])
        for number, label in enumerate(task.labels)
        if label != settings.none_label and (actual[:, number].any() or predicted[:, number].any())
    }
    return Evaluation(
        rows=len(relevant),
        training_rows=int(outcomes.learnt.sum()),
        calibration_rows=int(outcomes.calibrating.sum()),
        cross_fitted=outcomes.cross_fitted,
        accuracy=float(right.mean()),
        accuracy_interval=interval(int(right.sum()), rows),
        accuracy_unseen=float(right[unseen].mean()) if unseen.any() else None,
        macro_f1=sum(figures.f1 for figures in per_class.values()) / max(len(per_class), 1),
        ece=calibration_error(calibrated_bins),
        ece_uncalibrated=calibration_error(uncalibrated_bins),
        nll=float(-np.log(np.maximum(likelihoods, 1e-300)).sum() / rows),
        brier=float(((probabilities - actual) ** 2).sum() / rows),
        mean_layers=float(outcomes.scores.layers.mean()),
        automation=_automation(all_right[~outcomes.flagged], len(relevant), settings.target_error),
        review_reasons=dict(zip(REASONS, outcomes.reasons.mean(0).tolist(), strict=True)),
        off_topic=None if relevant.all() else _off_topic(outcomes, relevant),
        sensitive=_sensitive(outcomes, settings.sensitive) if settings.sensitive else None,
        per_class=per_class,
        confusions=_confusions(np.array(task.labels), actual[~right], predicted[~right]),
        reliability=calibrated_bins,
        reliability_uncalibrated=uncalibrated_bins,
        error_by_share=_error_by_share(outcomes.margins[by_margin], all_right[by_margin], len(relevant)),
    )


def reliability(probabilities: Floats, right: Flags) -> list[Bin]:
    """Group predicted probabilities into `BINS` equal ranges, and say how often each came true."""
    bins = np.clip(np.ceil(probabilities * BINS) - 1, 0, BINS - 1)
    groups = [bins == number for number in np.unique(bins)]
    return [Bin(float(probabilities[rows].mean()), float(right[rows].mean()), int(rows.sum())) for rows in groups]


def calibration_error(bins: list[Bin]) -> float:
    """Return the expected calibration error (Naeini et al., 2015)."""
    total = sum(group.count for group in bins)
    return sum(abs(group.probability - group.accuracy) * group.count for group in bins) / total


def _class_figures(actual: Flags, predicted: Flags) -> ClassFigures:
    true_positives = int((actual & predicted).sum())
    support = int(actual.sum())
    predictions = int(predicted.sum())
    return ClassFigures(
        precision=true_positives / max(predictions, 1),
        recall=true_positives / max(support, 1),
        f1=2 * true_positives / (support + predictions),
        support=support,
    )


def _automation(right: Flags, rows: int, target_error: float) -> Automation:
    """`right` has a flag for each text that needs no review, out of `rows` in all."""
    automated = len(right)
    if not automated:
        return Automation(share=0.0, error=None, error_interval=None, target_error=target_error)
    mistakes = int((~right).sum())
    return Automation(
        share=automated / rows,
        error=mistakes / automated,
        error_interval=interval(mistakes, automated),
        target_error=target_error,
    )


def _missed(flagged: Flags) -> Missed:
    if not len(flagged):
        return Missed(rows=0, share=None, interval=None)
    missed = int((~flagged).sum())
    return Missed(rows=len(flagged), share=missed / len(flagged), interval=interval(missed, len(flagged)))


def _off_topic(outcomes: Outcomes, relevant: Flags) -> OffTopic:
    novelty = outcomes.novelty
    return OffTopic(
        unflagged=_missed(outcomes.flagged[~relevant]),
        novelty_auroc=None if novelty is None else auroc(novelty[~relevant], novelty[relevant]),
        margin_auroc=auroc(outcomes.margins[relevant], outcomes.margins[~relevant]),
    )


def _sensitive(outcomes: Outcomes, labels: Sequence[str]) -> SensitiveFigures:
    task = outcomes.task
    is_sensitive = task.indicators(outcomes.truth)[:, task.classes_of(labels)].any(1)
    unflagged = _missed(outcomes.flagged[is_sensitive])
    return SensitiveFigures(list(labels), unflagged, enough_rows=unflagged.rows >= SENSITIVE_ROWS)


def _confusions(labels: np.ndarray, actual: Flags, predicted: Flags) -> list[Confusion]:
    true_names = [" + ".join(labels[flags]) for flags in actual]
    predicted_names = [" + ".join(labels[flags]) for flags in predicted]
    pairs = Counter(zip(true_names, predicted_names, strict=True))
    return [Confusion(truth, guess, count) for (truth, guess), count in pairs.most_common()]


def _error_by_share(margins: Floats, right: Flags, rows: int) -> list[tuple[float, float]]:
    widest_first = np.argsort(-margins, kind="stable")
    mistakes = (~right[widest_first]).cumsum()
    steps = np.linspace(0, len(right), CURVE_POINTS + 1)[1:]
    counts = np.unique(np.ceil(steps).astype(int))
    return [(float(count / rows), float(mistakes[count - 1] / count)) for count in counts if count]
