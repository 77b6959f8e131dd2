"""Telling the lines of a signature from those of a request. A `key` is a folded text."""

import re

from affineur.text.cleaning.folding import any_of, fold, vocabulary, words
from affineur.text.cleaning.footers import FIRST_PERSON, may_be_notice
from affineur.text.cleaning.passages import Passage

_MAX_LINE = 160  # characters

_SEPARATOR = re.compile(r" [-–—|/•·] |, | \(")
_PARTICLES = vocabulary("de du des d la le l équipe van von der el al ben di da et")
_NAME = re.compile(r"[-–—*_~ ]*+[^\W\d_](?:[^\W\d_]|[-'’.,* \xa0])*")
# Endings and words that a one-word complaint has, and a name has not.
_COMMON_WORD = any_of(
    r"\w{3,}(?:ible|able|eux|tions?|ance|age|ez|ing|ed)|\w{5,}ment|urgent|help|aide|svp|stp|please|oui|non|ok|yes|no",
    r"colis|commande|facture|compte|retour|livraison|probleme|erreur|perdu|casse|bloque|rien|pas|nul|bravo|super|voila",
    r"parfait|order|refund|invoice|account|error|broken|lost",
)
_CONTACT = re.compile(
    r"\w@[\w-]+\.\w|www\.|https?://|^(?:\S+ ){0,2}\S+\.(?:fr|com|org|net|eu|be|ch|ca)\b"
    r"|(?:\+|\b0)\d(?:[ .()-]{0,3}\d){7}"
    r"|\d{3}\)?[ .-]\d{3}[ .-]\d{4}|\b\d{5} [a-z]|\b(?:cedex|siret|siren|rcs)\b"
    r"|^\W*(?:linkedin|facebook|instagram|twitter)\W*(?:$|[|:/])"
    r"|\d,? ?(?:bis |ter )?(?:rue|avenue|av|bd|boulevard|place|chemin|allee|impasse|route|quai|cours)\b"
    r"|\d (?:\w+ ){1,3}(?:street|st|road|rd|avenue|ave|lane|drive)\b|^\W*(?:tel|mob|fax|port|phone|mobile)\b\W*\d"
)
_STREET = re.compile(r"[1-9]")
_TRADE = any_of(
    r"responsable|direct(?:eur|rice|ion|or)|gerante?|president\w?|chargee?|chef(?:fe)?|assistante?|secretaire|comptable",
    r"ingenieure?|technicien\w*|conseill\w+|consultante?|commercial\w?|gestionnaire|coordina\w+|fondat\w+|avocate?",
    r"infirmi\w+|medecin|architecte?|professeure?|service|departement|pole|cabinet|agence|societe|groupe|association",
    r"sarl|sas|eurl|manager|officer|engineer|head|lead|founder|ceo|cto|cfo|analyst|specialist|sales|department|ltd|inc|llc",
)
_REFERENCE = re.compile(
    r"\b(?:commande|cde|cmd|facture|dossier|contrat|colis|suivi|client|cliente|abonne|ref|reference|ticket|order"
    r"|invoice|account|tracking|customer)\b(?: ?(?:n|no|num|numero|number|id|de)\b)?[ :#.]*[a-z-]{0,6}\d{3}"
)
_POSTSCRIPT = re.compile(r"\W*+(?:p\.? ?(?:p\.? ?)?s|n\.? ?b|edit|post.scriptum)\b(?! ?\d)")
_FORM_REQUEST = re.compile(
    r"(?:votre |your )?(?:message|demande|commentaires?|description|question|motif|probleme|comments?|request) *:"
)
_ASKING = any_of(
    r"svp|stp|s'il (?:vous|te) plait|merci d|(?:pou(?:v|rri)ez|avez|etes).vous|est.ce|au fait|aussi|toujours|urgent",
    r"pas|jamais|rien|aucune?|impossible|rembours\w+|annul\w+|(?:can|could|would) you|also|btw|still|not|never|\w+n't",
)
_ADVERTISING = any_of(
    r"nos|notre|our|suivez|retrouvez|decouvrez|rejoignez|visitez|consultez|telechargez|inscrivez|abonnez|profitez",
    r"nouveau(?= ?[!:])|follow|visit|discover|join|^\W*(?:votre|vos|your|ensemble)|depuis (?:19|20)\d\d",
    r"since (?:19|20)\d\d",
)
_HOURS = any_of(
    r"horaires?|du lundi au|ouverte? (?:du|de|le|tous)|(?:absente?|travaille pas|presente?|joignable) (?:le|les|du)",
    r"sur rendez.vous|prendre (?:un )?(?:rendez.vous|rdv) avec moi|book a (?:call|meeting)",
    r"(?:office|opening|working) (?:hours|days)|monday (?:to|-) ",
)
_FAULT = any_of(r"pas|jamais|rien|toujours|aucune?|not|never|still|\w+n't")
_OPEN_ENDS = (":", " a", " au", " chez", " de", " le", " la", " un", " une", " est", " to", " at", " the", " is")
_ANNOUNCES = any_of(
    r"(?:voici|nouvelles?|bonne|cette|new|this|following)(?: \w+){0,2} (?:adresse|coordonnees|address|details)(?=\W*$)",
    r"(?:adresse|coordonnees|address|details) (?:est|sont|is|suivantes?|ci.dessous|below)(?=\W*$)",
)
_SENTENCE_START = any_of("le|la|les|l|il|elle|ils|on|ce|c|ca|cet|cette|un|une|en|et|de|par|the|it|this|they|and|by")
_VERBS = vocabulary("est sont etait ete ont fait is are was were has have")


def is_name(text: str) -> bool:
    """Whether a line could be someone's name: a few capitalised words, and no sentence."""
    if len(text) > 50 or not _NAME.fullmatch(text):
        return False
    names = [word for word in words(text) if word not in _PARTICLES]
    if not 0 < len(names) <= 4 or not all(name[0].isupper() for name in names):
        return False
    ends_sentence = text.endswith(".") and len(names[-1]) > 1
    return not ((ends_sentence and len(names) == 1) or _COMMON_WORD.match(fold(names[0])) or _speaks(fold(text)))


def is_contact(key: str) -> bool:
    """Whether a line gives a phone number, an address or a site, and says nothing more."""
    return len(key) <= _MAX_LINE and bool(_CONTACT.search(key)) and not _speaks(key) and not is_reference(key)


def is_trade(key: str) -> bool:
    """Whether a line gives a job or a company."""
    return key.count(" ") < 14 and bool(_TRADE.search(key)) and not _speaks(key) and not key.endswith((".", "!"))


def is_reference(key: str) -> bool:
    """Whether a line gives the number of an order, an invoice or the like."""
    return bool(_REFERENCE.search(key))


def is_postscript(key: str) -> bool:
    """Whether a passage starts with "P.S." or the like."""
    return bool(_POSTSCRIPT.match(key))


def is_form_request(key: str) -> bool:
    """Whether a passage is the field in which a contact form puts the request, under the sender's details."""
    return bool(_FORM_REQUEST.match(key))


def announces_details(key: str) -> bool:
    """Whether the name or address after this passage is what the sender has to say."""
    return key.rstrip().endswith(_OPEN_ENDS) or bool(_ANNOUNCES.search(key[-60:]))


def starts_card(lines: list[Passage], *, is_first: bool) -> bool:
    """Whether lines start with a signature that nothing announces: a name or a company, a job, contact details.

    More is asked of a message's first line, which may be its subject or all of its request.
    """
    first, *following = lines
    if len(first.text) > _MAX_LINE or first.text.endswith((":", "!", "?")):
        return False
    name, *details = _SEPARATOR.split(first.text, maxsplit=1)
    if is_name(name) and " " in name.strip():
        detail = "".join(details)
        if is_contact(fold(detail)) or (is_trade(fold(detail)) and not detail.islower()):
            return True
        return detail.count(" ") < 3 and _count_details(following[:1] if is_first else following) >= 1
    if is_first or not following or (is_name(following[0].text) and " " in following[0].text):
        return False
    if is_name(name):
        return _count_details(following) >= 1 or any(is_contact(fold(detail)) for detail in details)
    if is_contact(first.key):
        return _count_details(following) >= (2 if _STREET.match(first.key) else 1)
    is_heading = first.text[0].isupper() and not first.text.endswith(".") and not _COMMON_WORD.search(first.key)
    is_short = is_trade(first.key) or (len(words(first.key)) <= 3 and not _speaks(first.key))
    return is_heading and is_short and _count_details(following) >= 2


def is_detail(key: str) -> bool:
    """Whether a line gives a job, a company or contact details."""
    return is_contact(key) or is_trade(key)


def _count_details(lines: list[Passage]) -> int:
    """Count the lines that give a job or contact details, up to the first that no signature would hold."""
    count = 0
    for line in lines:
        if is_detail(line.key):
            count += 1
        elif line.key.count(" ") > 5 or line.text.islower() or line.text.endswith((".", "!", ",")) or _speaks(line.key):
            break
    return count


def is_afterthought(text: str, key: str, *, in_card: bool, after_card: bool) -> bool:
    """Whether a passage after a sign-off or a name belongs to the request.

    `in_card` says that it is in the same paragraph as contact details or a notice, where slogans are found.
    `after_card` says that they came in an earlier paragraph.
    """
    if is_reference(key):
        return True
    if is_name(text):
        return False
    if _HOURS.search(key) or may_be_notice(key, cues=3) or key.lstrip().startswith('"'):
        return False
    if FIRST_PERSON.search(key) and len(words(key)) > 2:
        return True
    if _ADVERTISING.search(key) and not _FAULT.search(key):
        return False
    if _speaks(key):
        return True
    if in_card or is_detail(key):
        return False
    if after_card and text[0].isupper() and not (_SENTENCE_START.match(key) or _COMMON_WORD.search(key)):
        return False
    plain_words = sum(word.islower() for word in words(text[:_MAX_LINE]))
    return plain_words >= (1 if text.endswith((".", "!")) else 4)


def _speaks(key: str) -> bool:
    """Whether a line is a sentence of the sender's, rather than a label."""
    if "? " in key or key.endswith("?") or FIRST_PERSON.search(key) or _ASKING.search(key):
        return True
    found = words(key)
    return not _VERBS.isdisjoint(found[1:-1])
