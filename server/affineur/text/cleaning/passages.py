"""Joining the lines that a mail client wrapped, and leaving out those that only draw or stand for an image."""

import re
from dataclasses import dataclass

from affineur.text.cleaning import courtesy, footers
from affineur.text.cleaning.folding import MAX_FOLDED, fold

SIGNATURE_MARKS = ("--", "—", "––")

_WRAP_WIDTHS = range(38, 82)  # characters
_FULL_WIDTHS = range(60, 82)
_UNFINISHED = (" de", " du", " au", " à", " et", " la", " le", " the", " of", " to", " and", "Madame,", "agréer,")
_RULE = re.compile(r"[-_=*~#+.—–─ ]+")
_BRACKET = re.compile(r"[<\[\]]")
_PLACEHOLDER = re.compile(
    r"\[(?:cid:|image\b|inline image|logo\b|signature_|une image contenant|https?://)[^\[\]]{0,300}(?:\]|$)"
    r"|^description générée automatiquement\]"
    r"|[<\[][\w -]{1,60}\.(?:png|jpe?g|gif)[>\]]|<(?<=\w<)(?:mailto:|tel:|https?://)[^<>\s]{1,600}>",
    re.IGNORECASE,
)


@dataclass
class Passage:
    """A line, or several that a client wrapped. `key` is its folded text."""

    text: str
    key: str
    starts_paragraph: bool
    under_rule: bool = False


def passages_of(lines: list[str]) -> list[Passage]:
    """Group stripped lines into passages."""
    passages: list[Passage] = []
    previous = ""
    under_rule = False
    for whole_line in lines:
        line = _PLACEHOLDER.sub("", whole_line).strip() if _BRACKET.search(whole_line) else whole_line
        if not line or (_RULE.fullmatch(line) and line not in SIGNATURE_MARKS):
            previous = ""
            under_rule = under_rule or bool(line)
            continue
        key = fold(line)
        if _is_wrapped(previous, line, key) and len(passages[-1].text) < MAX_FOLDED:
            passages[-1].text += "\n" + line
            passages[-1].key += " " + key
        else:
            passages.append(Passage(line, key, starts_paragraph=not previous, under_rule=under_rule))
        previous = line
        under_rule = False
    return passages


def wrapped_end(passage: Passage, following: list[Passage]) -> str:
    """Return the folded rest of a sentence that fills its line, and may go on with a capital in the next passage."""
    last_line = passage.text.rpartition("\n")[2]
    is_cut = len(last_line) in _FULL_WIDTHS and not last_line.endswith((".", "!", "?"))
    return following[0].key if is_cut and following and not following[0].starts_paragraph else ""


def _is_wrapped(previous: str, line: str, key: str) -> bool:
    """Whether a line goes on with the sentence of the one before."""
    if len(previous) not in _WRAP_WIDTHS or previous.endswith((".", "!", "?", ":")):
        return False
    if not (line[0].islower() or previous.endswith(_UNFINISHED)):
        return False
    if not previous.endswith(",") and courtesy.without_greeting(line) != line:
        return False
    is_address = " " not in key and ("@" in key or "www." in key)
    return not (is_address or footers.is_tagline(key) or courtesy.SIGN_OFF.match(key) or courtesy.THANKS.match(key))
