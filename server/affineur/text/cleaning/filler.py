"""Lines that are neither courtesy nor notice, and still say nothing: a vague subject, or a pointer to a reply."""

import re

from affineur.text.cleaning.folding import any_of, fold, vocabulary, words

_MAX_LINE = 80  # characters

# "Urgent" and "Relance" are left out: they say something to a model of priority.
_VAGUE_WORDS = vocabulary("""
    a au avec d de depuis des du en et l la le les ma mon n no notre par pour sur un une via votre vos svp
    demande demandes question questions information informations info infos renseignement renseignements precision
    precisions message mail courriel nouveau nouvelle formulaire contact prise petite petit rapide besoin aide suite
    appel echange conversation telephonique dossier ticket ref reference service client sav support
    divers generale objet sujet an about from for my our the to your please request inquiry enquiry query quick new
    form help need needed assistance call case general customer following follow up""")
_VAGUE_SUBJECT = any_of(
    r"demandes?|questions?|info\w*|renseignements?|precisions?|message|contact|aide|suite|dossier|ticket|ref\w*|divers",
    r"service client|sav|request|[ei]nquiry|query|help|assistance|case|support",
)
_POINTER = re.compile(
    r"[\[(<]?(?:\.+|snip)[\])>]?"
    r"|(?:(?:voir|cf\.?|voici|see|je (?:vous )?reponds|(?:ma|mes|my) )? ?"
    r"(?:reponses?|answers?|repl(?:y|ies)|comments?)? ?"
    r"(?:ci.dessous|plus bas|dans (?:le texte|(?:le corps d[eu] )?(?:votre )?(?:mail|message))|below|inline))"
    r"|(?:ok|d'accord|entendu|parfait|tres bien|(?:c'est |bien )note|(?:message )?bien recu|noted|got it|understood)"
    r"(?:,? (?:merci|thanks))?"
)


def without_filler(request: str) -> str:
    """Drop a first line that is a vague subject, and lines that only point or acknowledge, if others are left."""
    first, *others = request.split("\n")
    lines = others if _is_vague_subject(first) else [first, *others]
    kept = "\n".join(line for line in lines if not _is_pointer(line))
    return re.sub(r"\n{3,}", "\n\n", kept).strip() or request


def _is_vague_subject(line: str) -> bool:
    if len(line) > _MAX_LINE:
        return False
    key = fold(line)
    is_vague = all(word in _VAGUE_WORDS or word.isdigit() for word in words(key))
    return is_vague and bool(_VAGUE_SUBJECT.search(key))


def _is_pointer(line: str) -> bool:
    key = fold(line[: _MAX_LINE + 1]).strip()
    return len(line) <= _MAX_LINE and bool(_POINTER.fullmatch(key) or _POINTER.fullmatch(key.rstrip(" .:!")))
