"""The results as one self-contained page."""

from base64 import b64encode
from html import escape

from affineur.console import plural
from affineur.evaluation.html import page, section, table
from affineur_bench.speed.plots import draw
from affineur_bench.speed.results import BenchmarkResults
from affineur_bench.speed.tables import (
    COLUMNS,
    HEADINGS,
    LEGEND,
    TextTable,
    measurements_table,
    models_table,
    ratios_table,
)

STYLE = """
body { max-width: 88rem } p { max-width: 62rem } img { width: 100%; max-width: 62rem }
h3, summary { font-size: 1rem; font-weight: 600; margin: 1rem 0 .3rem }
.wide { overflow-x: auto; font-size: 13px } .wide td { white-space: nowrap } .wide th { vertical-align: bottom }
.wide th, .wide td { padding-right: .8rem } .wide tr:hover td { background: #f5f7fa }
"""
# A table with the class r3 has figures in its third column.
ALIGNMENT = "".join(f".r{n} tr > :nth-child({n}) {{ text-align: right }}" for n in range(1, len(COLUMNS) + 1))


def render(results: BenchmarkResults) -> str:
    """Return an HTML page with the ratios, each section's plot and tables, and the hardware. It loads nothing."""
    machine = results.machine
    where = f"{machine.get('GPU', machine['CPU'])}, {machine['Threads']} threads. {results.method}"
    parts = [f"<style>{STYLE}{ALIGNMENT}</style><p>{escape(where)}</p>"]
    if advice := results.advice:
        parts.append(section(f"For {advice.budget_ms:g} ms: {advice.model or 'no answer'}", advice.reason))
    if results.ratios:
        meaning = (
            "Our figure divided by the other's, from the same turns. Higher is better for a rate, lower for a time."
        )
        parts.append(section("Ratios", meaning, _wide(ratios_table(results))))
    for name, (title, explanation) in HEADINGS.items():
        content = []
        if figure := draw(results, name, "svg"):
            content.append(f'<img alt="Plot: {title}" src="data:image/svg+xml;base64,{b64encode(figure).decode()}">')
        for model, rows in results.by_model(name):
            figures = _wide(measurements_table(rows))
            if name == "grid":
                summary = f"{escape(model)}: {plural(len(rows), 'row')}"
                content.append(f"<details><summary>{summary}</summary>{figures}</details>")
            elif len(results.models) > 1:
                content.append(f"<h3>{escape(model)}</h3>{figures}")
            else:
                content.append(figures)
        if content:
            parts.append(section(title, explanation, *content))
    remarks = "".join(f"<p>{escape(remark)}</p>" for remark in results.notes)
    parts.append(section("Reading the tables", LEGEND, remarks, _wide(models_table(results))))
    parts.append(section("Hardware", "The figures hold for this machine only.", table([], results.machine.items())))
    return page(f"Benchmark of {' and '.join(model.name for model in results.models)}", parts)


def _wide(content: TextTable) -> str:
    """Return a table that scrolls sideways, with its figures aligned on the right."""
    right = " ".join(f"r{column + 1}" for column in range(len(content.header)) if content.numeric(column))
    return f'<div class="wide {right}">{table(content.header, content.lines)}</div>'
