"""Accuracy against the number of labels."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from affineur.active.strategies import STRATEGIES
from affineur.evaluation.report import BLUE, GREY
from affineur_bench.simulation.findings import Findings
from affineur_bench.simulation.replay import QUEUE
from affineur_bench.speed.plots import PEER_COLOURS, STYLE

COLOURS = dict(zip(STRATEGIES, PEER_COLOURS, strict=False)) | {"random": "black", QUEUE: BLUE}


def save_plot(studies: Sequence[Findings], path: Path) -> None:
    """Draw a panel for each study: mean curves, their 95 % intervals, and the level at which random ends."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((4.8 * len(studies), 3.4), layout="constrained")
        for axes, findings in zip(figure.subplots(1, len(studies), squeeze=False)[0], studies, strict=True):
            for name, means in findings.accuracy.items():
                low, high = zip(*findings.intervals[name], strict=True)
                axes.plot(findings.budgets, means, color=COLOURS[name], label=name, linewidth=1.3)
                axes.fill_between(findings.budgets, low, high, color=COLOURS[name], alpha=0.15, linewidth=0)
            random = findings.accuracy["random"]
            axes.axhline(random[-1], color=GREY, linestyle=":", linewidth=1)
            # The steep start would flatten the part where the strategies differ.
            axes.set_ylim(bottom=min(means[len(means) // 12] for means in findings.accuracy.values()) - 0.01)
            axes.set(title=findings.data, xlabel="labels", ylabel="test accuracy", xlim=(0, findings.budgets[-1]))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.legend(loc="lower right")
        figure.savefig(path, dpi=110)
