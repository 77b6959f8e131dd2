"""Undoing what mail does to a text on its way: charsets, encoded headers and wrapped lines."""

import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message

MAX_HEADER = 4000  # characters that are read of one header

_WESTERN = re.compile(r"iso.?8859.?1|latin.?1|.*1252")  # senders mean Windows-1252, with its œ, € and curly quotes
_FLOWED_LINE = re.compile(r"(>*) ?(.*)")
_BLANK_LINE = re.compile(rb"(?<=\n)\r?\n")


def split_headers(raw: bytes) -> tuple[bytes, bytes]:
    """Cut a message before its first blank line."""
    blank = _BLANK_LINE.search(raw)
    return (raw[: blank.start()], raw[blank.start() :]) if blank else (raw, b"")


def header(message: Message, name: str) -> str:
    """Return a header as one line of text. It is empty if the message has none."""
    raw = next((value for key, value in message.raw_items() if key.lower() == name), "")
    unfolded = b" ".join(raw[:MAX_HEADER].encode("ascii", "surrogateescape").split())
    try:
        pieces = decode_header(unfolded.decode("latin-1"))  # one character for each byte
    except HeaderParseError:
        pieces = [(unfolded, None)]
    text = ""
    for piece, charset in pieces:
        text += _decoded(piece if isinstance(piece, bytes) else piece.encode("latin-1"), charset)
    return " ".join(text.split())


def content(part: Message) -> str:
    """Return the text of a part that is text/plain or text/html."""
    text = _decoded(payload(part), part.get_content_charset())
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    if _parameter(part, "format") == "flowed":
        text = _unwrapped(text, delete_space=_parameter(part, "delsp") == "yes")
    return text.strip()


def payload(part: Message) -> bytes:
    """Return a part's bytes, out of Base64 or quoted-printable."""
    decoded = part.get_payload(decode=True)
    return decoded if isinstance(decoded, bytes) else b""


def _parameter(part: Message, name: str) -> str:
    return str(part.get_param(name, "")).lower()


def _decoded(raw: bytes, declared: str | None) -> str:
    """Mail often declares the wrong charset. Accents that are valid UTF-8 are almost never anything else."""
    charsets = [] if raw.isascii() else ["utf-8"]
    if declared and not _WESTERN.fullmatch(declared):
        charsets.append(declared)
    for charset in charsets:
        with suppress(LookupError, ValueError):
            return raw.decode(charset)
    return raw.decode("utf-8" if "é".encode() in raw else "cp1252", "replace")


def _unwrapped(text: str, *, delete_space: bool) -> str:
    """Join each line that ends with a space to the next, if that is quoted as deeply (RFC 3676)."""
    pieces = []
    open_quotes = None  # those of a paragraph that goes on
    for line in text.split("\n"):
        quotes, words = _FLOWED_LINE.findall(line)[0]
        is_signature_mark = words == "-- "
        if quotes != open_quotes or is_signature_mark:
            pieces.append(f"\n{quotes} " if quotes else "\n")
        goes_on = words.endswith(" ") and not is_signature_mark
        pieces.append(words[:-1] if goes_on and delete_space else words)
        open_quotes = quotes if goes_on else None
    return "".join(pieces)
