"""Curves -> intervals, tests against random, the labels saved, and a verdict."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from affineur.stats.intervals import mean_interval, wilcoxon
from affineur.types import Floats
from affineur_bench.simulation.replay import QUEUE, Curves

ALPHA = 0.05
WORTHWHILE = 0.01  # of accuracy, on average over the budgets
SHARES_SHOWN = (0.1, 0.25, 0.4, 0.5, 0.75, 1)  # of the last budget


@dataclass(frozen=True)
class Comparison:
    """A strategy against random, paired by seed."""

    outcome: Literal["better", "level", "worse"]
    gain: float  # of accuracy, on average over the budgets that follow the shared first batch
    p_value: float  # of that gain, multiplied by the number of strategies compared (Bonferroni)
    p_values: list[float]  # at each budget, uncorrected
    below_random_at: list[int]  # the budgets where it is significantly behind
    labels_to_match: int | None  # the first budget where its mean reaches random's last one
    labels_saved: int | None  # against the first budget where random's own mean does
    hours_saved: float | None


@dataclass(frozen=True)
class Findings:
    data: str
    seeds: int
    budgets: list[int]
    accuracy: dict[str, list[float]]  # the mean over the seeds, at each budget
    intervals: dict[str, list[list[float]]]  # 95 %, of those means
    with_all_labels: float
    against_random: dict[str, Comparison]
    verdict: str


def conclude(data: str, curves: Curves, seconds_per_label: float) -> Findings:
    seeds = len(curves.accuracy["random"])
    compared = {name: _compare(curves, name, seconds_per_label) for name in curves.accuracy if name != "random"}
    return Findings(
        data,
        seeds,
        curves.budgets,
        {name: runs.mean(0).tolist() for name, runs in curves.accuracy.items()},
        {name: np.transpose(mean_interval(runs)).clip(0, 1).tolist() for name, runs in curves.accuracy.items()},
        curves.with_all_labels,
        compared,
        _verdict(compared, seeds, float(curves.accuracy["random"].mean(0)[-1])),
    )


def describe(findings: Findings) -> str:
    """Return a table of a few budgets, and the verdict."""
    budgets = findings.budgets
    shown = sorted({int(np.searchsorted(budgets, share * budgets[-1])) for share in SHARES_SHOWN})
    lines = [
        f"{findings.data}: test accuracy in %, mean of {findings.seeds} seeds and 95 % interval. "
        f"With every label: {100 * findings.with_all_labels:.1f}.",
        "",
        f"{'labels':<17}" + "".join(f"{budgets[at]:>10,}  " for at in shown) + " overall",
    ]
    for name, means in findings.accuracy.items():
        against, cells = findings.against_random.get(name), []
        for at in shown:
            low, high = findings.intervals[name][at]
            significant = against and against.p_values[at] < ALPHA
            mark = "" if not significant else "+" if means[at] > findings.accuracy["random"][at] else "-"
            cells.append(f"{100 * means[at]:.1f} ±{50 * (high - low):.1f}".rjust(10) + f"{mark:<2}")
        overall = f" {against.outcome} ({100 * against.gain:+.1f}, p = {against.p_value:.1g})" if against else ""
        lines.append(f"{name:<17}{''.join(cells)}{overall}".rstrip())
    lines += ["", f"+ and -: above and below random (paired Wilcoxon test, p < {ALPHA}).", "", findings.verdict]
    return "\n".join(lines)


def _compare(curves: Curves, name: str, seconds_per_label: float) -> Comparison:
    ours, random = curves.accuracy[name], curves.accuracy["random"]
    gains = (ours - random).mean(0)
    p_values = [wilcoxon(*pair) for pair in zip(ours.T, random.T, strict=True)]
    gain = float(gains[1:].mean())
    p_value = min(1.0, wilcoxon(ours.mean(1), random.mean(1)) * (len(curves.accuracy) - 1))

    def labels_to_match(runs: Floats) -> int | None:
        reached = np.flatnonzero(runs.mean(0) >= random.mean(0)[-1])
        return curves.budgets[reached[0]] if len(reached) else None

    needed, baseline = labels_to_match(ours), labels_to_match(random)
    saved = baseline - needed if needed and baseline else None
    return Comparison(
        "level" if p_value >= ALPHA or abs(gain) < WORTHWHILE else "better" if gain > 0 else "worse",
        gain,
        p_value,
        p_values,
        [budget for budget, p, lead in zip(curves.budgets, p_values, gains, strict=True) if p < ALPHA and lead < 0],
        needed,
        saved,
        None if saved is None else saved * seconds_per_label / 3600,
    )


def _verdict(compared: dict[str, Comparison], seeds: int, goal: float) -> str:
    # When every seed agrees, the two-sided p-value is 2 / 2**seeds.
    if seeds < (needed := math.floor(math.log2(2 * len(compared) / ALPHA)) + 1):
        return f"No verdict: {seeds} seeds cannot show a difference. Run at least {needed}."
    if winners := [name for name, each in compared.items() if each.outcome == "better"]:
        name = max(winners, key=lambda name: compared[name].gain)
        best = compared[name]
        verdict = f"Choosing the texts pays here: {name} is {100 * best.gain:.1f} points above random on average."
        if best.labels_to_match and best.labels_saved and best.labels_saved > 0:
            verdict += (
                f" It reaches {100 * goal:.1f} % with {best.labels_to_match:,} labels, where random needs "
                f"{best.labels_to_match + best.labels_saved:,}: {best.labels_saved:,} labels and "
                f"{best.hours_saved:.1f} hours saved."
            )
        if QUEUE in compared and QUEUE not in winners:
            verdict += " The queue's own policy does not beat random."
    else:
        verdict = "Random does as well here: no strategy is reliably a point above it on average."
    if losers := [name for name, each in compared.items() if each.outcome == "worse"]:
        verdict += f" Worse than random: {', '.join(losers)}."
    return verdict
