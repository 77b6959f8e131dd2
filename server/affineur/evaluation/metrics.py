"""How good a bundle's answers are: pure functions on arrays."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from affineur.evaluation.held_out import Outcomes
from affineur.stats.intervals import interval
from affineur.types import Flags, Floats

BINS = 15
CURVE_POINTS = 100


@dataclass(frozen=True)
class Bin:
    probability: float  # the mean that was announced
    accuracy: float
    count: int


@dataclass(frozen=True)
class ClassFigures:
    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Confusion:
    truth: str
    predicted: str
    count: int


@dataclass(frozen=True)
class Automation:
    """The texts that need no review."""

    share: float
    error: float | None
    error_interval: tuple[float, float] | None  # 95 %
    target_error: float


@dataclass(frozen=True)
class Evaluation:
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
    per_class: dict[str, ClassFigures]
    confusions: list[Confusion]
    reliability: list[Bin]
    reliability_uncalibrated: list[Bin]
    error_by_share: list[tuple[float, float]]  # (share handled automatically, its error), from the widest margin


def assess(outcomes: Outcomes, target_error: float) -> Evaluation:
    """In a multi-label task a row is right when all its labels are, and calibration is judged label by label."""
    task, truth, probabilities = outcomes.task, outcomes.truth, outcomes.probabilities
    labels = task.labels
    logits = outcomes.scores.logits
    rows = len(truth)
    right = task.correct(logits, truth)
    actual = task.indicators(truth)
    predicted = task.indicators(task.decide(logits))
    before = reliability(*task.forecasts(task.probabilities(logits), truth))
    after = reliability(*task.forecasts(probabilities, truth))
    likelihoods = task.likelihoods(probabilities, truth)
    per_class = {
        label: _class_figures(actual[:, at], predicted[:, at])
        for at, label in enumerate(labels)
        if actual[:, at].any() or predicted[:, at].any()
    }
    return Evaluation(
        rows=rows,
        training_rows=int(outcomes.learnt.sum()),
        calibration_rows=int(outcomes.calibrating.sum()),
        cross_fitted=outcomes.cross_fitted,
        accuracy=float(right.mean()),
        accuracy_interval=interval(int(right.sum()), rows),
        accuracy_unseen=None if outcomes.learnt.all() else float(right[~outcomes.learnt].mean()),
        macro_f1=sum(figures.f1 for figures in per_class.values()) / max(len(per_class), 1),
        ece=calibration_error(after),
        ece_uncalibrated=calibration_error(before),
        nll=float(-np.log(np.maximum(likelihoods, 1e-300)).sum() / rows),
        brier=float(((probabilities - actual) ** 2).sum() / rows),
        mean_layers=float(outcomes.scores.layers.mean()),
        automation=_automation(right[~outcomes.flagged], rows, target_error),
        per_class=per_class,
        confusions=_confusions(np.array(labels), actual[~right], predicted[~right]),
        reliability=after,
        reliability_uncalibrated=before,
        error_by_share=_error_by_share(outcomes.margins, right),
    )


def reliability(probabilities: Floats, right: Flags) -> list[Bin]:
    """Group announced probabilities into BINS equal ranges, and say how often each came true."""
    bins = np.clip(np.ceil(probabilities * BINS) - 1, 0, BINS - 1)
    groups = [bins == at for at in np.unique(bins)]
    return [Bin(float(probabilities[rows].mean()), float(right[rows].mean()), int(rows.sum())) for rows in groups]


def calibration_error(bins: list[Bin]) -> float:
    """Return the expected calibration error (Naeini et al., 2015)."""
    return sum(abs(b.probability - b.accuracy) * b.count for b in bins) / sum(b.count for b in bins)


def _class_figures(actual: Flags, predicted: Flags) -> ClassFigures:
    hits, support, claims = int((actual & predicted).sum()), int(actual.sum()), int(predicted.sum())
    return ClassFigures(hits / max(claims, 1), hits / max(support, 1), 2 * hits / (support + claims), support)


def _automation(right: Flags, rows: int, target_error: float) -> Automation:
    if not len(right):
        return Automation(0.0, None, None, target_error)
    mistakes = int((~right).sum())
    return Automation(len(right) / rows, mistakes / len(right), interval(mistakes, len(right)), target_error)


def _confusions(labels: np.ndarray, actual: Flags, predicted: Flags) -> list[Confusion]:
    pairs = Counter((" + ".join(labels[a]), " + ".join(labels[p])) for a, p in zip(actual, predicted, strict=True))
    return [Confusion(truth, guess, count) for (truth, guess), count in pairs.most_common()]


def _error_by_share(margins: Floats, right: Flags) -> list[tuple[float, float]]:
    mistakes = (~right[np.argsort(-margins, kind="stable")]).cumsum()
    counts = np.unique(np.ceil(np.linspace(0, len(right), CURVE_POINTS + 1)[1:]).astype(int))
    return [(float(count / len(right)), float(mistakes[count - 1] / count)) for count in counts]
