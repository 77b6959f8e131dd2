"""Data frames that were saved as one JSON object, in the layouts that pandas calls `orient`."""

from collections.abc import Collection
from typing import Any

from affineur.files.header import unique_names
from affineur.files.names import fold
from affineur.files.table import as_text

INDEX = "index"


def frame_records(document: Any, known: Collection[str]) -> list[Any]:
    """Return the rows of a frame, with `known` column names as a hint. A document that is no frame is one record."""
    if not isinstance(document, dict) or not document:
        return [document]
    members = list(document.values())
    if _is_split(document):
        return _split_records(document)
    if all(isinstance(member, list) for member in members) and len(set(map(len, members))) == 1:  # {"text": ["…"]}
        return [dict(zip(document, row, strict=True)) for row in zip(*members, strict=True)]
    if all(isinstance(member, dict) for member in members):
        if _is_by_row(document, known):
            return [{INDEX: index, **row} for index, row in document.items()]
        if _is_by_column(document, known):
            return _transposed(document)
    if _are_numbers(document) and all(isinstance(member, str | None) for member in members):  # a Series
        return [{INDEX: index, "text": text} for index, text in document.items()]
    return [document]


def _is_split(document: dict[str, Any]) -> bool:
    """{"columns": ["text"], "data": [["…"]]}"""
    columns = document.get("columns")
    rows = document.get("data")
    if not (isinstance(columns, list) and isinstance(rows, list)):
        return False
    return all(isinstance(row, list) and len(row) == len(columns) for row in rows)


def _split_records(document: dict[str, Any]) -> list[dict[str, Any]]:
    names, _ = unique_names([as_text(name) for name in document["columns"]])
    records = [dict(zip(names, row, strict=True)) for row in document["data"]]
    indices = document.get("index")
    if not isinstance(indices, list) or len(indices) != len(records):
        return records
    return [{INDEX: index, **record} for index, record in zip(indices, records, strict=True)]


def _is_by_row(document: dict[str, dict[str, Any]], known: Collection[str]) -> bool:
    """{"0": {"text": "…"}, "T-1": {"text": "…"}}. Where both levels are numbers, pandas' default applies."""
    shared = set.intersection(*map(set, document.values()))
    if shared and _are_numbers(shared):
        return False
    return _are_numbers(document) or (len(document) > 1 and any(fold(name) in known for name in shared))


def _is_by_column(document: dict[str, dict[str, Any]], known: Collection[str]) -> bool:
    """{"text": {"0": "…"}, "label": {"0": "…"}}"""
    first, *others = document.values()
    if first and _are_numbers(first):
        return True
    if others:
        return all(other.keys() == first.keys() for other in others)
    # One column, by id, as in {"text": {"T-1": "…", "T-2": "…"}}. A nested record has known inner keys.
    [name] = document
    return len(first) > 1 and fold(name) in known and not any(fold(key) in known for key in first)


def _transposed(columns: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        for index, cell in column.items():
            rows.setdefault(index, {INDEX: index})[name] = cell
    return list(rows.values())


def _are_numbers(keys: Collection[str]) -> bool:
    return all(key.isdecimal() for key in keys)
