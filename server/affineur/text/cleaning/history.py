"""Parting what a sender wrote from the earlier message that they quote or forward."""

import re
from dataclasses import dataclass, field

from affineur.text.cleaning.courtesy import without_greeting
from affineur.text.cleaning.folding import any_of, fold

_MAX_LINE = 800  # characters in a line that introduces a message
_MAX_WRAPPED = 3  # lines in an attribution

_MARK_END = r"(?:[-_=: ]*| ?-{3,} ?(?:de|from) ?:.*)"  # Yahoo and Samsung run the headers on, in the same line
_RUN_ON_MARK = re.compile(r"-(?<=[^\s>-]-)-{3,20} ?(?:Message|Original|Forwarded)")
_FORWARD_MARK = re.compile(
    r"[-_= ]*+(?:(?:debut du |begin |start of )?(?:(?:message|e?-?mail|courriel) (?:transfere|reexpedie|transmis)"
    r"|forwarded (?:message|e?-?mail))(?: (?:from|de) .*[-:])?"
    r"|(?<=- )(?:attached message|(?:forwarded by|transfere par) .*))"
    rf"{_MARK_END}"
)
_REPLY_MARK = re.compile(
    r"[-_= ]*+(?:(?:message|e?-?mail|courriel) (?:d'origine|original|initial|precedent|cite)"
    r"|(?:original|reply|previous|quoted) (?:message|e?-?mail)|(?<=- )en reponse a.*-"
    r"|(?<=[-_=] )(?:historique|history)|(?:conversation|ticket|message) history"
    r"|historique (?:de la conversation|des (?:echanges|messages)|du ticket)"
    rf"|message du (?:: )?\d\d/\d\d/\d+ (?:a )?\d\d[:h]\d\d){_MARK_END}"
)
_LINE_MARK = any_of(r"(?:au.dessus|en.dessous) de cette ligne", r"(?:above|below) this line", "sous cette ligne")
_WRITING = any_of(r"repon\w+", r"ecri\w+", "reply", "respond", "write", "type")

_WROTE = re.compile(r"(?<!')(?<!vous )(?<!nous )\b(?:(?:a|avez) ecrit|wrote|writes)\b")
_LAST_WORDS = re.compile(r"(?:a|a ecrit|(?:(?:a )?ecrit ?|wrote)?:)")  # of an attribution, wrapped onto their own line
_DATED = re.compile(r"[-_ ]*+(?:(?:le|on|am|el|il|op|em|dans|in|en date)\b.{0,30}\d|\d{1,4}[-/.]\d\d?[-/.]\d)")
_ADDRESS = re.compile(r"@[\w.-]++ ?> ?:?$")
_TIME = re.compile(r"\d[:h.]\d\d")
_CLOCK = re.compile(r"\d[:h]\d\d")
_RUN_ON_ATTRIBUTION = re.compile(r"> ?(?:a ecrit|wrote) ?: \w")
_YEAR = re.compile(r"\d{4}|\d/\d\d?/\d\d")
_PROSE = any_of("je", "j'ai", "mon(?= [a-z])", "ma(?= )", "votre", "vous m", "le [a-z]{5,} a", "i(?= )", "my", "your")

_FIELDS = {
    "from": "de|from|expediteur|de la part de",
    "sent": "envoye(?: le)?|sent|date d'envoi",
    "subject": "objet|subject|sujet",
    "to": "a|to|pour|destinataires?",
    "other": "date|cc|cci|bcc|copie(?: a)?|repondre a|reply.to|importance|priorite|pieces? jointes?|attachments?",
}
_RUN_ON_SUBJECT = re.compile(r"(?:objet|subject) ?:")
_FIELD = re.compile("(?:" + "|".join(f"(?P<{name}>{labels})" for name, labels in _FIELDS.items()) + ") *:")


@dataclass
class Parts:
    """A message's own lines, and those of the earlier message, with one level of quoting taken off."""

    own: list[str] = field(default_factory=list)
    earlier: list[str] = field(default_factory=list)
    earlier_subject: str = ""
    earlier_sender: str = ""
    """The "From" header, or the whole of "On <date>, <someone> wrote:"."""
    earlier_recipient: str = ""
    above_quote: int = 0
    """How many of the sender's own lines come before the first `>` quote, if there is one."""
    forwards: bool = False
    """Whether a line such as "Forwarded message" says so."""
    marked: bool = False
    """Whether any such line, of a forward or a reply, stands above the header block."""
    under_line: bool = False
    """Whether the earlier message is under "reply above this line", where some senders write all the same."""


def with_marks_apart(text: str) -> str:
    """Start a line at each "---- Original message" that a phone wrote straight after the sender's words."""
    return _RUN_ON_MARK.sub(lambda mark: "\n" + mark[0], text)


def split_history(lines: list[str]) -> Parts:
    """Part stripped lines. What is written under or between quotes is the sender's own."""
    parts = Parts()
    index = 0
    while index < len(lines):
        if lines[index].startswith(">") and not _is_cited(lines, index, has_history=bool(parts.earlier)):
            index = _take_quote(lines, index, parts)
        elif lines[index] and (end := _skip_introduction(lines, index, parts)) > index:
            if end < len(lines) and not lines[end].startswith(">"):
                parts.earlier += lines[end:]
                break
            index = _take_quote(lines, end, parts)
        else:
            parts.own.append(lines[index])
            index += 1
    return parts


def _is_cited(lines: list[str], index: int, *, has_history: bool) -> bool:
    """Whether a lone `>` line is part of the request: an error message after a colon, a bullet, or "> 100 €"."""
    if any(line.startswith(">") for line in lines[index + 1 : index + 2]):
        return False
    before = next((line for line in reversed(lines[max(index - 2, 0) : index]) if line), "")
    announced = before.endswith(":") and not _WROTE.search(fold(before))
    is_bullet = lines[index][1:2].isalpha() and not has_history
    return announced or is_bullet or lines[index][1:3].lstrip(" =").isdigit()


def _take_quote(lines: list[str], start: int, parts: Parts) -> int:
    """Move a run of quoted lines to the earlier message, and return where it ends."""
    end = start
    while end < len(lines) and lines[end].startswith(">"):
        end += 1
    quote = [line[1:].lstrip() for line in lines[start:end]]
    if not any(parts.earlier):  # Apple Mail puts the introduction inside the quote
        parts.above_quote = len(parts.own)
        first = next((index for index, line in enumerate(quote) if line), 0)
        quote = quote[_skip_introduction(quote, first, parts) :]
    parts.earlier += quote
    parts.own.append("")
    return end


def _skip_introduction(lines: list[str], start: int, parts: Parts) -> int:
    """Return where the marks, attribution and header block at `start` end, noting what they say in `parts`."""
    index = start
    while index < len(lines):
        if not lines[index] and index > start:
            index += 1
            continue
        key = _key(lines[index])
        if not key or key.startswith(">"):
            break
        if _FORWARD_MARK.fullmatch(key):
            parts.forwards = True
            index += 1
        elif _REPLY_MARK.fullmatch(key):
            index += 1
        elif _is_helpdesk_mark(key):
            parts.under_line = True
            index += 1
        elif _FIELD.match(key):
            return _skip_headers(lines, index, parts, marked=index > start)
        elif length := _attribution_length(lines, index, key):
            parts.earlier_sender = parts.earlier_sender or " ".join(lines[index : index + length])
            return _next_filled(lines, index + length)
        else:
            break
    return index


def _key(line: str) -> str:
    return " ".join(fold(line).split()) if len(line) <= _MAX_LINE else ""


def _next_filled(lines: list[str], index: int) -> int:
    while index < len(lines) and not lines[index]:
        index += 1
    return index


def _is_helpdesk_mark(key: str) -> bool:
    return (
        ("line" in key or "ligne" in key)
        and bool(_LINE_MARK.search(key) and _WRITING.search(key))
        and not _PROSE.match(key)
    )


def _attribution_length(lines: list[str], start: int, key: str) -> int:
    """Count the lines of "On <date>, <someone> wrote:" at `start`, which is 0 if there is none."""
    dated = bool(_DATED.match(key))
    if dated and _RUN_ON_ATTRIBUTION.search(key):
        return 1
    last_end = min(start + (_MAX_WRAPPED if dated else 1), len(lines))
    for end in range(start + 1, last_end + 1):
        if end > start + 1:
            following = _key(lines[end - 1].lstrip(">"))
            if not following or _DATED.match(following) or key.endswith(("?", "!")):
                break
            key += " " + following
        if end < last_end and _LAST_WORDS.fullmatch(_key(lines[end])):
            continue
        if key.endswith((":", "wrote", "ecrit", ">", "--")) and _is_attribution(key, lines[end : end + 2], dated=dated):
            return end - start
    return 0


def _is_attribution(key: str, following: list[str], *, dated: bool) -> bool:
    before_quote = any(line.startswith(">") for line in following)
    if not _WROTE.search(key):  # in another language, or with no verb
        if _ADDRESS.search(key) and _YEAR.search(key) and _TIME.search(key):
            return dated or not _PROSE.search(key)
        is_stamped = (_TIME.search(key) or "@" in key) if dated else (_ADDRESS.search(key) and key.endswith(":"))
        return before_quote and bool(is_stamped) and not _PROSE.search(key)
    if key.endswith(">"):
        return False
    if ("@" in key and (dated or "<" in key)) or (dated and _CLOCK.search(key) and _YEAR.search(key)):
        return True
    first_line = next(filter(None, following), "")
    if _PROSE.search(key) or first_line.startswith(("«", '"', "“")):  # the sender cites a few words, and goes on
        return False
    is_stamped = (_YEAR.search(key) and (dated or _TIME.search(key))) or _CLOCK.search(key)
    return before_quote or bool(is_stamped) or without_greeting(first_line) != first_line


def _skip_headers(lines: list[str], start: int, parts: Parts, *, marked: bool) -> int:
    """Return where the header block at `start` ends, or `start` if those lines are no mail's headers."""
    values: dict[str | None, str] = {}
    end = start
    for index in range(start, min(start + 24, len(lines))):
        line = lines[index]
        if found := _FIELD.match(fold(line[:40]).lstrip()):
            if found.lastgroup in values and found.lastgroup not in ("to", "other"):
                break
            values[found.lastgroup] = line.partition(":")[2].strip("* \xa0")
            end = index + 1
        elif not line:
            if "subject" in values and "from" in values:
                break
        elif index == end and _continues_header(lines, index):
            end = index + 1
        else:
            break
    # "De : Paris", "À : Lyon" and a date are a journey.
    of_mail = "subject" in values or "sent" in values or "@" in values.get("from", "")
    is_block = len(values) > 1 or bool(_RUN_ON_SUBJECT.search(_key(lines[start])))
    if not (marked or ("from" in values and is_block and of_mail)):
        return start
    if not any(parts.earlier):
        parts.earlier_subject = values.get("subject", "")
        parts.earlier_sender = values.get("from", "")
        parts.earlier_recipient = values.get("to", "")
        parts.marked = marked or parts.forwards
    return _next_filled(lines, end)


def _continues_header(lines: list[str], index: int) -> bool:
    """Whether a line is the wrapped end of a header: it ends on an address, or another header follows it."""
    line = lines[index]
    if "@" in line and (line.endswith((">", "]", ";", ",")) or " " not in line):
        return True
    return any(_FIELD.match(_key(following)) for following in lines[index + 1 : index + 2])
