"""Every relative link in the Markdown files leads to a file, and to a heading if it names one."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests import support

PAGES = sorted([*support.ROOT.glob("*.md"), *support.ROOT.glob("docs/**/*.md")])


@cache
def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The targets of a page's links and images. Code blocks have none."""
    spans = [span for block in blocks(page) for span in block.children or []]
    return [span.attrs.get("href") or span.attrs["src"] for span in spans if span.type in ("link_open", "image")]


def anchors(page):
    """The anchors that GitHub gives to a page's headings. A repeated one is numbered."""
    tokens = blocks(page)
    counts = Counter()
    for number, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(span.content for span in tokens[number + 1].children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{counts[anchor]}" if counts[anchor] else anchor
            counts[anchor] += 1


def resolves(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = page.parent / unquote(parts.path) if parts.path else page
    if not target.exists():
        return False
    return not parts.fragment or unquote(parts.fragment) in anchors(target)


def test_every_relative_link_resolves():
    broken = [f"{page.name}: {link}" for page in PAGES for link in links(page) if not resolves(page, link)]
    assert not broken, "\n".join(broken)


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `POST /v1/a_b`\n\n| a |\n| - |\n| [1](#post-v1a_b) [2](page.md#other) ![3](gone.png) |\n")
    assert [resolves(page, link) for link in links(page)] == [True, False, False]


def test_the_readme_lists_every_page():
    listed = {urlsplit(link).path for link in links(support.ROOT / "README.md")}
    pages = {page.relative_to(support.ROOT).as_posix() for page in PAGES} - {"README.md"}
    assert pages - listed == set()
