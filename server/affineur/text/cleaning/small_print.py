"""Legal footers in any phrasing, known by how much of their wording is legal. A `key` is a folded text."""

import math
from enum import IntEnum
from functools import lru_cache

from affineur.text.cleaning.folding import any_of, vocabulary, words
from affineur.text.cleaning.footers import is_personal

_MIN_SHARE = 0.25  # of a text's longer words, those that are legal or name mail
_MIN_SHARE_ALONE = 0.4  # where nothing else shows a footer
_SHORT_WORD = 4  # letters

# The starts of words on secrecy, liability, personal data, viruses, ecology and registration.
_LEGAL_STARTS = tuple(
    vocabulary("""
    confiden destin exclusi interdi proscri prohib autoris authori unauthori divulg disclos diffus dissemin distribu
    reprodu copie copy detrui destr supprim effac delet erase expediteur emetteur sender recipient addressee
    intended privileg secret propriet property notif avert aviser preven strict solely reserv tiers illicite illega
    unlawful forbidden habilit acheminement restreint restricted classifi sensib sensitiv intern usage publication
    renferm contien contenu contain jointe attachment annexe mistake erreur error uniquement lecteur reader designe
    named avise exploit utilisation oppos archiv review accept saurai appartient incomb limite regie regis governed
    assurance greffe responsib numerique feuille forets prudence meant unread meprise restitu caractere recorded
    enregistr precaution loss responsab liab declin susceptib engag binding contract contrat legal juridi penal
    poursuit sanction prejudice damage dommage garanti guarantee warrant integrit alter falsifi deform corrupt
    intercept opinion views propos auteur author reflet reflect represent soumis subject condition terms disclaim
    mention monitor surveill complian conform accordance pursuant vigueur applicable reglement regulat article
    expres ecrit written signe agreement accord valeur constitu donnees personnelle personal privacy privee
    politique policy droit right rectifi opposi portabilit traite process collect recueill conserv retain stored
    finalit purpose exerc delegue protect proteg libertes coordonnees consent virus antivir antispam malware
    malveill infect exempt analys scann verifi checked control filtr passerelle gateway secur secure menace threat
    imprim impression print environnement environment planet papier paper arbre tree foret forest ecolog carbon
    empreinte footprint encre energ recycl econom preserv necess utile nature gaspill waste geste screen durable
    sustainab siret siren capital siege social immatricul regist incorporat intracom agrement agree societe company
    limited partnership associati financial conduct""")
)
_LEGAL_WORDS = vocabulary("""
    loi lois law laws fins rgpd gdpr cnil dpo data eco co2 check code green ink save rcs tva vat ape naf sas sasu
    sarl eurl ltd llp plc orias acpr fca inc rna prive private""")
_MAIL_STARTS = tuple(
    vocabulary("mail email message courri fichier document correspond communic transmi envoi echange electro")
)

_MAIL = r"(?:e?-?mails?|mel|messages?|courriels?|courriers?|correspond[ae]nces?|communications?|transmissions?|envois?)"
# What a footer speaks of, and a request seldom does: the mail that it is in, and its reader's data or printer.
_OWN_SUBJECT = any_of(
    rf"(?:ce|cet|cette|presente?|this|tout|tous les|all) (?:\w+ )?{_MAIL}|nos (?:echanges|envois|courriels)|herein",
    r"(?:toute personne|quiconque|anyone) (?:\w+ )?rece\w+|absence de virus|decline toute responsabilite$",
    r"(?:may|peu(?:t|vent) etre) (?:be )?(?:recorded|monitored|enregistre|controle|surveille)\w*|on behalf of",
    r"couverte?s? par le secret",
    r"(?:cannot|ne (?:pouvons|peut|saurait)) (?:be |etre )?(?:garanti|guarant|tenu|accept)\w*",
    r"(?:nos|our) (?:\w+ )?(?:conditions generales|terms)|(?:peut|peuvent) etre exerces?|incorporated in",
    r"^\W*(?:c\d\W+\w+|document interne\b.*|\w+ (?:and|&) confidential)\W*$|^\W*(?:19|20)\d\d .*confidential",
    rf"^\W*(?:{_MAIL}|document|contenu|informations?) (?:\w+ )?(?:confid|prote|reserv|analys|verifi|scann|certif)\w+",
    rf"^\W*(?:messagerie (?:prote|secur)\w+|(?:strictly )?(?:private|privileged|confidential)\b.{{0,20}}(?:{_MAIL}|:))",
    r"(?:internet|e-?mail|electronic) (?:communications?|transmissions?)|(?:messages|communications) electroniques",
    r"(?:incoming|outgoing) e?-?mails?",
    r"(?:informations?|renseignements) (?:\w+ )?(?:transmis|contenu|transmit|contain)\w+",
    r"ne vous (?:est|etait|sont) pas destine\w*|(?:pas|not) (?:\w+ ){1,2}(?:destinataire|recipient) (?:prevu|vise)",
    r"(?:vos|your) (?:\w+ )?(?:donnees|coordonnees|droits|data|rights|details)|(?:notre|our) (?:politique|privacy)",
    r"donnees (?:\w+ ){0,3}(?:que vous|font l'objet)|(?:how we|we) (?:\w+ )?(?:use|handle|process|collect)",
    r"^\W*(?:classification|sensitivity|niveau de confidentialite|mentions legales|legal notice)",
    r"avant (?:d'imprimer|(?:toute |l')?impression)|before (?:you )?print\w*",
    r"n'imprim(?:ez|ons)|print only|only print|(?:not|don't) print unless",
    r"(?:pens|preserv|proteg|respect|economis|sauv|limit|redui?s|agiss|adopt|evit)ons",
    r"save (?:a |the )?(?:tree|pa|pl)\w*",
    r"(?:pensez a|preservez|protegez|respectez|pour) (?:l'|la |le )(?:environnement|planete|nature|developpement)",
    r"pensez.y|^\W*(?:un|chaque) (?:e?-?mail|courriel|geste)",
    r"(?:go|be|stay|keep it) green|eco.?(?:responsable|geste|citoyen)s?",
    r"^(?!l[ea] |the )(?:\S+ ){0,12}(?:siret|siren|tva|vat|company (?:no|number))\W+(?:\w+\W+){0,2}[a-z]{0,2}\d\d+",
    r"(?:authori[sz]ed and )?regulated by|is a (?:\w+ ){0,2}(?:company|trading name)",
    r"(?:soumise?|regie?) (?:au|par l\w+)",
)
# What a request says, and a footer does not.
_CUSTOMER_S = any_of(
    r"nous (?:vous )?(?:souhait|demand|exige|voul|voudr|aimer|av|n'av|n'arriv|contest)\w*+(?! de nous)",
    r"en demeure|resili\w+|demande de|(?:a|ont) ete (?:envoy|divulg|transmis|pirat)\w+",
    r"(?:are|is) being|fausses?|mauvaise?|wrong|nos (?:mails|messages) sont",
    r"we (?:would|want|wish|request|demand|need|have(?! taken)|had|got|received|keep)",
    r"vous (?:m'|nous )?avez (?!recu)\w+",
    r"impossible|comment|pourquoi|on (?:peut|nous|vous|ne|se)|hier",
    r"depuis|toujours pas|svp|stp|urgent|yesterday|since|still|why",
    r"(?:pou(?:v|rri)ez|avez).vous|(?:can|could|would) you|(?:message|mail) d'erreur|error message|p\.? ?s",
    r"factures?|commandes?|colis|rembours\w+|(?:ce|notre|le|son) compte|abonnement|plainte|mot de passe",
    r"transporteur|livreur|vendeur|conseiller|voisin|carrier|courier|driver|seller",
    r"invoices?|parcel|refund|(?:our|the|this) (?:account|order)|password",
    r"bloqu\w+|plante|marche|fonctionne|affiche|apparait|n'arrive\w*|faux|blocked|fails?|crashes|bounc\w+|shows",
)
_ORDER = any_of(r"merci d(?!e ne|e n')\w*|veuillez(?! n)|please(?! do| note)|(?:supprim|effac|retir|envoy|transmett)ez")
_STORY = any_of(
    r"(?:a|ont) (?:\w+ )?ete|avait|aurait|etai\w+|(?:est|sont) (?:parti|arrive|reste)e?s?|was|were|ha(?:s|ve) been",
    r"a eu|ensuite|puis|parce|en fait|trop|tres|il faut|then|because|too",
)
_CONDITION = any_of(
    r"si|s'il|n'etes pas|en cas|par erreur|sinon|pour (?:en savoir|toute|exercer|la planete)",
    r"if|in error|for more|to learn",
)


class Position(IntEnum):
    """Where a passage stands, under the request. The lower it is, the less it takes to be a footer."""

    OPENING = 0  # under a greeting, or in the request's own paragraph
    BODY = 1
    APART = 2  # under a signature, a drawn line or an earlier notice
    UNDER_NOTICE = 3  # in the same paragraph


# The legal words that it takes: with a footer's own subject, and without.
_ENOUGH = {
    Position.OPENING: (2, math.inf),
    Position.BODY: (2, 3),
    Position.APART: (1, 2),
    Position.UNDER_NOTICE: (1, 1),
}


def is_small_print(key: str, position: Position, *, wrapped_end: str = "") -> bool:
    """Whether a passage under the request is a legal footer. `wrapped_end` is the rest of its sentence."""
    # A request with no full stop may stand right above a footer, which then names its own subject.
    if wrapped_end and _OWN_SUBJECT.search(key) and not _OWN_SUBJECT.search(wrapped_end):
        key += " " + wrapped_end
    found = words(key)
    legal = set(filter(_is_legal, found))
    with_subject, without_subject = _ENOUGH[position]
    if len(legal) < with_subject or is_personal(key) or _CUSTOMER_S.search(key):
        return False
    if position is Position.UNDER_NOTICE:
        return True
    if _ORDER.search(key) and not _CONDITION.search(key):  # a footer's orders are for a case that may not arise
        return False
    weighty = [word for word in found if word in legal or (len(word) > _SHORT_WORD and word.isalpha())]
    share = sum(word in legal or word.startswith(_MAIL_STARTS) for word in weighty) / len(weighty)
    if share < _MIN_SHARE:
        return False
    if _OWN_SUBJECT.search(key):
        return True
    # A footer states rules, where a request tells what happened.
    return len(legal) >= without_subject and share >= _MIN_SHARE_ALONE and not _STORY.search(key)


@lru_cache(maxsize=4096)
def _is_legal(word: str) -> bool:
    return word in _LEGAL_WORDS or (len(word) >= _SHORT_WORD and word.startswith(_LEGAL_STARTS))
