"""Telling a covering note from a new request, when no mark says that the message under it is forwarded."""

import re
from enum import Enum, auto

from affineur.text.cleaning import notes, signature
from affineur.text.cleaning.folding import any_of, fold, words
from affineur.text.cleaning.history import Parts, split_history
from affineur.text.cleaning.message import request_in

REPLY_PREFIX = re.compile(r"(?:\[[^\]]{0,60}\] *)?(?:re|rep) ?:")

_FEW_WORDS = 3
_DOMAIN = re.compile(r"@[\w.-]*")
_DESK = any_of(
    r"support\w*|service\w*|sav|aide|help\w*|assistance|contact|infos?|accueil|hello|bonjour|equipe|team|care|sales",
    r"relations?|clientele|commandes?|orders?|facturation|billing|reclamations?|no.?reply|ne.?pas.?repondre",
)
# "Mon colis" is a matter of the sender's, and "mon message" is not.
_OWN_THING = any_of(r"(?:mon|ma|mes|my) (?!(?:e-?)?mail\b|message\b|courriel\b|demande|question|request|colle)\w+")
_AGENT_S_WORDS = any_of("votre", "vos", "nous", "your", "we")
_CUSTOMER_S_WORDS = any_of("mon", "ma", "mes", "me rembourser", "my")


class Author(Enum):
    """Who wrote the earlier message."""

    HELPDESK = auto()
    UNKNOWN = auto()
    CUSTOMER = auto()
    THIRD_PARTY = auto()  # a customer, and someone else signs the text above


def author_of_earlier(parts: Parts) -> Author:
    """Tell who wrote the earlier message, from its sender, its recipient and its subject."""
    if _is_desk(parts.earlier_sender):
        return Author.UNKNOWN if _is_desk(parts.earlier_recipient) else Author.HELPDESK
    if is_signed_by_sender(parts):
        return Author.CUSTOMER
    if is_to_helpdesk(parts):
        is_named = " " in parts.earlier_sender
        return Author.THIRD_PARTY if is_named and _signers(parts) else Author.CUSTOMER
    starts_thread = bool(parts.earlier_subject) and not REPLY_PREFIX.match(fold(parts.earlier_subject))
    if starts_thread and not is_agent_s(request_in(split_history(parts.earlier).own)):
        is_passed_on = _is_personal_address(parts.earlier_sender) and _signers(parts)
        return Author.THIRD_PARTY if is_passed_on else Author.CUSTOMER
    return Author.UNKNOWN


def is_to_helpdesk(parts: Parts) -> bool:
    """Whether the earlier message went from a person to an address such as "support@"."""
    return _is_desk(parts.earlier_recipient) and not _is_desk(parts.earlier_sender)


def is_signed_by_sender(parts: Parts) -> bool:
    """Whether the sender of the earlier message signs the text above it."""
    sender = _mailbox(parts.earlier_sender)
    return not _DESK.search(sender) and not _signers(parts).isdisjoint(words(sender))


def _signers(parts: Parts) -> set[str]:
    names = (line for line in parts.own[1:] if signature.is_name(line) and request_in([line]))
    return {word for name in names for word in words(fold(name)) if len(word) > 2}


def _is_personal_address(sender: str) -> bool:
    """Whether an address holds its owner's name, as in "Léa Petit <lpetit@mail.example>"."""
    name, _, address = _mailbox(sender).replace("[", "<").partition("<")
    return any(len(word) > 2 and word in address for word in words(name))


def _is_desk(header: str) -> bool:
    return bool(_DESK.search(_mailbox(header)))


def _mailbox(header: str) -> str:
    """Fold a sender or a recipient, and leave out the domain."""
    return _DOMAIN.sub("", fold(header))


def is_agent_s(request: str) -> bool:
    """Whether a text speaks as a helpdesk does: of "votre colis", and never of "mon colis"."""
    key = fold(request)
    return bool(_AGENT_S_WORDS.search(key)) and not _CUSTOMER_S_WORDS.search(key)


def answers_inline(parts: Parts) -> bool:
    """Whether the sender writes both above a quote and under it, so that "ci-dessous" means their own words."""
    above, under = parts.own[: parts.above_quote], parts.own[parts.above_quote :]
    return bool(request_in(above) and request_in(under))


def is_mere_note(text: str) -> bool:
    """Whether a text hands a message over or chases it, and says nothing else."""
    return len(text) <= notes.MAX_NOTE and notes.hands_over(text) and not notes.matter_in(text)


def needs_earlier(text: str, author: Author) -> bool:
    """Whether a text may not stand without the earlier message. The likelier that is a request, the less it takes."""
    if len(text) > notes.MAX_NOTE:
        return False
    if author is Author.HELPDESK:
        return notes.points_at_message(text) and notes.matter_in(text) <= _FEW_WORDS
    matter = notes.matter_in(text)
    if not matter or notes.points_at_message(text):
        return True
    if _OWN_THING.search(fold(text)):
        return False
    if author is Author.UNKNOWN:
        return matter == 1 and (notes.hints_at_message(text) or notes.hands_over(text))
    return (
        author is Author.THIRD_PARTY
        or (matter <= 2 * _FEW_WORDS and notes.hints_at_message(text))
        or (matter <= _FEW_WORDS and notes.hands_over(text))
        or (matter < _FEW_WORDS and notes.has_note_s_word(text))
    )
