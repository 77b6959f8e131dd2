"""Which format a file is in: from its first bytes where they say so, else from its extension, else from its look."""

import re
from collections.abc import Collection

from affineur.console import note
from affineur.errors import InputError
from affineur.files.encoding import REMEDY
from affineur.files.formats import json_lines
from affineur.files.formats.delimited import CsvSyntax, read_delimited, sniff_syntax
from affineur.files.formats.fasttext import is_fasttext, read_fasttext
from affineur.files.formats.json_document import read_json
from affineur.files.formats.mail import read_mail_file
from affineur.files.formats.mail.recognition import HEAD_BYTES, MBOX_SUFFIXES, mail_kind
from affineur.files.formats.parquet import read_parquet
from affineur.files.formats.plain_text import read_plain_text
from affineur.files.formats.workbook import read_workbook
from affineur.files.input_file import InputFile
from affineur.files.table import Table, empty_table

_FORMATS = "Save it as CSV, TSV, JSON, JSON Lines, xlsx, Parquet, .eml, mbox or plain text, with text in UTF-8."
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected workbook, or an Outlook .msg",
    b"\x1f\x8b": "compressed",
    b"%PDF-": "a PDF",
}
_JSON_START = re.compile(r'\{\s*["}]|\[\s*["{\]]|\[\s*\[\s*(?:"|\d+\s*,)')  # not a ticket that starts with [URGENT]


def read_table(file: InputFile, known: Collection[str]) -> Table:
    """Read a file of any format. `known` holds the folded column names by which a header is recognised."""
    if kind := mail_kind(file.name, file.suffix, file.peek(HEAD_BYTES)):
        return read_mail_file(file, kind)
    if file.suffix in MBOX_SUFFIXES:
        raise InputError(f'{file.name} is not an mbox: its first line is not "From", a sender and a date.')
    magic = file.peek(8)
    if magic.startswith(b"PAR1\x15") or file.suffix == ".parquet":
        return read_parquet(file)
    if magic.startswith(b"PK\x03\x04") or file.suffix == ".xlsx":
        return read_workbook(file, known)
    for prefix, what in _UNSUPPORTED.items():
        if magic.startswith(prefix):
            raise InputError(f"{file.name} is {what}. {_FORMATS}")
    return _read_text_file(file, known)


def _read_text_file(file: InputFile, known: Collection[str]) -> Table:
    with file.text() as stream:
        start = stream.read(4096).lstrip()
    if "\0" in start[:8]:
        raise InputError(f"{file.name} is binary, or UTF-16 without a byte-order mark. {REMEDY}")

    if file.suffix in (".json", *json_lines.SUFFIXES) or (file.suffix != ".csv" and _JSON_START.match(start)):
        if not start:
            return empty_table()
        return json_lines.read_json_lines(file, known) if json_lines.is_json_lines(file) else read_json(file, known)

    syntax = sniff_syntax(file, known)
    is_table = file.suffix in (".csv", ".tsv") or _looks_like_a_table(syntax, file.suffix)
    if is_fasttext(start) and not (is_table and syntax.header.known):
        return read_fasttext(file)
    if is_table:
        return read_delimited(file, syntax)

    if file.suffix not in ("", ".txt"):
        raise InputError(f"{file.name} is in no known format. {_FORMATS} Plain text needs the extension .txt.")
    if not file.suffix and start:
        note(f"{file.name} has no known header, and is read as one text a line. For a table, give --text-column.")
    if file.suffix and mail_kind(file.name, "", file.peek(HEAD_BYTES)):
        note(f"{file.name} is read as one text a line. If it is mail, end its name with .eml or .mbox.")
    return read_plain_text(file)


def _looks_like_a_table(syntax: CsvSyntax, suffix: str) -> bool:
    """Excel saves tab-separated tables as .txt, and standard input has no extension at all."""
    header = syntax.header
    if len(header.headings) == 1:
        return suffix != ".txt" and header.known == 1 and header.position == 0
    has_no_title = header.position <= 0
    is_regular = header.regularity > 0.9
    if header.known > 1:
        return has_no_title or is_regular
    is_plausible = header.known == 1 or suffix != ".txt" or syntax.delimiter == "\t"
    return has_no_title and is_regular and is_plausible and not syntax.spaced  # prose has a space after each comma
