"""Which format a file is in: from its first bytes where they say so, else from its extension, else from its look."""

import re
from collections.abc import Collection

from affineur.console import note
from affineur.errors import InputError
from affineur.files.encoding import REMEDY
from affineur.files.formats.delimited import Dialect, read_delimited, sniff
from affineur.files.formats.json_records import read_json
from affineur.files.formats.lines import is_fasttext, read_fasttext, read_lines
from affineur.files.formats.parquet import read_parquet
from affineur.files.formats.workbook import read_workbook
from affineur.files.source import Source
from affineur.files.table import Table

_FORMATS = "Save it as CSV, TSV, JSON, JSON Lines, xlsx, Parquet or plain text, with text in UTF-8."
_OTHERS = {b"\xd0\xcf\x11\xe0": "an old or password-protected workbook", b"\x1f\x8b": "compressed", b"%PDF-": "a PDF"}
_JSON_START = re.compile(r'\{\s*["}]|\[\s*["{\]]|\[\s*\[\s*(?:"|\d+\s*,)')  # not a ticket that starts with [URGENT]


def read_table(source: Source, known: Collection[str]) -> Table:
    """`known` holds the folded column names by which a header is recognised."""
    magic = source.peek(8)
    if magic.startswith(b"PAR1\x15") or source.suffix == ".parquet":
        return read_parquet(source)
    if magic.startswith(b"PK\x03\x04") or source.suffix == ".xlsx":
        return read_workbook(source, known)
    for prefix, kind in _OTHERS.items():
        if magic.startswith(prefix):
            raise InputError(f"{source.name} is {kind}. {_FORMATS}")
    with source.text() as stream:
        start = stream.read(4096).lstrip()
    if "\0" in start[:8]:
        raise InputError(f"{source.name} is binary, or UTF-16 without a byte-order mark. {REMEDY}")
    if source.suffix in (".json", ".jsonl", ".ndjson") or (source.suffix != ".csv" and _JSON_START.match(start)):
        return read_json(source, known) if start else Table([], iter(()), 0, "line")
    dialect = sniff(source, known)
    is_table = source.suffix in (".csv", ".tsv") or _is_table(dialect, source.suffix)
    if is_fasttext(start) and not (is_table and dialect.header.known):
        return read_fasttext(source)
    if is_table:
        return read_delimited(source, dialect)
    if source.suffix not in ("", ".txt"):
        raise InputError(f"{source.name} is in no known format. {_FORMATS} Plain text needs the extension .txt.")
    if not source.suffix and start:
        note(f"{source.name} has no known header, and is read as one text a line. For a table, give --text-column.")
    return read_lines(source)


def _is_table(dialect: Dialect, suffix: str) -> bool:
    """Excel saves tab-separated tables as .txt, and standard input has no extension at all."""
    header = dialect.header
    if len(header.headings) == 1:
        return suffix != ".txt" and header.known == 1 and header.position == 0
    first, regular = header.position <= 0, header.regularity > 0.9
    if header.known > 1:
        return first or regular
    plausible = header.known == 1 or suffix != ".txt" or dialect.delimiter == "\t"
    return first and regular and plausible and not dialect.padded  # prose is padded
