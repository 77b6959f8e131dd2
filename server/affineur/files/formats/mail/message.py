"""One message's headers and body. Attachments are left out, except messages that were forwarded as one."""

import base64
import re
from email import message_from_bytes
from email.message import Message
from email.utils import parsedate_to_datetime
from html import escape
from typing import NamedTuple

from affineur.errors import InputError
from affineur.files.formats.mail.decoding import content, header, payload, split_headers
from affineur.files.formats.mail.recognition import HEAD_BYTES, without_padding
from affineur.files.subject import BODY, SUBJECT
from affineur.text.cleaning import ATTACHED_MARK

FIELDS = ("id", "date", "from", SUBJECT, BODY)
MAX_BYTES = 64 << 20  # of a message, with its attachments

_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_MESSAGES = ("message/rfc822", "message/global")
# The parser would end the headers at such a line, and take the rest of them for the body.
_STRAY_LINE = re.compile(rb"^(?![!-9;-~]+:|\s).*\n(?=[A-Z][A-Za-z]*(?:-[A-Za-z]+)*: )", re.MULTILINE)


class _Passage(NamedTuple):
    text: str
    is_html: bool


def read_fields(raw: bytes) -> tuple[dict[str, str], str | None]:
    """Return those of `FIELDS` that can be read, and the problem that leaves the message without a text, if any."""
    too_large = len(raw) > MAX_BYTES
    headers, body = split_headers(without_padding(raw))
    if not headers:
        return {}, "the message is empty"
    headers = _STRAY_LINE.sub(b"", headers)
    fields: dict[str, str] = {}
    try:
        message = message_from_bytes(headers[:HEAD_BYTES] if too_large else headers + body)
        fields = _headers(message)
        if too_large:
            return fields, f"the message is over {MAX_BYTES >> 20} MiB"
        if not any(fields.values()) and "content-type" not in message:
            return {}, "the message has no mail headers"
        return fields | {BODY: _body(message)}, None
    except InputError as error:
        return fields, str(error)
    except ValueError, TypeError, LookupError, RecursionError:  # the parser's, on headers that it does not expect
        return fields, "the message is damaged"


def _headers(message: Message) -> dict[str, str]:
    return {
        "id": header(message, "message-id").strip("<>"),
        "date": _date(header(message, "date")),
        "from": header(message, "from"),
        SUBJECT: header(message, "subject"),
    }


def _date(written: str) -> str:
    """Return a date in ISO 8601, or as it is written if it is not a valid one."""
    try:
        return parsedate_to_datetime(written).isoformat()
    except ValueError, OverflowError:
        return written


def _body(message: Message) -> str:
    """Join what a reader is shown. Beside HTML, a plain passage becomes HTML too, or it would lose its line breaks."""
    if message.get_content_type() in _ENCRYPTED:
        raise InputError("the message is encrypted, or sealed by S/MIME")
    passages = _passages(message, is_first=True)
    if any(passage.is_html for passage in passages):
        return "\n".join(
            text if is_html else f"<pre>{escape(text, quote=False)}\n\n</pre>" for text, is_html in passages
        )
    return "\n\n".join(passage.text for passage in passages)


def _passages(part: Message, *, is_first: bool) -> list[_Passage]:
    """Return the texts in a part, less blank ones. After the first part, a text with a file's name is an attachment."""
    if (forwarded := _forwarded(part)) is not None:
        return [_forward_heading(forwarded), *_passages(forwarded, is_first=True)]
    if part.get_content_maintype() == "multipart":
        return _multipart_passages(part)
    is_attachment = part.get_content_disposition() == "attachment" or (part.get_filename() and not is_first)
    if is_attachment or part.get_content_type() not in ("text/plain", "text/html"):
        return []
    text = content(part)
    return [_Passage(text, is_html=part.get_content_subtype() == "html")] if text else []


def _multipart_passages(part: Message) -> list[_Passage]:
    if not part.is_multipart():
        raise InputError("the message is damaged")  # its boundary is missing, or is never used
    children = _children(part)
    if part.get_content_subtype() == "alternative":
        plain_first = sorted(children, key=lambda child: child.get_content_type() != "text/plain")
        return next(filter(None, (_passages(child, is_first=True) for child in plain_first)), [])
    if part.get_content_subtype() == "report":  # a bounce encloses the helpdesk's own message, which asks nothing
        children = children[:1]
    return [passage for child in children for passage in _passages(child, is_first=child is children[0])]


def _children(part: Message) -> list[Message]:
    return [child for child in part.get_payload() if isinstance(child, Message)]


def _forwarded(part: Message) -> Message | None:
    """Return the message that a part encloses. Some programs send it as any other file, or in Base64."""
    if part.get_content_type() in _MESSAGES:
        enclosed = _children(part)[0]
        if header(part, "content-transfer-encoding").lower() == "base64" and not enclosed.keys():
            return message_from_bytes(base64.b64decode(payload(enclosed)))
        return enclosed
    if part.get_filename("").lower().endswith(".eml"):
        return message_from_bytes(without_padding(payload(part)))
    return None


def _forward_heading(message: Message) -> _Passage:
    headers = [f"{name}: {header(message, name.lower())}" for name in ("From", "Date", "Subject") if name in message]
    return _Passage("\n".join([ATTACHED_MARK, *headers]), is_html=False)
