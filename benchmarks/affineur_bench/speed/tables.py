"""Results as tables of text, for the terminal and for the report."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from affineur_bench.speed.plan import Section
from affineur_bench.speed.results import Results, Row

SECTIONS: dict[Section, tuple[str, str]] = {
    "throughput": ("Throughput", "The file's texts in one call. Peers get length-sorted batches and their best setup."),
    "single": ("One text at a time", "Each call waits for the one before."),
    "grid": ("By batch size and length", "One call on a batch of texts of the same length, or of the file's own mix."),
    "http": ("HTTP saturation", "One text a request, on every connection at once; and our engine with no HTTP."),
    "arrivals": ("HTTP at fixed arrival rates", "Poisson arrivals. Latency counts from the time that was scheduled."),
    "ranking": ("Ranking", "One request for the 100 texts most worth labelling, against one that classifies them all."),
}
KEY = (
    "Agreement is the share of texts with PyTorch fp32's label, near-ties left out (raw: counting them). "
    "Memory is the process's peak while it was timed. affineur has its exits open; affineur-full does not."
)
STAGES = ("queueing", "tokenising", "inference", "other")


@dataclass(frozen=True)
class Table:
    header: list[str]
    lines: list[list[str]]

    def numeric(self, column: int) -> bool:
        return all(re.fullmatch(r"[\d,.]*[%x]?", line[column]) for line in self.lines)


def number(value: float | None) -> str:
    """Write a figure with about three significant digits."""
    return "" if value is None else f"{value:,.{(abs(value) < 100) + (abs(value) < 10)}f}"


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2%}"


def _percentile(name: str) -> Callable[[Row], str]:
    return lambda row: number(getattr(row.latency, name, None))


def _stage(name: str) -> Callable[[Row], str]:
    return lambda row: number(row.stages[name]) if row.offered and row.stages else ""


COLUMNS: dict[str, Callable[[Row], str]] = {
    "Tokens": lambda row: str(row.length or "mix") if row.batch else "",
    "Batch": lambda row: str(row.batch or ""),
    "Engine": lambda row: row.engine,
    "Route": lambda row: (row.route or "in process") if row.section in ("http", "ranking") else "",
    "Offered/s": lambda row: f"{row.offered:,g}" if row.offered else "",
    "Texts/s": lambda row: number(row.rate.median) if row.rate else "",
    "Range": lambda row: f"{number(row.rate.low)} to {number(row.rate.high)}" if row.rate and not row.batch else "",
    **{f"{name} ms": _percentile(name) for name in ("p50", "p95", "p99")},
    **{f"{name.capitalize()} ms": _stage(name) for name in STAGES},
    "Calls": lambda row: f"{row.latency.calls:,}" if row.latency else "",
    "Failed": lambda row: f"{row.failures:,}" if row.failures else "",
    "Agreement": lambda row: _share(row.fidelity.agreement),
    "Raw": lambda row: _share(row.fidelity.raw_agreement),
    "Accuracy": lambda row: _share(row.fidelity.accuracy),
    "Of texts": lambda row: f"{row.fidelity.texts:,}",
    "Memory MB": lambda row: f"{row.peak_megabytes:,.0f}",
    "Settings": lambda row: row.settings,
    "Provider": lambda row: row.provider,
    "Device": lambda row: row.device,
}


def rows_table(rows: Sequence[Row]) -> Table:
    """Tabulate rows, without the columns that none of them fills."""
    ordered = sorted(rows, key=lambda row: (row.length or 0, row.batch or 0))
    columns = {name: cells for name, read in COLUMNS.items() if any(cells := [read(row) for row in ordered])}
    return Table(list(columns), [list(line) for line in zip(*columns.values(), strict=True)])


def ratios_table(results: Results) -> Table:
    lines = [
        [each.model, SECTIONS[each.section][0], each.engine, each.figure, f"{each.value:.2f}x", each.against]
        for each in results.ratios
    ]
    return Table(["Model", "Measure", "Engine", "Figure", "Ratio", "Against"], lines)


def models_table(results: Results) -> Table:
    lines = []
    for model in results.models:
        exits = ", ".join(map(str, model.exits)) or "none"
        sizes = [f"{model.texts:,}", number(model.mean_tokens)]
        lines.append([model.name, model.version, str(model.layers), model.precision, exits, *sizes])
    return Table(["Model", "Version", "Layers", "Precision", "Exits after layers", "Texts", "Mean tokens"], lines)


def by_model(results: Results, section: Section) -> Iterator[tuple[str, list[Row]]]:
    for model in results.models:
        if rows := [row for row in results.rows if (row.section, row.model) == (section, model.name)]:
            yield model.name, rows


def print_results(results: Results) -> None:
    # A wrapped table is unreadable, so lines keep their length whatever the terminal's width.
    console = Console(width=400, markup=False, emoji=False, highlight=False)

    def show(title: str, table: Table) -> None:
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for column, name in enumerate(table.header):
            drawn.add_column(name, justify="right" if table.numeric(column) else "left")
        for line in table.lines:
            drawn.add_row(*line)
        console.print(f"\n{title}", style="bold")
        console.print(drawn)

    console.print("\n".join(f"{name:<14}{value}" for name, value in results.machine.items()))
    show("Models", models_table(results))
    for section, (title, _) in SECTIONS.items():
        for model, rows in by_model(results, section):
            show(f"{title}: {model}", rows_table(rows))
    if results.ratios:
        show("Ratios", ratios_table(results))
    console.print("\n".join(["", results.method, KEY, *results.notes]))
    if results.advice:
        console.print(f"\n{results.advice.reason}", style="bold")
