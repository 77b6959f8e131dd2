"""Which encoding a text file is in."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from affineur.console import note
from affineur.errors import InputError

UTF8 = "utf_8_sig"  # with or without a byte-order mark
REMEDY = "Save it as UTF-8, or give --encoding, such as cp1252 (Windows), mac_roman, cp850 (MS-DOS) or utf-16-le."

_CANDIDATES = ["ascii", "utf_8", "utf_16", "cp1252"]
_assumed: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def assuming_encoding(encoding: str) -> Iterator[None]:
    """Within the block, read in this encoding the files that are not plainly UTF-8 or UTF-16.

    Those are left alone because a command reads Affineur's own files, which are UTF-8, beside the user's.
    """
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Give one such as cp1252, mac_roman or cp850.") from None
    token = _assumed.set(encoding)
    try:
        yield
    finally:
        _assumed.reset(token)


def choose_encoding(file_name: str, head: bytes) -> str:
    """Return the encoding of a file that starts with `head`. Windows-1252 is a guess, so a note says so."""
    from charset_normalizer import from_bytes

    # With no chunk to score for "mess", the first valid encoding wins: pasted logs cannot turn UTF-8 into mojibake.
    best = from_bytes(head, steps=1, chunk_size=0, cp_isolation=_CANDIDATES, preemptive_behaviour=False).best()
    found = best.encoding if best else None
    assumed = _assumed.get()
    if assumed and found not in ("utf_8", "utf_16"):
        return assumed
    if found is None:
        raise InputError(f"{file_name} is not UTF-8, UTF-16 or Windows-1252 text. {REMEDY}")
    if found == "cp1252":
        if head.startswith(codecs.BOM_UTF8) or "é".encode() in head:  # every accent of its UTF-8 part would be garbled
            raise InputError(f"{file_name} mixes UTF-8 with another encoding, or is cut short. {REMEDY}")
        note(f"{file_name} is not UTF-8, and is read as Windows-1252. If its accents look wrong, give --encoding.")
    return UTF8 if found in ("ascii", "utf_8") else found
