"""Reading one sender's own lines from top to bottom, and keeping the request."""

from enum import Enum, auto
from itertools import takewhile

from affineur.text.cleaning import courtesy, footers, notes, signature
from affineur.text.cleaning.folding import MAX_FOLDED, fold, words
from affineur.text.cleaning.passages import SIGNATURE_MARKS, Passage, passages_of, wrapped_end
from affineur.text.cleaning.small_print import Position, is_small_print

_LOOK_AHEAD = 4  # passages


class _Place(Enum):
    """Where the reading stands, which sets how much a passage must look like a request to be kept."""

    BODY = auto()
    DETAILS = auto()  # announced by the request, as after "Voici mon adresse :"
    THANKED = auto()
    SIGNED = auto()
    CARD = auto()  # in a paragraph of contact details or notices
    AFTER_CARD = auto()


def request_in(lines: list[str], *, forwarding: bool = False) -> str:
    """Return the request in a sender's own lines, which may be nothing. `forwarding` drops a forwarder's note too."""
    passages = passages_of(lines)
    reader = _Reader(forwarding=forwarding)
    for after, passage in enumerate(passages, start=1):
        reader.read(passage, passages[after : after + _LOOK_AHEAD])
    reader.drop_names()
    return "".join(reader.kept).strip()


class _Reader:
    """Keeps or drops each passage in turn, by what it says and by what came before it."""

    def __init__(self, *, forwarding: bool) -> None:
        self.kept: list[str] = []
        self._forwarding = forwarding
        self._place = _Place.BODY
        self._notice: footers.Notice | None = None  # the one that is being read
        self._position = Position.OPENING  # as set by the last greeting, notice or passage that was kept
        self._name_is_due = False
        self._names = 0  # of the last passages kept, those that may be a signature
        self._gap = "\n"

    def read(self, passage: Passage, following: list[Passage]) -> None:
        """Take in the next passage."""
        if passage.starts_paragraph:
            self._start_paragraph()
        if self._drops_notice(passage, following):
            return
        text = courtesy.without_greeting(passage.text)
        if text != passage.text and (text or len(self.kept) <= 1):
            self._place = _Place.BODY
            self._position = Position.OPENING
        is_note = notes.is_handover if self._forwarding else None
        text, closing = courtesy.without_courtesies(footers.without_tagline(text), also=is_note)
        if text:
            rest = passage if text == passage.text else Passage(text, fold(text), passage.starts_paragraph)
            self._read_content(rest, following)
        signs_off = bool(closing and courtesy.SIGN_OFF.search(closing))
        self._name_is_due = signs_off or 0 < len(closing) < 20
        if signs_off and self.kept:  # above the request, "bon week-end" ends nothing
            self._place = _Place.SIGNED
        elif closing and self._place in (_Place.BODY, _Place.DETAILS):
            self._place = _Place.THANKED

    def drop_names(self) -> None:
        """Drop the names that end what was kept."""
        del self.kept[len(self.kept) - self._names :]
        self._names = 0

    def _start_paragraph(self) -> None:
        self._gap = "\n\n"
        self._notice = None
        self._position = min(self._position, Position.APART)
        self._name_is_due = False
        if self._place is _Place.CARD:
            self._place = _Place.AFTER_CARD if self.kept else _Place.SIGNED
        elif self._place is _Place.DETAILS and not self.kept[-1].endswith(":"):
            self._place = _Place.BODY

    def _drops_notice(self, passage: Passage, following: list[Passage]) -> bool:
        key = passage.key
        if passage.text in SIGNATURE_MARKS:
            self._place = _Place.CARD if self.kept else _Place.SIGNED
            return True
        if len(passage.text) > MAX_FOLDED or (self._place is _Place.DETAILS and self.kept[-1].endswith(":")):
            return False
        if footers.is_label(key) or (self._notice and footers.may_be_notice(key, cues=2, after=self._notice)):
            return True
        paragraph = (other.key for other in takewhile(lambda other: not other.starts_paragraph, following))
        self._notice = footers.notice_in(key, paragraph)
        is_notice = bool(self._notice) or self._is_small_print(passage, following)
        if not (is_notice or footers.is_tagline(key)):
            return False
        if self.kept and not (self._notice and self._notice.is_banner):
            may_follow_subject = len(self.kept) == 1 and self._gap == "\n" and self._place is _Place.BODY
            self._place = _Place.THANKED if may_follow_subject else _Place.CARD
            goes_on = is_notice and (not may_follow_subject or wrapped_end(passage, following))
            self._position = Position.UNDER_NOTICE if goes_on else Position.APART
        return True

    def _is_small_print(self, passage: Passage, following: list[Passage]) -> bool:
        if not self.kept or self._place is _Place.DETAILS:
            return False
        is_apart = passage.under_rule or self._names > 0 or self._place not in (_Place.BODY, _Place.THANKED)
        position = max(self._position, Position.APART) if is_apart else self._position
        if position is Position.BODY and not passage.starts_paragraph:
            position = Position.OPENING
        return is_small_print(passage.key, position, wrapped_end=wrapped_end(passage, following))

    def _read_content(self, passage: Passage, following: list[Passage]) -> None:
        if signature.is_postscript(passage.key) or signature.is_form_request(passage.key):
            self.drop_names()
            self._keep(passage)
        elif self._place is _Place.DETAILS or len(passage.text) > MAX_FOLDED:
            self._keep(passage)
        elif self._place in (_Place.SIGNED, _Place.CARD, _Place.AFTER_CARD):
            self._read_after_sign_off(passage)
        elif self._starts_signature(passage, following):
            self._place = _Place.SIGNED if signature.is_name(passage.text) else _Place.CARD
        else:
            self._keep(passage, may_sign=self._may_sign(passage))

    def _read_after_sign_off(self, passage: Passage) -> None:
        place = self._place
        in_card = place is _Place.CARD
        if signature.is_afterthought(passage.text, passage.key, in_card=in_card, after_card=place is _Place.AFTER_CARD):
            self._keep(passage)
            if self._place is _Place.BODY and signature.is_reference(passage.key):  # the signature may go on
                self._place = place
        elif not self._name_is_due or signature.is_detail(passage.key):
            self._place = _Place.CARD

    def _starts_signature(self, passage: Passage, following: list[Passage]) -> bool:
        if self._place is _Place.THANKED and (_is_name(passage) or self._signs_thanks(passage)):
            return True
        is_first = not self.kept and not self._forwarding
        return signature.starts_card([passage, *following], is_first=is_first)

    def _may_sign(self, passage: Passage) -> bool:
        """Whether a line is a name that stands apart, and so no item of a list. It signs if no request follows."""
        if not _is_name(passage) or not (self.kept or (self._forwarding and " " in passage.text)):
            return False
        before = self.kept[-1] if self.kept else "."
        is_apart = passage.starts_paragraph or before.endswith((".", "!", "?")) or before.count(" ") > 1
        return is_apart or self._names > 0

    def _signs_thanks(self, passage: Passage) -> bool:
        """Whether a line after thanks is a contact detail, or a name whatever its letter case."""
        if signature.is_contact(passage.key):
            return bool(self.kept)
        return self._name_is_due and signature.is_name(passage.text.title()) and len(words(passage.key)) <= 2

    def _keep(self, passage: Passage, *, may_sign: bool = False) -> None:
        self._names = self._names + 1 if may_sign else 0
        self.kept.append(self._gap + passage.text)
        self._gap = "\n"
        self._position = Position.BODY
        if signature.announces_details(passage.key):
            self._place = _Place.DETAILS
        elif self._place is not _Place.DETAILS:
            self._place = _Place.BODY


def _is_name(passage: Passage) -> bool:
    """Whether a line looks like a name. All in capitals, it is more likely a shout."""
    return signature.is_name(passage.text) and not passage.text.isupper()
