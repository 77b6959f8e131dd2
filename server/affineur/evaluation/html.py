"""The pieces of a self-contained HTML report: no script, no outside asset, and every value escaped."""

from collections.abc import Iterable, Sequence
from html import escape

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2.2rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.4rem .25rem 0; border-bottom: 1px solid #e4e7eb; text-align: left }
svg { max-width: 100%; height: auto }
"""


def page(title: str, sections: Iterable[str]) -> str:
    """Wrap sections, which are already HTML, into a document."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>{''.join(sections)}</html>"
    )


def section(heading: str, explanation: str, *content: str) -> str:
    """Return a heading and a paragraph, both given as plain text, followed by `content`, which is already HTML."""
    return f"<h2>{escape(heading)}</h2><p>{escape(explanation)}</p>{''.join(content)}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table whose cells are shown as plain text."""
    body = "".join(_table_row("td", row) for row in rows)
    return f"<table>{_table_row('th', header)}{body}</table>"


def _table_row(tag: str, values: Sequence[object]) -> str:
    cells = "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values)
    return f"<tr>{cells}</tr>"
