"""Telling mail from other files: by the extension where there is a known one, and else by the headers."""

import codecs
import re
from typing import Literal

from affineur.errors import InputError
from affineur.files.formats.mail.mbox import SEPARATOR

Kind = Literal["message", "mbox"]

HEAD_BYTES = 1 << 16  # a large provider's headers take a third of this
MBOX_SUFFIXES = (".mbox", ".mbx")
NEVER_MAIL = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet")
OUTLOOK_REMEDY = (
    "Convert it to .eml or mbox first: `msgconvert` does so for .msg files, and `readpst -r` for a .pst or an .ost."
)

_HEADER = re.compile(rb"([!-9;-~]+):")
_USUAL_HEADERS = {b"from", b"to", b"date", b"subject", b"message-id", b"received", b"return-path", b"mime-version"}
_ENOUGH_HEADERS = 3  # a ticket may well start with "Subject:"
_OLE = b"\xd0\xcf\x11\xe0"  # the container of .msg files, and of old workbooks


def mail_kind(name: str, suffix: str, head: bytes) -> Kind | None:
    """Say what kind of mail a file that starts with `head` is, if any. Outlook's own formats are an `InputError`."""
    if head.startswith(b"!BDN") or (suffix == ".msg" and head.startswith(_OLE)):
        raise InputError(f"{name} is in Outlook's own format, which Affineur does not read. {OUTLOOK_REMEDY}")
    if suffix in NEVER_MAIL:
        return None
    lines = without_padding(head).splitlines()
    has_separator = bool(lines and SEPARATOR.match(lines[0]))
    if has_separator and len(lines) > 1 and b"\n" not in head:
        raise InputError(f"{name} ends its lines with a carriage return alone. Convert them with `mac2unix`.")
    if suffix in MBOX_SUFFIXES and (has_separator or not lines):
        return "mbox"
    if suffix == ".eml":
        return "message"
    if has_separator:
        return "mbox" if _usual_headers(lines[1:]) else None
    return "message" if _usual_headers(lines) >= _ENOUGH_HEADERS else None


def without_padding(raw: bytes) -> bytes:
    """Drop what an editor may have put before the first header: a byte-order mark, and blank lines."""
    return raw.removeprefix(codecs.BOM_UTF8).lstrip()


def _usual_headers(lines: list[bytes]) -> int:
    """Count the different usual headers that come before any line that is not a header."""
    found = set()
    for line in lines:
        if header := _HEADER.match(line):
            found.add(header[1].lower())
        elif not line.startswith((b" ", b"\t")):
            break
    return len(found & _USUAL_HEADERS)
