"""The ways in which mail programs lay a text out. A piece names them as filters: `{{earlier|wrap|quote}}`."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Callable

LINE_WIDTH = 72


def wrap(text: str) -> str:
    """Break long lines between words."""
    wrapper = textwrap.TextWrapper(LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(line) for line in text.split("\n"))


def quote(text: str) -> str:
    """Add one level of quotation marks to each line."""
    return "\n".join(f">{line}" if line.startswith(">") else f"> {line}" for line in text.split("\n"))


def slug(text: str) -> str:
    """Return a name as it is spelled in an address."""
    return re.sub("[^a-z]", "", unicodedata.normalize("NFKD", text.lower()))


def escape(text: str) -> str:
    """Return a text as HTML, with its line breaks left as they are."""
    return html.escape(text, quote=False).replace("\N{NO-BREAK SPACE}", "&nbsp;")


def breaks(text: str) -> str:
    """Return HTML with a `<br>` between lines."""
    return escape(text).replace("\n", "<br>")


def divs(text: str) -> str:
    """Return HTML with a `<div>` for each line, as Gmail and Apple Mail write it."""
    return "".join(f"<div>{line or '<br>'}</div>" for line in escape(text).split("\n"))


def word(text: str) -> str:
    """Return HTML with a paragraph for each line, as Outlook for Windows writes it."""
    return "\n".join(f"<p class=MsoNormal>{line or '&nbsp;'}<o:p></o:p></p>" for line in escape(text).split("\n"))


def header(text: str) -> str:
    """Return lines such as `From: Marie` as HTML, with each field's name in bold."""
    fields = (line.partition(":") for line in escape(text).split("\n"))
    return "<br>\n".join(f"<b>{name}:</b>{value}" for name, _, value in fields)


FILTERS: dict[str, Callable[[str], str]] = {
    function.__name__: function
    for function in (str.upper, str.lower, wrap, quote, slug, escape, breaks, divs, word, header)
}
