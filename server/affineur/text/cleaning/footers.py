"""Notices that a server or a company adds to every message: legal footers, banners and taglines."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from affineur.text.cleaning.folding import any_of, fold, words

_STEM = 6  # letters

FIRST_PERSON = any_of(r"je|j'|j ai|jai|mon|ma|mes|moi|me|m'|my|i(?= [a-z]{2}|')")


class Notice(NamedTuple):
    """A kind of notice. It has enough words of its topic, and a turn of phrase that a customer would not use."""

    topic: frozenset[str]
    enough: int
    voice: re.Pattern[str]
    needs_no_voice_from: int | None = None
    """So many words of the topic make a notice in any phrasing. None if a customer may well write of that topic."""
    is_banner: bool = False
    """Whether it stands above the request, rather than after it."""


def _stems(key: str) -> frozenset[str]:
    return frozenset([word[:_STEM] for word in words(key)])


_MAIL = r"(?:e-?mails?|mails?|messages?|courriels?|courriers?|mel|communications?|transmission|envoi)"
_THIS_MAIL = rf"(?:ce|cet|cette|ces|presente?|this|these) (?:\w+ )?{_MAIL}(?! d'erreur)"

_NOTICES = {
    "confidentiality": Notice(
        _stems("""confidentiel destinataire destine exclusif intention interdite proscrite autorisee diffusion
        divulgation copie reproduction distribution detruire supprimer effacer expediteur emetteur avertir erreur
        integrite responsabilite altere falsifie privilegie secret professionnel couvertes contenues strictement
        jointes engage protege intended recipient addressee solely prohibited unauthorized disclosure copying
        dissemination notify sender delete destroy error liability attachments legally opinions views author
        necessarily auteur fichiers alteration susceptible responsable"""),
        2,
        any_of(
            rf"{_THIS_MAIL}.{{0,200}}(?:confiden|destinat|exclusi|intended|privile|secret|engage|author)\w*",
            rf"(?:si vous (?:avez recu|recevez)|if you (?:have )?received?) {_THIS_MAIL}",
            r"(?:etes pas|are not) (?:le |the |son |l'un des |an )?(?:intended|named|destinataires?)",
            r"toute (?:utilisation|diffusion).{0,150}(?:interdite|autorisee|proscrite)s?",
            r"tout message electronique",
            r"(?:societe|expediteur) decline toute",
            r"confidentiality notice|(?:avis|clause) de (?:confidentialite|non.responsabilite)|disclaimer",
            r"n'engagen?t? (?:que|pas)|(?:opinions|views) (?:exprimee|expressed)\w*|accepts? no (?:liab|respons)\w+",
            r"(?:intended|meant) (?:only|solely|exclusively) for",
        ),
        needs_no_voice_from=5,
    ),
    "ecology": Notice(
        _stems("""imprimer imprimez impression environnement planete papier arbres necessaire pensez ecologique eco
        print printing environment paper trees consider necessary think need nature economisons co2 mail email
        message courriel energie carbone pollue energy carbon green screen"""),
        2,
        any_of(
            rf"(?:n'imprim\w+|(?:ne pas |avant d'|besoin d')imprimer) {_THIS_MAIL}",
            rf"(?:not|only|need to|before) print\w* {_THIS_MAIL}",
            r"n'imprim(?:ez|ons) (?:que|qu'|pas)",
            r"think before|(?:consider|think \w+|save) (?:the |a )?(?:env|pla|tree)\w+",
            r"(?:pens|preserv|proteg|respect|economis)(?:ez|ons) (?:a )?(?:l'environnement|la planete|le papier)",
            rf"(?:un|chaque|every|an) {_MAIL}.{{0,40}}(?:energie|co2|pollue|carbone?|energy)|think green",
            r"g de co2|eco.(?:attitude|geste|responsable)s? ?[:!,] ?\w+",
        ),
    ),
    "privacy": Notice(
        _stems("""rgpd gdpr cnil dpo donnees personnelles droit droits acces rectification opposition effacement
        portabilite traitement traitees collectees informatique libertes reglement conformement exercer politique
        confidentialite protection conservees data personal privacy policy rights processed erasure accordance"""),
        3,
        any_of(
            r"vous (?:disposez|beneficiez|pouvez (?:exercer|acceder|demander))|vos (?:donnees|droits|informations)",
            r"donnees (?:\w+ ){0,3}sont (?:traitees|conservees)",
            r"vous concern\w+|notre politique|(?:donnees|informations) (?:\w+ ){0,2}(?:recueillies|collectees)",
            r"your (?:personal|data|rights|information)|you have the right|our privacy|we process",
        ),
    ),
    "subscription": Notice(
        _stems("""desinscrire desinscription desabonner desabonnement recevoir recevez inscrit abonne newsletter
        cliquez lien liste preferences navigateur affiche unsubscribe subscribed receiving receive received click
        list browser view opt mailing stop version"""),
        2,
        any_of(
            r"vous (?:des(?:inscri|abonn)\w+|recevez ce\w*|ne souhaitez plus recevoir)|ne plus recevoir nos",
            r"(?:voir|consulte[rz]) la version en ligne",
            r"^\W*(?:se desinscrire|se desabonner|unsubscribe) *[|:]|(?<!\" )(?<!\")(?:cliquez|click) (?:ici|here)",
            r"you(?: are|'re)? receiv\w+ this|^to unsubscribe|no longer wish to|^\S+ mailing list$",
            r"(?:votre|your) (?:navigateur|browser)",
        ),
    ),
    "antivirus": Notice(
        _stems("""virus viruses antivirus verifiee analyse absence logiciel garanti controle scanned checked free
        software malware avast avg norton kaspersky eset bitdefender mcafee mailscanner www aucun securite suspect
        menace security threats"""),
        2,
        any_of(
            rf"{_THIS_MAIL} (?:a ete|has been|was) (?:analyse|verifie|controle|scanne|checked)\w*",
            rf"{_THIS_MAIL}.{{0,100}}(?:anti.?)?virus\w*|virus.{{0,60}}{_THIS_MAIL}",
            r"^(?:(?:garanti )?sans virus|virus.free)\W*www|^(?:scanned by|analyse par)",
        ),
    ),
    "external sender": Notice(
        _stems("""externe exterieur provient provenant organisation expediteur cliquez liens ouvrez jointes
        prudence prudent ouvrir vigilant attention hameconnage phishing souvent important external outside
        originated caution warning sender click links attachments recognize safe often"""),
        2,
        any_of(
            rf"{_THIS_MAIL}.{{0,50}}(?:exter\w+|outside|dehors|hors|provient d'internet)",
            r"ne cliquez|n'ouvrez|(?:do not|don't) (?:click|open)",
            rf"^\W*(?:\w+\W+)?(?:(?:{_MAIL}|expediteur) externe|external (?:{_MAIL}|sender))",
            r"vous n\W?\w* ?(?:obtenez|recevez) pas souvent|you don't often get",
            r"(?:cet expediteur|this sender) .{0,40}(?:votre organisation|your organi[sz]ation)",
        ),
        is_banner=True,
    ),
    "automatic": Notice(
        _stems("automatiquement genere envoye repondre generated sent reply monitored"),
        2,
        any_of(rf"{_THIS_MAIL}.{{0,30}}automat\w+|ne pas (?:y )?repondre a ce\w*|(?:do not|don't) reply to this"),
    ),
    "company": Notice(
        _stems("""sas sarl sa sasu eurl capital rcs siret siren siege social tva ape naf orias immatriculee
        registered england wales office company number vat ltd limited droits reserves rights reserved"""),
        2,
        any_of(
            r"au capital|rcs|siege social|registered (?:in|office)|tous droits reserves|all rights reserved",
            r"immatriculee? (?:a|au)|orias",
        ),
        needs_no_voice_from=4,
    ),
    "working hours": Notice(
        _stems(
            "deconnexion dehors soir heures horaires travail repondre reponse immediate outside working hours respond"
        ),
        3,
        any_of(
            rf"droit a la deconnexion|{_THIS_MAIL}.{{0,40}}(?:en dehors|outside)",
            r"(?:mes horaires de travail|my working (?:hours|day)).{0,60}(?:votres|your\w*)",
            r"n'appellen?t? pas de reponse",
        ),
    ),
}
_TOPICS = frozenset().union(*(notice.topic for notice in _NOTICES.values()))

_PERSONAL_NOTICE = any_of(
    r"(?:besoin d'imprimer|need to print) (?:ce|cet|this)|mes horaires de travail|my working|pas de reponse immediate",
    r"(?:si vous|s'il ne vous|if you).{0,150}(?:m'en|me (?:prevenir|le signaler)|m'avertir|(?:notify|let|contact) me)",
)

_DEVICE = (
    r"(?:iphone|ipad|ipod|android|samsung|galaxy|huawei|xiaomi|redmi|xperia|pixel|blackberry|smartphone|mobile|phone"
    r"|telephone|portable|tablette|tablet|appareil|device|outlook|yahoo|gmail|courrier|mail|proton\w*|orange|sfr|aol"
    r"|windows|thunderbird|spark|bluemail|gmx|laposte|free|mac)"
)
_BEFORE_DEVICE = r"(?:(?:mon|ma|my|un|l'?|the|la|messagerie|securisee|application|appli|app) ?){0,3}"
_TAGLINE = re.compile(
    r"[-_( ]*+(?:(?:(?:message |mail )?(?:envoye|expedie)e?|sent|provenance) ?"
    r"(?:de|depuis|a partir d|avec|via|par|from|with|using|:)"
    rf"[e' ]*(?:{_BEFORE_DEVICE}{_DEVICE}"
    r"|(?:mon|my) |\w+app\b)"
    r"|(?:telecharge[rz]|obtenir|obtenez|get|download) (?:outlook|bluemail|typeapp) (?:pour|for)"
    r"|message dicte|yahoo mail ?: )(?P<rest>.{0,110})"
)
_APOLOGY = any_of(r"excus\w+|pardon\w*|desole|typos|brevity")
_TYPOS = re.compile(
    r"[-_( ]*+(?:(?:envoye|ecrit|tape|redige|dicte|sent|typed|written) [^.?]{0,50})?"
    r"(?:pardon\w*|excus\w+|desolee?|sorry) (?:\w+ ){0,3}(?:fautes|coquilles|brievete|typos|brevity)[\w ']{0,30}\W*"
)
_COMPLAINT = any_of("mais|pas|jamais|rien|hier|erreur|le|et|compte|adresse|espace|but|not|never|error|and|account|to")
_LABEL = re.compile(
    r"\W*+(?:externe?|external|ext|disclaimer|avertissement|unsubscribe|se des(?:inscrire|abonner)|sans virus"
    r"|virus.free|(?:c\d\W+)?(?:interne|internal|restricted))\W*"
)


def is_tagline(key: str) -> bool:
    """Whether a folded line names the sender's phone or mail program, or begs pardon for its typos."""
    if len(key) >= 200:
        return False
    found = _TAGLINE.match(key)
    if not found:
        return bool(_TYPOS.fullmatch(key))
    rest = found["rest"]
    if key.startswith("yahoo") or _APOLOGY.search(rest):
        return True
    return len(words(rest.partition("<")[0])) <= 7 and not (FIRST_PERSON.search(rest) or _COMPLAINT.search(rest))


def without_tagline(text: str) -> str:
    """Drop a tagline that is written on the same line as the last sentence."""
    start = max(text.rfind("Envoy"), text.rfind("Sent "))
    request = text[: max(start, 0)].rstrip()
    return request if request.endswith((".", "!", "?")) and is_tagline(fold(text[start:])) else text


def is_label(key: str) -> bool:
    """Whether a folded line is a notice's title or link, in brackets or other decoration."""
    return not key[0].isalpha() and bool(_LABEL.fullmatch(key))


def notice_in(key: str, following: Iterable[str] = ()) -> Notice | None:
    """Find the kind of notice that a folded passage starts. The `following` ones of its paragraph add to its cues."""
    cues = _stems(key) & _TOPICS
    if not cues:
        return None
    key = key.lstrip(" !-_=#[(|/\\")
    for notice in _NOTICES.values():
        if not cues.isdisjoint(notice.topic) and _sounds_like(notice, key, cues) and not is_personal(key):
            more_cues = _stems(" ".join(other for other in following if not is_personal(other)))
            cues |= more_cues
            if len(cues & notice.topic) >= notice.enough:
                return notice
    return None


def _sounds_like(notice: Notice, key: str, cues: frozenset[str]) -> bool:
    if notice.needs_no_voice_from and len(cues & notice.topic) >= notice.needs_no_voice_from:
        return True
    return bool(notice.voice.search(key))


def is_personal(key: str) -> bool:
    """Whether the sender speaks of themselves or asks a question, as few notices do."""
    return bool(FIRST_PERSON.search(key) or key.endswith("?")) and not _PERSONAL_NOTICE.search(key)


def may_be_notice(key: str, *, cues: int, after: Notice | None = None) -> bool:
    """Whether a folded passage has enough words of one notice's topic. Only the same topic goes on after a banner."""
    stems = _stems(key)
    notices = [after] if after and after.is_banner else _NOTICES.values()
    return any(len(stems & notice.topic) >= cues for notice in notices) and not FIRST_PERSON.search(key)
