"""The usual names of columns, in English and French, and in Jira's German, Spanish and Portuguese exports."""

import re
import unicodedata
from collections.abc import Iterable

Tiers = tuple[tuple[str, ...], ...]
"""Folded names. An earlier tier wins over a later one; two names of one tier are a tie."""


def _tiers(*tiers: str) -> Tiers:
    return tuple(tuple(tier.split(", ")) for tier in tiers)


_SUBJECTS = "subject, sujet, objet, summary, resume, title, titre, short description, ticket subject"
_OTHER_SUBJECTS = "zusammenfassung, resumen, resumo"
TEXT = _tiers(
    "text",
    "texte, texts, textes, ticket text, texte du ticket",
    "description, body, corps, message, content, contenu, sentence, phrase, utterance, verbatim, review, avis, "
    "question, query, demande, sentence1, premise, ticket description, description du ticket, corps du message",
    _SUBJECTS,
    "comment, commentaire",
    "beschreibung, descripcion, descricao",
    _OTHER_SUBJECTS,
)
SUBJECT = _tiers(_SUBJECTS, _OTHER_SUBJECTS)
PAIR = _tiers("text pair", "sentence2, hypothesis")
LABEL = _tiers(
    "label",
    "labels, etiquette, etiquettes, label text, label name, true label",
    "category, categorie, categories, class, classe, intent, intention, motif, topic, theme, sentiment, target",
    "tag, tags",
)
ID = _tiers(
    "id",
    "issue key, work item key, cle de ticket, cle du ticket, vorgangsschlussel, clave de incidencia, chave da item",
    "ticket id, id ticket, id du ticket, identifiant, uuid",
    "key, ref, reference, number, numero, ticket number, numero de ticket, numero du ticket, n ticket",
    "cle, issue id, id de ticket, id de la incidencia, id da item",
)
USUAL = frozenset(name for tiers in (TEXT, PAIR, LABEL, ID) for tier in tiers for name in tier)


def fold(name: str) -> str:
    """Drop case, accents, punctuation and stray spaces: ` Catégorie_Client ` gives `categorie client`."""
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    letters = "".join(character for character in decomposed if not unicodedata.combining(character))
    return re.sub(r"[\W_]+", " ", letters).strip()


def best_matches(names: Iterable[str], tiers: Tiers) -> list[str]:
    """Return those of `names` that are in the best tier that has any. Several are a tie."""
    folded = {name: fold(name) for name in names}
    for tier in tiers:
        if matches := [name for name in folded if folded[name] in tier]:
            return matches
    return []


def is_sentence(cell: str) -> bool:
    """Tell a ticket from the name of a column."""
    words = len(cell.split(maxsplit=4))
    return words > 4 or (words > 1 and cell.endswith((".", "!", "?", "…")))


def first_line(error: Exception) -> str:
    """Quote a library's error inside a message of one line."""
    line, _, _ = str(error).strip().partition("\n")
    return line.rstrip(".")[:300] or type(error).__name__
