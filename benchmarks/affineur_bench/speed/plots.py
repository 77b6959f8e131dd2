"""One figure for each section, with a panel for each model."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from affineur.evaluation.report import BLUE, GREY, ORANGE
from affineur_bench.speed.plan import Section
from affineur_bench.speed.results import OURS, BenchmarkResults, Measurement
from affineur_bench.speed.tables import format_figure

STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "affineur",
    "text.parse_math": False,  # a model's name is not a formula
}
OUR_COLOURS = {OURS["adaptive"]: BLUE, OURS["full"]: "#7fb0e8"}
PEER_COLOURS = (ORANGE, "#52606d", "#3f9142", "#a23b9c", "#c0392b", "#b8a000", GREY)
WIDTH = 9.5  # inches


def draw(results: BenchmarkResults, section: Section, file_format: str) -> bytes | None:
    """Return a section's figure as "svg" or "png", if it has one."""
    models = list(results.by_model(section))
    if not models or section not in PANELS:
        return None
    heights = [3.0 if section in ("grid", "arrivals") else 0.9 + 0.27 * len(rows) for _, rows in models]
    with matplotlib.rc_context(STYLE):
        figure = Figure((WIDTH, sum(heights)), layout="constrained")
        panels = figure.subfigures(len(models), 1, squeeze=False, height_ratios=heights)
        for (panel,), (model, rows) in zip(panels, models, strict=True):
            PANELS[section](panel, model, rows)
        stream = io.BytesIO()
        metadata = {"Date": None} if file_format == "svg" else None  # so that the same results give the same file
        figure.savefig(stream, format=file_format, dpi=150, metadata=metadata)
    return stream.getvalue()


def save_plot(results: BenchmarkResults, path: Path) -> None:
    """Save the figure of the first section that has one, in the format of the path's suffix."""
    for section in PANELS:
        if figure := draw(results, section, path.suffix[1:].lower()):
            path.write_bytes(figure)
            return


def _draw_rates(panel: Any, model: str, rows: Sequence[Measurement]) -> None:
    bars = sorted(((row, row.rate) for row in rows if row.rate), key=lambda bar: bar[1].median)
    axes = panel.subplots()
    names = []
    for place, (row, rate) in enumerate(bars):
        in_process = row.section == "http" and not row.route  # among servers
        names.append(f"{row.title}, in process" if in_process else row.title)
        axes.barh(place, rate.median, 0.7, color=OUR_COLOURS.get(row.engine, GREY), alpha=0.35 if in_process else 1)
        axes.plot([rate.low, rate.high], [place, place], color="#1f2933", linewidth=1)
        agreement = "" if row.fidelity.agreement is None else f"  ({row.fidelity.agreement:.1%} agree)"
        _label(axes, f"{format_figure(rate.median)}{agreement}", rate.high, place)
    axes.set_yticks(range(len(bars)), names)
    axes.set(title=model, xlabel="Texts a second (line: slowest to fastest turn)")
    axes.set_xlim(0, 1.25 * max(rate.high for _, rate in bars))


def _draw_latencies(panel: Any, model: str, rows: Sequence[Measurement]) -> None:
    bars = sorted(((row, row.latency) for row in rows if row.latency), key=lambda bar: -bar[1].p50)
    axes = panel.subplots()
    for place, (row, latency) in enumerate(bars):
        colour = OUR_COLOURS.get(row.engine, GREY)
        end = latency.p99 or latency.p50
        axes.barh(place, end, 0.7, color=colour, alpha=0.3)
        axes.barh(place, latency.p50, 0.7, color=colour)
        figures = [format_figure(milliseconds) for milliseconds in (latency.p50, latency.p99) if milliseconds]
        _label(axes, " / ".join(figures), end, place)
    axes.set_yticks(range(len(bars)), [row.title for row, _ in bars])
    axes.set(title=model, xlabel="Milliseconds: p50 (dark) and p99 (pale)")
    axes.set_xlim(0, 1.2 * max(latency.p99 or latency.p50 for _, latency in bars))


def _draw_grid(panel: Any, model: str, rows: Sequence[Measurement]) -> None:
    lengths = sorted({row.length or 0 for row in rows})
    batches = sorted({row.batch or 1 for row in rows})
    colours = _colours(rows)
    lines = {}
    for axes, length in zip(panel.subplots(1, len(lengths), squeeze=False)[0], lengths, strict=True):
        for title, own in _by_engine([row for row in rows if (row.length or 0) == length]).items():
            points = sorted((row.batch, row.rate.median) for row in own if row.rate)
            style = {"color": colours[own[0].engine], "linewidth": 2.4 if own[0].ours else 1.2, "markersize": 4}
            (lines[title],) = axes.plot(*zip(*points, strict=True), "o-", **style)
        axes.set_xscale("log")
        axes.set_xticks(batches, map(str, batches))
        axes.minorticks_off()
        axes.set(title=f"{length} tokens" if length else "The file's mix", xlabel="Batch size", ylim=(0, None))
    panel.axes[0].set_ylabel(f"{model}: texts a second")
    panel.legend(lines.values(), lines, loc="outside right center")


def _draw_arrivals(panel: Any, model: str, rows: Sequence[Measurement]) -> None:
    axes = panel.subplots()
    colours = _colours(rows)
    for title, own in _by_engine(rows).items():
        for name, line in (("p50", "o-"), ("p99", "o:")):
            latencies = [(row.offered, getattr(row.latency, name)) for row in own]
            points = sorted((offered, milliseconds) for offered, milliseconds in latencies if milliseconds)
            if points:
                axes.plot(*zip(*points, strict=True), line, color=colours[own[0].engine], label=f"{title}, {name}")
    axes.set(title=model, xlabel="Requests a second", ylabel="Milliseconds", xscale="log", yscale="log")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(color="#eef1f4")
    panel.legend(loc="outside right center")


def _label(axes: Any, text: str, x: float, y: float) -> None:
    axes.annotate(text, (x, y), (5, 0), textcoords="offset points", va="center")


def _by_engine(rows: Sequence[Measurement]) -> dict[str, list[Measurement]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.title].append(row)
    return groups


def _colours(rows: Sequence[Measurement]) -> dict[str, str]:
    peers = dict.fromkeys(row.engine for row in rows if not row.ours)
    return OUR_COLOURS | {engine: PEER_COLOURS[place % len(PEER_COLOURS)] for place, engine in enumerate(peers)}


PANELS: dict[Section, Callable[[Any, str, Sequence[Measurement]], None]] = {
    "throughput": _draw_rates,
    "single": _draw_latencies,
    "grid": _draw_grid,
    "http": _draw_rates,
    "arrivals": _draw_arrivals,
}
