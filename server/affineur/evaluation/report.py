"""An evaluation as a page. Its plots are plain SVG, so the serving install needs no plotting library."""

import math
from collections.abc import Sequence

from affineur.console import plural
from affineur.evaluation.html import page, section, table
from affineur.evaluation.metrics import SENSITIVE_ROWS, Bin, Evaluation, Missed, OffTopic, SensitiveFigures
from affineur.stats.thresholds import SENSITIVE_MISSED

CONFUSIONS_SHOWN = 25
SIDE = 300  # of a plot's square, in pixels
BLUE = "#1d63b8"
ORANGE = "#d9730d"
GREY = "#9aa5b1"
_GRID = "#eef1f4"

Point = tuple[float, float]
"""A place in a plot, from (0, 0) at its bottom left to (1, 1) at its top right."""


def headline(evaluation: Evaluation) -> dict[str, str]:
    """Return the main figures as they are shown to people, by name."""
    automation = evaluation.automation
    low, high = evaluation.accuracy_interval
    figures = {
        "Texts": f"{evaluation.rows:,}",
        **_overlap(evaluation),
        "Accuracy": f"{evaluation.accuracy:.2%} (95% interval: {low:.1%} to {high:.1%})",
        "Macro F1": f"{evaluation.macro_f1:.4f}",
        "Calibration error (ECE)": f"{evaluation.ece:.4f} ({evaluation.ece_uncalibrated:.4f} uncalibrated)",
        "Negative log-likelihood": f"{evaluation.nll:.4f}",
        "Brier score": f"{evaluation.brier:.4f}",
        "Mean layers run": f"{evaluation.mean_layers:.2f}",
        "Handled without review": f"{automation.share:.1%}",
    }
    if automation.error_interval:
        low, high = automation.error_interval
        figures["Error among those"] = (
            f"{automation.error:.2%} (95% interval: {low:.1%} to {high:.1%}; target {automation.target_error:.1%})"
        )
    if reasons := [f"{reason} {share:.1%}" for reason, share in evaluation.review_reasons.items() if share]:
        figures["Flagged as"] = ", ".join(reasons)
    if evaluation.off_topic:
        figures |= _off_topic(evaluation.off_topic)
    if evaluation.sensitive:
        figures["Sensitive texts missed"] = _sensitive(evaluation.sensitive)
    return figures


def _missed(missed: Missed) -> str:
    if missed.interval is None:
        return "the file has none"
    low, high = missed.interval
    return f"{missed.share:.1%} of {missed.rows:,} (95% interval: {low:.1%} to {high:.1%})"


def _off_topic(figures: OffTopic) -> dict[str, str]:
    by_margin = f"{figures.margin_auroc:.3f} by the margin"
    by_novelty = "" if figures.novelty_auroc is None else f"{figures.novelty_auroc:.3f} by the novelty, "
    return {"Off-topic texts missed": _missed(figures.unflagged), "Off-topic AUROC": by_novelty + by_margin}


def _sensitive(figures: SensitiveFigures) -> str:
    if figures.enough_rows:
        return _missed(figures.unflagged)
    return (
        f"{_missed(figures.unflagged)}; too few to show {SENSITIVE_MISSED:.0%}, which takes at least {SENSITIVE_ROWS}"
    )


def _overlap(evaluation: Evaluation) -> dict[str, str]:
    """Say which rows the bundle has met before, and which figures they make look better than they are."""
    lines = {}
    if evaluation.training_rows:
        remark = f"{plural(evaluation.training_rows, 'text')}, so every figure is optimistic"
        if evaluation.accuracy_unseen is not None:
            remark += f"; accuracy on the others is {evaluation.accuracy_unseen:.2%}"
        lines["Seen in training"] = remark
    if evaluation.calibration_rows:
        remark = f"{plural(evaluation.calibration_rows, 'text')}, so the error without review is optimistic"
        remark += "; the probabilities are cross-fitted" if evaluation.cross_fitted else ", as are the probabilities"
        lines["Seen in calibration"] = remark
    return lines


def render(evaluation: Evaluation, title: str) -> str:
    """Return the whole report as one HTML page, which needs no other file."""
    weakest_first = sorted(evaluation.per_class.items(), key=lambda item: item[1].f1)
    class_rows = [
        (label, f"{figures.precision:.1%}", f"{figures.recall:.1%}", f"{figures.f1:.3f}", figures.support)
        for label, figures in weakest_first
    ]
    sections = [
        table(["Figure", "Value"], headline(evaluation).items()),
        section(
            "Reliability",
            "How often a predicted probability came true. A calibrated model lies on the diagonal; "
            "a dot's area follows its number of texts.",
            _reliability_plot("Before calibration", evaluation.reliability_uncalibrated, ORANGE),
            _reliability_plot("After calibration", evaluation.reliability, BLUE),
        ),
        section(
            "Error against the share handled automatically",
            "Texts are taken from the widest margin down, less the unfamiliar and the sensitive ones. "
            "The dashed line is the target, and the dot is where the bundle's review threshold stands.",
            _automation_plot(evaluation),
        ),
        section(
            "Confusions",
            "The commonest mistakes.",
            table(
                ["True label", "Predicted", "Texts"],
                [(pair.truth, pair.predicted, pair.count) for pair in evaluation.confusions[:CONFUSIONS_SHOWN]],
            ),
        ),
        section(
            "Classes",
            "From the weakest.",
            table(["Label", "Precision", "Recall", "F1", "Texts"], class_rows),
        ),
    ]
    return page(title, sections)


def _reliability_plot(title: str, bins: list[Bin], colour: str) -> str:
    total = sum(group.count for group in bins)
    points = [(group.probability, group.accuracy) for group in bins]
    marks = [_line([(0, 0), (1, 1)], GREY, dashed=True), _line(points, colour)]
    for point, group in zip(points, bins, strict=True):
        marks.append(_dot(point, 2 + 12 * math.sqrt(group.count / total), colour))
    return _plot(marks, title=title, x_name="Predicted probability", y_name="Share that was right")


def _automation_plot(evaluation: Evaluation) -> str:
    automation = evaluation.automation
    highest = max([automation.target_error, *(error for _, error in evaluation.error_by_share)])
    y_top = math.ceil(20 * 1.1 * highest) / 20  # a tenth higher, rounded up to a multiple of 5 %
    target = automation.target_error / y_top
    marks = [
        _line([(0, target), (1, target)], GREY, dashed=True),
        _line([(share, error / y_top) for share, error in evaluation.error_by_share], BLUE),
    ]
    if automation.error is not None:
        marks.append(_dot((automation.share, automation.error / y_top), 6, ORANGE))
    return _plot(marks, x_name="Share handled automatically", y_name="Error among them", y_top=y_top)


def _plot(marks: list[str], *, x_name: str, y_name: str, y_top: float = 1, title: str = "") -> str:
    """Draw marks on a grid. Both axes are shares: x goes up to 1, and y up to `y_top`."""
    grid = []
    for step in range(6):
        tick = step / 5
        grid += [
            _line([(tick, 0), (tick, 1)], _GRID),
            _line([(0, tick), (1, tick)], _GRID),
            _text((tick, -0.07), f"{tick:.0%}"),
            _text((-0.08, tick - 0.015), f"{tick * y_top:.0%}"),
        ]
    names = [
        _text((0.5, 1.07), title),
        _text((0.5, -0.15), x_name),
        f'<g transform="rotate(-90)">{_text((-0.5, 1.17), y_name)}</g>',
    ]
    return (
        f'<svg role="img" aria-label="{y_name} by {x_name}" width="{SIDE + 100}" height="{SIDE + 100}" '
        f'viewBox="-70 -40 {SIDE + 100} {SIDE + 100}" font-size="13">{"".join(grid + marks + names)}</svg>'
    )


def _pixels(point: Point) -> tuple[str, str]:
    x, y = point
    return f"{x * SIDE:.1f}", f"{(1 - y) * SIDE:.1f}"


def _line(points: Sequence[Point], colour: str, *, dashed: bool = False) -> str:
    path = " ".join(",".join(_pixels(point)) for point in points)
    dash = 5 if dashed else 0
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5" stroke-dasharray="{dash}"/>'


def _dot(point: Point, radius: float, colour: str) -> str:
    x, y = _pixels(point)
    return f'<circle cx="{x}" cy="{y}" r="{radius:.1f}" fill="{colour}" fill-opacity=".75"/>'


def _text(point: Point, words: str) -> str:
    x, y = _pixels(point)
    return f'<text x="{x}" y="{y}" text-anchor="middle" fill="#52606d">{words}</text>'
