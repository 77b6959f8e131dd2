"""Turning HTML into the text that a mail client would have sent in its place, with `>` before quoted lines."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lxml import etree

from affineur.text.cleaning.folding import vocabulary

MAX_DEPTH = 400  # open elements
_MAX_QUOTE_DEPTH = 8

_BLOCKS = vocabulary(
    "address article blockquote body center dd div dl dt fieldset footer form h1 h2 h3 h4 h5 h6 header hr li main nav "
    "ol p pre section table tr ul"
)
_UNSEEN = vocabulary("script style template title xml")
_CHANGING = _UNSEEN | {"blockquote", "pre"}
_TAGS = "|".join(_BLOCKS | _UNSEEN | vocabulary("a b br em font head html i img link meta o:p span strong tbody td u"))
_OPENING = rf"\s*+<(?:!doctype|!--|\?xml|(?:{_TAGS})(?=[\s/>]))"
_DOCUMENT = re.compile(rf"(?P<subject>[^\n]*+\n)??(?={_OPENING})", re.IGNORECASE)
_EVIDENCE = re.compile(rf"</(?:{_TAGS})>|<(?:br|html|body|p)\b[^<>]*+>", re.IGNORECASE)
# With a space on each side, a lone tag is more likely spoken of than used.
_FRAGMENT = re.compile(r"</(?:div|p|table|blockquote|li|html)>|<br ?/?>(?:(?! )|(?<! <br>))", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\n](?:[ \t\n]+|(?<! ))")  # a browser leaves no-break spaces alone
_PIECE = re.compile(r".{1,4000}[^<]*", re.DOTALL)

_HIDDEN = re.compile(r"display: ?none|visibility: ?hidden|mso-hide: ?all|(?<![\w-])(?:max-height|opacity): ?0(?![.\d])")
_ROLES = {  # by a part of the class or id
    "preheader": "hidden",
    "signature": "signature",
    "yahoo_quoted": "quote",
    "protonmail_quote": "history",
    "gmail_quote": "history",
    "divrplyfwdmsg": "history",
    "olk_src_body_section": "history",
    "zmail_extra": "history",
}
_ROLE = re.compile("|".join(_ROLES))
_INDENTED = re.compile(r"border: ?none")


class _Element(NamedTuple):
    """What an open element does to the text inside it."""

    hidden: bool
    quotes: int
    keeps_breaks: bool


def as_text(text: str) -> str:
    """Return the text of an HTML document or fragment, under its subject if it has one. Other texts are unchanged."""
    if "<" not in text or not _EVIDENCE.search(text):
        return text
    document = _DOCUMENT.match(text)
    if document and not _EVIDENCE.search(document["subject"] or ""):
        return text[: document.end()] + _render(text[document.end() :], keeps_breaks=False)
    if _FRAGMENT.search(text):
        return _render(text, keeps_breaks=True)
    return text


def _render(html: str, *, keeps_breaks: bool) -> str:
    writer = _Writer(keeps_breaks=keeps_breaks)
    parser = etree.HTMLParser(target=writer, encoding="utf-8", huge_tree=True)
    for piece in _PIECE.findall(html):
        # The parser looks for each end tag among all open elements. Starting afresh keeps its time linear.
        if writer.depth > MAX_DEPTH:
            parser.close()
        parser.feed(piece.encode(errors="replace"))
    parser.close()
    return "\n".join(writer.lines)


class _Writer:
    """Writes lines as lxml's parser reports tags and text. No tree is built."""

    def __init__(self, *, keeps_breaks: bool) -> None:
        self.lines: list[str] = []
        self._line: list[str] = []
        self._open = [_Element(hidden=False, quotes=0, keeps_breaks=keeps_breaks)]

    @property
    def depth(self) -> int:
        return len(self._open)

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        element = self._open[-1]
        role = _role(attributes) if attributes else ""
        if role or tag in _CHANGING or "style" in attributes or "hidden" in attributes:
            element = _inside(element, tag, role, attributes)
        if not element.hidden:
            self._write_start(tag, role)
        self._open.append(element)

    def end(self, tag: str) -> None:
        if tag in _BLOCKS and not self._open[-1].hidden:
            self._end_line()
        self._open.pop()

    def data(self, text: str) -> None:
        element = self._open[-1]
        if element.hidden:
            return
        first, *others = text.split("\n") if element.keeps_breaks else [text]
        self._line.append(first)
        for line in others:
            self._end_line()
            self._line.append(line or "\xa0")

    def close(self) -> None:
        self._end_line()
        del self._open[1:]

    def _write_start(self, tag: str, role: str) -> None:
        if tag in ("br", "hr"):
            self._end_line(even_if_empty=True)
        elif tag in ("td", "th"):
            self._line.append(" ")
        elif "@" in tag:  # an address in angle brackets that nobody escaped
            self._line.append(f"<{tag}>")
        elif tag in _BLOCKS:
            self._end_line()
            if role == "signature":
                self._write("--")
            elif role == "history" and tag != "blockquote":
                self._write("-----Original Message-----")

    def _end_line(self, *, even_if_empty: bool = False) -> None:
        if not (self._line or even_if_empty):
            return
        line = "".join(self._line)
        self._line.clear()
        if even_if_empty or line.strip(" \t\n"):  # Outlook's blank line is a paragraph with a no-break space
            self._write(_SPACES.sub(" ", line).strip())

    def _write(self, line: str) -> None:
        self.lines.append("> " * self._open[-1].quotes + line)


def _role(attributes: Mapping[str, str]) -> str:
    """Say which of the clients' containers an element is, if any."""
    found = _ROLE.search(f"{attributes.get('class', '')} {attributes.get('id', '')}".lower())
    return _ROLES[found[0]] if found else ""


def _inside(parent: _Element, tag: str, role: str, attributes: Mapping[str, str]) -> _Element:
    style = attributes.get("style", "").lower()
    hidden = tag in _UNSEEN or "hidden" in attributes or role == "hidden" or bool(_HIDDEN.search(style))
    only_indents = _INDENTED.search(style) and "border-left" not in style and attributes.get("type") != "cite"
    quotes = not only_indents if tag == "blockquote" else role == "quote"
    return _Element(
        hidden=parent.hidden or hidden,
        quotes=min(parent.quotes + quotes, _MAX_QUOTE_DEPTH),
        keeps_breaks=parent.keeps_breaks or tag == "pre" or "white-space:pre" in style.replace(" ", ""),
    )
