"""The results as tables of text, for the terminal and for the report."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from affineur_bench.speed.plan import Section
from affineur_bench.speed.results import BenchmarkResults, Measurement


class Heading(NamedTuple):
    """What a reader is told of a section."""

    title: str
    explanation: str


HEADINGS: dict[Section, Heading] = {
    "throughput": Heading(
        "Throughput", "The file's texts in one call. Peers get length-sorted batches and their best setup."
    ),
    "single": Heading("One text at a time", "Each call waits for the one before."),
    "grid": Heading(
        "By batch size and length", "One call on a batch of texts of the same length, or of the file's own mix."
    ),
    "http": Heading("HTTP saturation", "One text a request, on every connection at once; and our engine with no HTTP."),
    "arrivals": Heading(
        "HTTP at fixed arrival rates", "Poisson arrivals. Latency counts from the time that was scheduled."
    ),
    "ranking": Heading(
        "Ranking", "One request for the 100 texts most worth labelling, against one that classifies them all."
    ),
}
LEGEND = (
    "Agreement is the share of texts that get PyTorch fp32's label, near-ties left out; Raw counts them too. "
    "Gap is the largest difference from its probabilities. "
    "Memory is the process's peak while it was timed. affineur has its exits open; affineur-full does not."
)
STAGES = ("queueing", "tokenising", "inference", "other")


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are already written out."""

    header: list[str]
    lines: list[list[str]]

    def numeric(self, column: int) -> bool:
        """Say whether a column holds only figures, which are aligned on the right."""
        return all(re.fullmatch(r"[\d,.]*[%x]?", line[column]) for line in self.lines)


def format_figure(value: float | None) -> str:
    """Write a figure with about three significant digits, and None as nothing."""
    if value is None:
        return ""
    if abs(value) < 10:
        return f"{value:.2f}"
    return f"{value:.1f}" if abs(value) < 100 else f"{value:,.0f}"


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2%}"


def _percentile(name: str) -> Callable[[Measurement], str]:
    return lambda row: format_figure(getattr(row.latency, name, None))


def _stage(name: str) -> Callable[[Measurement], str]:
    return lambda row: format_figure(row.stages[name]) if row.offered and row.stages else ""


COLUMNS: dict[str, Callable[[Measurement], str]] = {
    "Tokens": lambda row: str(row.length or "mix") if row.batch else "",
    "Batch": lambda row: str(row.batch or ""),
    "Engine": lambda row: row.title,
    "Route": lambda row: (row.route or "in process") if row.section in ("http", "ranking") else "",
    "Offered/s": lambda row: f"{row.offered:,g}" if row.offered else "",
    "Texts/s": lambda row: format_figure(row.rate.median) if row.rate else "",
    "Range": lambda row: (
        f"{format_figure(row.rate.low)} to {format_figure(row.rate.high)}" if row.rate and not row.batch else ""
    ),
    **{f"{name} ms": _percentile(name) for name in ("p50", "p95", "p99")},
    **{f"{name.capitalize()} ms": _stage(name) for name in STAGES},
    "Calls": lambda row: f"{row.latency.calls:,}" if row.latency else "",
    "Failed": lambda row: f"{row.failures:,}" if row.failures else "",
    "Agreement": lambda row: _share(row.fidelity.agreement),
    "Raw": lambda row: _share(row.fidelity.raw_agreement),
    "Gap": lambda row: "" if row.fidelity.largest_gap is None else f"{row.fidelity.largest_gap:.5f}",
    "Accuracy": lambda row: _share(row.fidelity.accuracy),
    "Of texts": lambda row: f"{row.fidelity.texts:,}",
    "Memory MB": lambda row: f"{row.peak_megabytes:,.0f}",
    "Settings": lambda row: row.settings,
    "Provider": lambda row: row.provider,
    "Device": lambda row: row.device,
}


def measurements_table(rows: Sequence[Measurement]) -> TextTable:
    """Tabulate measurements, without the columns that none of them fills."""
    ordered = sorted(rows, key=lambda row: (row.length or 0, row.batch or 0))
    filled = {name: cell for name, cell in COLUMNS.items() if any(cell(row) for row in ordered)}
    return TextTable(list(filled), [[cell(row) for cell in filled.values()] for row in ordered])


def ratios_table(results: BenchmarkResults) -> TextTable:
    """Tabulate our figures against the peers', for every model."""
    lines = [
        [each.model, HEADINGS[each.section].title, each.engine, each.figure, f"{each.value:.2f}x", each.against]
        for each in results.ratios
    ]
    return TextTable(["Model", "Measure", "Engine", "Figure", "Ratio", "Against"], lines)


def models_table(results: BenchmarkResults) -> TextTable:
    """Tabulate the bundles, and the texts that each was timed on."""
    lines = []
    for model in results.models:
        exits = ", ".join(f"layer-{layers}" if layers else "student" for layers in model.exits) or "none"
        sizes = [f"{model.texts:,}", format_figure(model.mean_tokens)]
        lines.append([model.name, model.version, str(model.layers), model.precision, exits, *sizes])
    return TextTable(["Model", "Version", "Layers", "Precision", "Exits", "Texts", "Mean tokens"], lines)


def print_results(results: BenchmarkResults) -> None:
    """Print the machine, every table, the notes and the advice on standard output."""
    # A wrapped table is unreadable, so lines keep their length whatever the terminal's width.
    console = Console(width=400, markup=False, emoji=False, highlight=False)

    def show(title: str, table: TextTable) -> None:
        drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for column, name in enumerate(table.header):
            drawn.add_column(name, justify="right" if table.numeric(column) else "left")
        for line in table.lines:
            drawn.add_row(*line)
        console.print(f"\n{title}", style="bold")
        console.print(drawn)

    console.print("\n".join(f"{name:<14}{value}" for name, value in results.machine.items()))
    show("Models", models_table(results))
    for section, (title, _) in HEADINGS.items():
        for model, rows in results.by_model(section):
            show(f"{title}: {model}", measurements_table(rows))
    if results.ratios:
        show("Ratios", ratios_table(results))
    console.print("\n".join(["", results.method, LEGEND, *results.notes]))
    if results.advice:
        console.print(f"\n{results.advice.reason}", style="bold")
