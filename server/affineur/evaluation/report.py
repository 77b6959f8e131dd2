"""An evaluation as a page. Its plots are plain SVG, so the serving install needs no plotting library."""

import math
from collections.abc import Sequence

from affineur.console import plural
from affineur.evaluation.html import page, section, table
from affineur.evaluation.metrics import Bin, Evaluation

CONFUSIONS_SHOWN = 25
SIDE = 300  # of a plot's square, in pixels
BLUE, ORANGE, GREY = "#1d63b8", "#d9730d", "#9aa5b1"

Point = tuple[float, float]


def headline(evaluation: Evaluation) -> dict[str, str]:
    automation, (low, high) = evaluation.automation, evaluation.accuracy_interval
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
    return figures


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
    classes = sorted(evaluation.per_class.items(), key=lambda item: item[1].f1)
    sections = [
        table(["Figure", "Value"], headline(evaluation).items()),
        section(
            "Reliability",
            "How often an announced probability came true. A calibrated model lies on the diagonal; "
            "a dot's area follows its number of texts.",
            _reliability("Before calibration", evaluation.reliability_uncalibrated, ORANGE),
            _reliability("After calibration", evaluation.reliability, BLUE),
        ),
        section(
            "Error against the share handled automatically",
            "Texts are taken from the widest margin down. The dashed line is the target, "
            "and the dot is where the bundle's review threshold stands.",
            _automation(evaluation),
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
            table(
                ["Label", "Precision", "Recall", "F1", "Texts"],
                [(label, f"{c.precision:.1%}", f"{c.recall:.1%}", f"{c.f1:.3f}", c.support) for label, c in classes],
            ),
        ),
    ]
    return page(title, sections)


def _reliability(title: str, bins: list[Bin], colour: str) -> str:
    total = sum(b.count for b in bins)
    marks = [_line([(0, 0), (1, 1)], GREY, dashed=True), _line([(b.probability, b.accuracy) for b in bins], colour)]
    marks += [_dot((b.probability, b.accuracy), 2 + 12 * math.sqrt(b.count / total), colour) for b in bins]
    return _plot(title, "Announced probability", "Share that was right", 1, marks)


def _automation(evaluation: Evaluation) -> str:
    automation = evaluation.automation
    top = math.ceil(20 * 1.1 * max(automation.target_error, *(error for _, error in evaluation.error_by_share))) / 20
    marks = [
        _line([(0, automation.target_error / top), (1, automation.target_error / top)], GREY, dashed=True),
        _line([(share, error / top) for share, error in evaluation.error_by_share], BLUE),
    ]
    if automation.error is not None:
        marks.append(_dot((automation.share, automation.error / top), 6, ORANGE))
    return _plot("", "Share handled automatically", "Error among them", top, marks)


def _plot(title: str, x_name: str, y_name: str, y_top: float, marks: list[str]) -> str:
    grid = []
    for tick in (step / 5 for step in range(6)):
        grid += [_line([(tick, 0), (tick, 1)], "#eef1f4"), _line([(0, tick), (1, tick)], "#eef1f4")]
        grid += [_text((tick, -0.07), f"{tick:.0%}"), _text((-0.08, tick - 0.015), f"{tick * y_top:.0%}")]
    names = [_text((0.5, 1.07), title), _text((0.5, -0.15), x_name)]
    names.append(f'<g transform="rotate(-90)">{_text((-0.5, 1.17), y_name)}</g>')
    return (
        f'<svg role="img" aria-label="{y_name} by {x_name}" width="{SIDE + 100}" height="{SIDE + 100}" '
        f'viewBox="-70 -40 {SIDE + 100} {SIDE + 100}" font-size="13">{"".join(grid + marks + names)}</svg>'
    )


def _pixels(point: Point) -> tuple[str, str]:
    return f"{point[0] * SIDE:.1f}", f"{(1 - point[1]) * SIDE:.1f}"


def _line(points: Sequence[Point], colour: str, dashed: bool = False) -> str:
    path = " ".join(",".join(_pixels(point)) for point in points)
    return (
        f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5" stroke-dasharray="{5 * dashed}"/>'
    )


def _dot(point: Point, radius: float, colour: str) -> str:
    x, y = _pixels(point)
    return f'<circle cx="{x}" cy="{y}" r="{radius:.1f}" fill="{colour}" fill-opacity=".75"/>'


def _text(point: Point, words: str) -> str:
    x, y = _pixels(point)
    return f'<text x="{x}" y="{y}" text-anchor="middle" fill="#52606d">{words}</text>'
