"""What a study's curves show: intervals, tests against random, the labels saved, and a verdict."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from affineur.console import plural
from affineur.stats.intervals import mean_interval, wilcoxon
from affineur.types import Floats
from affineur_bench.simulation.replay import QUEUE, Curves

ALPHA = 0.05
WORTHWHILE = 0.01  # of accuracy, on average over the budgets
SHARES_SHOWN = (0.1, 0.25, 0.4, 0.5, 0.75, 1)  # of the last budget

Standing = Literal["better", "level", "worse"]


@dataclass(frozen=True, kw_only=True)
class AgainstRandom:
    """A strategy against random, paired by seed."""

    outcome: Standing
    gain: float  # of accuracy, on average over the budgets that follow the shared first batch
    p_value: float  # of that gain, multiplied by the number of strategies compared (Bonferroni)
    p_values: list[float]  # at each budget, uncorrected
    below_random_at: list[int]  # the budgets where it is significantly behind
    labels_to_match: int | None  # the first budget where its mean reaches random's last one
    labels_saved: int | None  # against the first budget where random's own mean does
    hours_saved: float | None


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a study found. `dataclasses.asdict` of it is the JSON of `affineur simulate`. Dicts are by strategy."""

    data: str  # the data set's name
    seeds: int
    budgets: list[int]
    accuracy: dict[str, list[float]]  # the mean over the seeds, at each budget
    intervals: dict[str, list[list[float]]]  # 95 %, of those means
    with_all_labels: float
    against_random: dict[str, AgainstRandom]
    verdict: str


def conclude(data: str, curves: Curves, seconds_per_label: float) -> Findings:
    """Compare each strategy's curves with random's. `data` names the data set."""
    random = curves.accuracy["random"]
    compared = {name: _compare(curves, name, seconds_per_label) for name in curves.accuracy if name != "random"}
    return Findings(
        data=data,
        seeds=len(random),
        budgets=curves.budgets,
        accuracy={name: runs.mean(0).tolist() for name, runs in curves.accuracy.items()},
        intervals={
            name: np.transpose(mean_interval(runs)).clip(0, 1).tolist() for name, runs in curves.accuracy.items()
        },
        with_all_labels=curves.with_all_labels,
        against_random=compared,
        verdict=_verdict(compared, seeds=len(random), goal=float(random.mean(0)[-1])),
    )


def describe(findings: Findings) -> str:
    """Return a table of a few budgets, and the verdict."""
    budgets = findings.budgets
    shown = sorted({int(np.searchsorted(budgets, share * budgets[-1])) for share in SHARES_SHOWN})
    lines = [
        f"{findings.data}: test accuracy in %, mean of {findings.seeds} seeds and 95 % interval. "
        f"With every label: {100 * findings.with_all_labels:.1f}.",
        "",
        f"{'labels':<17}" + "".join(f"{budgets[place]:>10,}  " for place in shown) + " overall",
    ]
    for name in findings.accuracy:
        line = f"{name:<17}" + "".join(_cell(findings, name, place) for place in shown)
        if against := findings.against_random.get(name):
            line += f" {against.outcome} ({100 * against.gain:+.1f}, p = {against.p_value:.1g})"
        lines.append(line.rstrip())
    lines += ["", f"+ and -: above and below random (paired Wilcoxon test, p < {ALPHA}).", "", findings.verdict]
    return "\n".join(lines)


def _cell(findings: Findings, name: str, place: int) -> str:
    """Write a strategy's accuracy at one of the budgets, such as "81.0 ±4.8+"."""
    mean = findings.accuracy[name][place]
    low, high = findings.intervals[name][place]
    mark = ""
    if name != "random" and findings.against_random[name].p_values[place] < ALPHA:
        mark = "+" if mean > findings.accuracy["random"][place] else "-"
    figure = f"{100 * mean:.1f} ±{50 * (high - low):.1f}"
    return f"{figure:>10}{mark:<2}"


def _compare(curves: Curves, name: str, seconds_per_label: float) -> AgainstRandom:
    ours = curves.accuracy[name]
    random = curves.accuracy["random"]
    gains = (ours - random).mean(0)
    p_values = [wilcoxon(*pair) for pair in zip(ours.T, random.T, strict=True)]
    behind = (np.array(p_values) < ALPHA) & (gains < 0)
    gain = float(gains[1:].mean())
    comparisons = len(curves.accuracy) - 1
    p_value = min(1.0, wilcoxon(ours.mean(1), random.mean(1)) * comparisons)

    def labels_to_match(runs: Floats) -> int | None:
        reached = np.flatnonzero(runs.mean(0) >= random.mean(0)[-1])
        return curves.budgets[reached[0]] if len(reached) else None

    needed = labels_to_match(ours)
    needed_at_random = labels_to_match(random)
    saved = needed_at_random - needed if needed and needed_at_random else None
    return AgainstRandom(
        outcome=_standing(gain, p_value),
        gain=gain,
        p_value=p_value,
        p_values=p_values,
        below_random_at=np.array(curves.budgets)[behind].tolist(),
        labels_to_match=needed,
        labels_saved=saved,
        hours_saved=None if saved is None else saved * seconds_per_label / 3600,
    )


def _standing(gain: float, p_value: float) -> Standing:
    if p_value >= ALPHA or abs(gain) < WORTHWHILE:
        return "level"
    return "better" if gain > 0 else "worse"


def _verdict(compared: dict[str, AgainstRandom], seeds: int, goal: float) -> str:
    """Say whether choosing the texts pays. `goal` is the accuracy at which random ends."""
    # When every seed agrees, the two-sided p-value is 2 / 2**seeds.
    seeds_needed = math.floor(math.log2(2 * len(compared) / ALPHA)) + 1
    if seeds < seeds_needed:
        return f"No verdict: {plural(seeds, 'seed')} cannot show a difference. Run at least {seeds_needed}."
    winners = [name for name, each in compared.items() if each.outcome == "better"]
    losers = [name for name, each in compared.items() if each.outcome == "worse"]
    if winners:
        name = max(winners, key=lambda name: compared[name].gain)
        best = compared[name]
        verdict = f"Choosing the texts pays here: {name} is {100 * best.gain:.1f} points above random on average."
        if best.labels_to_match and best.labels_saved and best.labels_saved > 0:
            verdict += (
                f" It reaches {100 * goal:.1f} % with {plural(best.labels_to_match, 'label')}, where random needs "
                f"{best.labels_to_match + best.labels_saved:,}: {plural(best.labels_saved, 'label')} and "
                f"{best.hours_saved:.1f} hours saved."
            )
        if QUEUE in compared and QUEUE not in winners:
            verdict += " The queue's own strategy does not beat random."
    else:
        verdict = "Random does as well here: no strategy is reliably a point above it on average."
    if losers:
        verdict += f" Worse than random: {', '.join(losers)}."
    return verdict
