"""Finding the request in a whole e-mail: its subject, its sender's words, and the message that it forwards."""

import re
from itertools import pairwise

from affineur.text.cleaning import ATTACHED_MARK, courtesy, covering, notes
from affineur.text.cleaning.covering import Author
from affineur.text.cleaning.filler import without_filler
from affineur.text.cleaning.folding import any_of, fold
from affineur.text.cleaning.footers import FIRST_PERSON
from affineur.text.cleaning.history import Parts, split_history, with_marks_apart
from affineur.text.cleaning.markup import as_text
from affineur.text.cleaning.message import request_in

MAX_LINES = 2000  # the rest of a longer text is kept or dropped whole, as one line would be
MAX_FORWARDS = 8

_INVISIBLE = re.compile("[\u200b\u200c\u200e\u200f\u2060\ufeff\ufffc\u034f\xad]")
_BLANK_LINES = re.compile(r"\n[^\S\n]*+\n\s++")
_PREFIXES = re.compile(
    r"(?:\s*+(?:(?:re|r[eé]p|tr|fwd?|transf|aw|wg)(?: ?\[\d+\])?\s?:"
    r"|\[(?:[^\[\]]{0,60}[\d#][^\[\]]{0,60}|extern\w*|ext|spam|ticket|support)\]"
    r"|[(\[<](?:(?:sans |aucun |pas d[e'’] ?)(?:objet|sujet)|no subject)[)\]>])){1,20}\s*",
    re.IGNORECASE,
)
_FORWARD_PREFIX = re.compile(r"(?:\[[^\]]{0,60}\] *)?\[?(?:tr|fwd?|transf) ?:")
_AHEAD = re.compile(r"avance|advance|merci de (?:bien vouloir|faire|prendre|traiter|donner|me tenir)")
_WAITING = any_of("attente", "attendant", "espere", "reviens", "hearing", "let me know")


def request_of(text: str) -> str:
    """Return the subject and the request of an e-mail. Failing those, return as much as makes a text."""
    source = text.replace("\r\n", "\n").replace("\r", "\n").strip().removeprefix("\ufeff")
    plain = as_text(source)
    if plain == source and "\n" not in plain:
        return text
    plain = _INVISIBLE.sub("", plain).strip()
    request = plain
    if "\n" in plain:
        compact = _BLANK_LINES.sub("\n\n", with_marks_apart(plain))
        lines = [line.strip() for line in compact.split("\n", MAX_LINES)]
        request = without_filler(_subject_and_request(lines)) or "\n".join(split_history(lines).own).strip() or plain
    return request if request.encode(errors="ignore").decode().strip() else text


def _subject_and_request(lines: list[str]) -> str:
    prefixes = _PREFIXES.match(lines[0])
    if not prefixes and not _is_subject(lines):
        return _requests(lines, forwards=None)
    forwards = bool(_FORWARD_PREFIX.match(fold(lines[0]))) if prefixes and ":" in prefixes[0] else None
    return f"{_without_prefixes(lines[0])}\n{_requests(lines[1:], forwards=forwards)}".strip()


def _without_prefixes(subject: str) -> str:
    prefixes = _PREFIXES.match(subject)
    return subject[prefixes.end() :] if prefixes else subject


def _is_subject(lines: list[str]) -> bool:
    """Whether a first line with no "Re:" is a subject: a greeting is right under it, or it is a title over history."""
    first, second = lines[:2]
    if not second:
        return False
    if courtesy.without_greeting(second) == second and not (_is_title(first) and _starts_history(lines[1:8])):
        return False
    return request_in([first]) == first and not _starts_history(lines[:8])


def _is_title(line: str) -> bool:
    is_short = line.count(" ") < 6 and line[:1].isupper() and line[-1].isalnum()
    return is_short and not FIRST_PERSON.search(fold(line))


def _starts_history(lines: list[str]) -> bool:
    return not any(split_history(lines).own[:1])


def _requests(lines: list[str], *, forwards: bool | None) -> str:
    """Read a message, and then each one that is attached to it."""
    starts = [index for index, line in enumerate(lines) if line == ATTACHED_MARK]
    note, *attached = (
        _request(lines[start:end], forwards=forwards) for start, end in pairwise([0, *starts, len(lines)])
    )
    if any(attached):
        note = _forwarder_s_request(note.split("\n"))
    return "\n\n".join(filter(None, [note, *attached]))


def _request(lines: list[str], *, forwards: bool | None) -> str:
    """Read a message, then the earlier one for as long as each forwards it or says nothing itself.

    `forwards` is what the subject says, if it says: True for "TR:", and False for "Re:".
    """
    requests: list[str] = []
    earlier_subject = ""
    reminder = ""
    is_replied_to = False
    for _ in range(MAX_FORWARDS):
        parts = split_history(lines)
        request, reads_on = _own_request(parts, forwards=forwards)
        if is_replied_to and covering.is_agent_s(request):  # the request is in the message that it answers, if anywhere
            request, reads_on = "", True
            if not any(parts.earlier):
                return "\n\n".join(filter(None, requests)) or reminder
        requests.append(request)
        earlier_subject = parts.earlier_subject or earlier_subject
        if not reads_on:
            break
        is_replied_to = _replies(parts, forwards=forwards)
        reminder = reminder or (_reminder(parts.own) if is_replied_to else "")
        lines = parts.earlier
        forwards = True if _FORWARD_PREFIX.match(fold(parts.earlier_subject)) else None
        if parts.earlier_subject and not any(parts.own) and not parts.marked:  # a form, or a mail pasted whole
            requests.append(_without_prefixes(parts.earlier_subject))
    else:
        requests.append("\n".join(lines).strip())
    return "\n\n".join(filter(None, requests)) or reminder or _thanks(lines) or _without_prefixes(earlier_subject)


def _replies(parts: Parts, *, forwards: bool | None) -> bool:
    """Whether a message may answer the earlier one. Under headers with a plain subject, only its own "Re:" says so."""
    if parts.forwards or forwards or (forwards is None and parts.under_line and not any(parts.own)):
        return False
    if covering.is_to_helpdesk(parts) or covering.is_signed_by_sender(parts):
        return False
    subject = fold(parts.earlier_subject)
    return forwards is False or not subject or bool(covering.REPLY_PREFIX.match(subject))


def _reminder(lines: list[str]) -> str:
    """Find the line by which a reply that asks nothing new still asks for an answer."""
    return next((line for line in lines if notes.is_handover(line) or _WAITING.search(fold(line))), "")


def _own_request(parts: Parts, *, forwards: bool | None) -> tuple[str, bool]:
    """Return what the sender asks, and whether the earlier message is part of the request."""
    if not any(parts.earlier):
        return request_in(parts.own), False
    if parts.forwards or forwards or (forwards is None and _FORWARD_PREFIX.match(fold(parts.earlier_subject))):
        return _forwarder_s_request(parts.own), True
    request = request_in(parts.own)
    if covering.is_mere_note(request):
        return "", True
    first, _, rest = request.partition("\n")
    if [first] == parts.own[:1] and any(parts.own[1:2]) and covering.is_mere_note(rest):  # under a subject
        return first, True
    author = covering.author_of_earlier(parts)
    if not request:
        thanks = "" if author in (Author.CUSTOMER, Author.THIRD_PARTY) else _thanks(parts.own)
        return thanks, not thanks
    return request, covering.needs_earlier(request, author) and not covering.answers_inline(parts)


def _forwarder_s_request(lines: list[str]) -> str:
    """Return what a forwarder says besides handing the message over."""
    request = request_in(lines)
    if not request or len(request) > notes.MAX_NOTE:
        return request
    return "" if covering.is_mere_note(request) else request_in(lines, forwarding=True)


def _thanks(lines: list[str]) -> str:
    """Find the thanks that are all that a reply says. Thanks in advance, or for acting, are for the quoted request."""
    for line in lines:
        key = fold(line)
        if courtesy.THANKS.search(key[:40]) and not _AHEAD.search(key):
            return courtesy.without_greeting(line)
    return ""
