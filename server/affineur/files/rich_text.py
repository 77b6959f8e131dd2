"""The Atlassian Document Format, in which version 3 of Jira's API gives descriptions and comments."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

_INLINE = ("text", "mention", "emoji", "date", "status", "inlineCard", "mediaInline", "inlineExtension", "placeholder")


def is_document(value: Any) -> bool:
    """Tell whether a cell holds a document of this format."""
    return isinstance(value, dict) and value.get("type") == "doc" and isinstance(value.get("content"), list)


def plain_text(document: Any) -> str:
    """Return what a reader sees, with a line for each paragraph, list item or table cell."""
    return _node_text(document).rstrip("\n")


def _node_text(node: Any) -> str:
    if not isinstance(node, dict):
        return ""
    if node.get("type") == "hardBreak":
        return "\n"
    if node.get("type") in _INLINE:
        return _own_text(node)
    text = _own_text(node)
    children = node["content"] if isinstance(node.get("content"), list) else []
    for child in children:
        is_block = isinstance(child, dict) and child.get("type") not in (*_INLINE, "hardBreak")
        if is_block:
            text = _with_line_end(text)
        text += _node_text(child)
    return _with_line_end(text)


def _own_text(node: dict[str, Any]) -> str:
    attributes = node["attrs"] if isinstance(node.get("attrs"), dict) else {}
    if node.get("type") in ("placeholder", "media"):  # a hint to the writer, and an attachment
        return ""
    if node.get("type") == "date":
        with suppress(KeyError, TypeError, ValueError, OverflowError, OSError):
            return datetime.fromtimestamp(int(attributes["timestamp"]) / 1000, UTC).date().isoformat()
    shown = (node.get("text"), *map(attributes.get, ("text", "shortName", "title", "url")))
    return next((text for text in shown if text and isinstance(text, str)), "")


def _with_line_end(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"
