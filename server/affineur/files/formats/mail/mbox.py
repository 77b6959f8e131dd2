"""Cutting an mbox into messages, one at a time.

The standard `mailbox` module needs a path, cuts at any line that starts with "From ", and leaves ">From " escaped.
"""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from affineur.files.formats.mail.decoding import split_headers

SEPARATOR = re.compile(rb"From (?:-?\s*$|.{0,300}\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? .{1,20} \d\d?:\d\d)")
"""The line before each message: a sender and a date. Thunderbird may leave out both."""

_LINE_BYTES = 1 << 16  # a longer line is read in pieces
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)
_THUNDERBIRD_DELETED = re.compile(rb"^X-Mozilla-Status: [0-9a-f]{3}[89a-f]", re.MULTILINE | re.IGNORECASE)


def count(binary: BinaryIO) -> int:
    """Count an mbox's messages, the deleted ones included."""
    return sum(1 for line in _lines(binary) if SEPARATOR.match(line))


def messages(binary: BinaryIO, limit: int) -> Iterator[bytes]:
    """Yield each message that is not deleted. One of over `limit` bytes is cut soon after that many."""
    for raw in _between_separators(binary, limit):
        if not _is_deleted(raw):
            yield raw if len(raw) > limit else _ESCAPED.sub(rb"\1", raw)


def _between_separators(binary: BinaryIO, limit: int) -> Iterator[bytes]:
    message = None
    for line in _lines(binary):
        if SEPARATOR.match(line):
            if message is not None:
                yield bytes(message)
            message = bytearray()
        elif message is not None and len(message) <= limit:
            message += line
    if message is not None:
        yield bytes(message)


def _lines(binary: BinaryIO) -> Iterator[bytes]:
    yield binary.readline(_LINE_BYTES).removeprefix(codecs.BOM_UTF8)
    yield from iter(partial(binary.readline, _LINE_BYTES), b"")


def _is_deleted(raw: bytes) -> bool:
    """Until it compacts a folder, Thunderbird only marks a message that was moved out. It would get two labels."""
    headers, _ = split_headers(raw)
    return bool(_THUNDERBIRD_DELETED.search(headers))
