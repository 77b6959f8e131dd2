"""Greetings, pleasantries and sign-offs: sentences made only of words that ask nothing."""

import re
from collections.abc import Callable

from affineur.text.cleaning.folding import MAX_FOLDED, any_of, fold, vocabulary, words

_MAX_NAME = 4  # words

_SMALL_WORDS = vocabulary("""
    a ai au aux avec c ca ce ces cet cette chez d dans de des deja du e en encore est et j je l la le les m ma me
    mes moi mon nos notre nous on ou par pour qu que sera si sur t ta te tes toi ton tous tout toute toutes tres tu
    un une vos votre vous y madame monsieur mesdames messieurs mme mr cher chere chers equipe bien about again all
    am an and any are as at be can do for from have i if in is it ll much my of or our s so team that the this to us
    very we will with you your yours""")
COURTESIES = _SMALL_WORDS | vocabulary("""
    merci mercii mci remercie remercions remerciant remerciements avance beaucoup bcp infiniment mille grand
    vivement aide reponse retour attention comprehension diligence reactivite rapidite temps patience assistance
    soutien mail message courriel rapide prompte prompt favorable positive part portee porterez accorderez
    apporterez pourrez voudrez porter apporter accorder accorde consacre precieuse bienveillance collaboration
    demande requete egard prise consideration compte necessaire faire tenir informe informee courant avoir lu lue
    pris lecture suite donnerez attente attendant lire nouvelle nouvelles comptant espoir esperant espere esperons
    plaisir restant reste restons demeure disposition disponible entiere information informations renseignement
    renseignements complement precision precisions complementaire complementaires supplementaire supplementaires
    question questions besoin cas echeant allez vas va portez passe passez trouve trouvera forme sante comment
    souhaite souhaitant souhaitons bon bonne bons bonnes belle bel beau excellente excellent agreable journee soiree
    nuit semaine week end weekend we fin apres midi abord continuation reception courage dimanche fetes annee
    vacances meilleurs meilleures voux voeux bientot vite plus cordialement cordiales cordiale cdlt cdt crdlt
    cordialment sincerement sinceres salutations distinguees distingues respectueusement respectueuses respectueux
    amicalement amities chaleureusement bises bisous bav sentiments permets permettons ecrire ecris contacter
    contacte solliciter adresser adresse reviens revenir viens vers aujourd hui sujet present presente desole
    desolee deranger derangement excusez prenez soin thanks thank thx many lot advance help reply response answer
    time support understanding cooperation quick swift speedy kind kindly kindest best warm warmest warmly regards
    wishes sincerely faithfully truly cheers rgds br respectfully look looking forward hearing hear back soon
    getting appreciate appreciated would greatly matter hope hoping trust re doing well finds email good great nice
    lovely wonderful day evening afternoon take care how please let know need further anything else more writing
    reaching out today sorry bother talk speak avez etes as raison suivante suivant point fais echange echanges
    conversation telephonique appel matin hier pardon tardive petite repondre repondu recu courrier anticipes ecoute
    revoir tenez traiter dernier precedent votre encore tres sympathique famille proches joyeuses infinie gratitude
    reconnaissant reconnaissante efforts late apologies having quickly had ahead regarding following up ve possible
    cote tard""")
_ADDRESSEES = _SMALL_WORDS | vocabulary("""
    bonjour bonsoir hello re monde service client clients clientele sav support commercial technique apres vente
    responsable directeur directrice maitre docteur mademoiselle mlle dames sir sirs madam ms mrs dr there everyone
    everybody folks guys customer care whom may concern nouveau""")

_HELLO = (
    r"(?:re[- ]?|bien le )?bon(?:jours?|soir)|bjr|bsr|salut|slt|coucou|allo(?=,)"
    r"|hello|hi|hey|greetings|good (?:morning|afternoon|evening)|morning(?=,)"
)
_TITLE = (
    r"madame|monsieur|mesdames|messieurs|mademoiselle|maitre|docteur|chere?s?|a l'attention d[eu]|a qui de droit"
    r"|dear|sirs?|to whom"
)
_GREETING = re.compile(rf" *(?:(?P<hello>{_HELLO})|{_TITLE})\b")
_PAUSE = re.compile(r"[,!.:;] *| - |$")
_SENTENCE_END = re.compile(r"(?<=[.!?…])(?<!\b[A-Z]\.)(\s+)(?![!?»])")

SIGN_OFF = any_of(
    r"cordiale?ment|cdl?t|crdlt|bav|salutations|sincerement|respectueusement|amicalement|amities|chaleureusement",
    r"bises|bisous|bien a (?:vous|toi)|(?:meilleurs|mes) sentiments|a (?:tres )?(?:bientot|vite)|au plaisir|au revoir",
    r"(?:bon(?:ne)?s?|bel(?:le)?|beau|excellente?|agreable) (?:journee|soiree|nuit|semaine|week|weekend|we|fin|apres"
    r"|continuation|reception|courage|dimanche|fetes|vacances)|prenez soin|^a plus(?: tard)?(?=\W*$)",
    r"regards|rgds|^br|^best|best wishes|all the best|sincerely|faithfully|truly|cheers|respectfully|warmly|take care",
    r"have an? \w+ (?:day|evening|afternoon|week|weekend)|(?:talk|speak) soon",
)
THANKS = any_of(r"mercii?|mci|remerci\w+|thanks?|thx")
_PLEASANTRY = any_of(
    r"(?:dans|en) (?:l|cette).attente|en attendant|dans l.espoir|esper\w+|compt\w+ sur|disposition|rest\w+ disponible",
    r"me permets|nous permettons|vous (?:ecris|contacte)|(?:re)?viens vers|m.adresse a|derange\w+|bonne annee|voe?ux",
    r"fais suite|^suite a (?:notre|votre)|reponse tardive|late (?:reply|response)|ai bien recu votre|a votre ecoute",
    r"look\w* forward|hop(?:e|ing)|trust|appreciated?|let (?:me|us) know|writing|reaching out|bother",
)
_HOW_ARE_YOU = re.compile(r"(?:comment (?:allez.vous|vas.tu|ca va)|vous allez bien|ca va|how are you(?: doing)?)\W*")
_ASKS = re.compile(
    r"\bmerci d(?:e |')(?!votre|vos|ton|avance|tout|faire le nec|me tenir|m'avoir|avoir|l.attention)|\?"
    # Polite words also make up requests: "Je vous écris pour un retour".
    r"|\b(?:je souhaite (?:faire|avoir|des|plus|un retour)|(?:contacte|ecris) pour (?:un|faire|avoir|des)"
    r"|demande de retour|mon (?:compte|retour|adresse)|j'ai besoin|i need)\b"
)
_SEE_YOU = ("a+", "@+", "a++")
_FORMULA = re.compile(
    r"\b(?:(?:(?:je|nous) vous (?:prie|prions) d.{1,2}(?:bien vouloir )?|veuillez )(?:agreer|croire|recevoir|accepter)"
    r"|recevez|agreez|croyez|(?:je|nous) vous (?:adress|present)\w+)\b[^.?]{0,120}"
    r"\b(?:salutations?|sentiments|consideration|respects?|hommages)\b[^.?]{0,60}"
)
_AT_DISPOSAL = re.compile(
    r"(?:n'hesitez pas a (?:me (?:re)?(?:contacter|joindre)|revenir vers moi)"
    r"|(?:please )?(?:do not|don't) hesitate to (?:contact me|get in touch|reach out)|feel free to contact me)"
)
_TRAILING = re.compile(
    r"(?:[,;] *| - | )(?=(?:bien |tres |best |kind )?(?:cordialement|cdl?t|regards)|merci (?:d'|par )avance"
    r"|bonne (?:journee|soiree)|thanks in advance|bien a vous)"
)


def without_greeting(text: str) -> str:
    """Take the greeting off the start of a text, which leaves nothing of "Bonjour Madame Petit,"."""
    for _ in range(3):  # "Bonjour, Madame, Monsieur,"
        key = fold(text[:100])
        greeting = _GREETING.match(key)
        if not greeting:
            break
        pause = _PAUSE.search(key.replace("m. ", "m  ").replace("mr. ", "mr  "), greeting.end())
        assert pause is not None
        addressee = text[greeting.end() : pause.start()]
        rest = text[pause.end() :].lstrip(" \xa0\n!.,*")
        alone = not words(fold(rest))
        # "Madame Petit, ma mère, a déménagé" greets nobody.
        may_name = alone or bool(greeting["hello"]) or greeting[0].startswith(("dear", "cher"))
        if _is_addressee(addressee, may_name=may_name, any_case=alone and pause[0].startswith(",")):
            text = "" if alone else rest
        elif greeting["hello"] and key[greeting.end() :].startswith(" "):
            return text[greeting.end() :].lstrip()
        else:
            break
    return text


def _is_addressee(text: str, *, may_name: bool, any_case: bool) -> bool:
    names = [word for word in words(text) if fold(word) not in _ADDRESSEES]
    if not names:
        return len(words(text)) <= 7 and not {"je", "j", "i", "est", "is"} & set(words(fold(text)))
    if any_case and len(names) == 1:
        return True
    return may_name and len(names) <= 3 and names[0].istitle() and all(name[0].isupper() for name in names)


def without_courtesies(text: str, *, also: Callable[[str], bool] | None = None) -> tuple[str, str]:
    """Drop the courteous sentences of a text, and those that `also` picks.

    Return what is left, and the folded courtesies that came after it.
    """
    if len(text) > MAX_FOLDED:  # only its end can be a sign-off
        end, closing = without_courtesies(text[-MAX_FOLDED:])
        return (text[:-MAX_FOLDED] + end).rstrip(), closing
    kept = ""
    closing = ""
    pieces = _SENTENCE_END.split(text)
    for sentence, space in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        key = fold(sentence)
        start = 0 if also and also(sentence) else _courtesy_start(sentence, key)
        signs = bool(closing) and not space and _is_signed(sentence, closing)
        if start and not signs:
            kept += sentence + space if start == len(sentence) else sentence[:start].rstrip(" ,;\n") + space
            closing = ""
        closing += key[start:]
    return kept.rstrip(), closing


def _is_signed(sentence: str, closing: str) -> bool:
    """Whether what follows a courtesy on its line is a name."""
    names = words(sentence)
    if not 0 < len(names) <= _MAX_NAME or sentence.endswith(("!", "?")):
        return not names
    is_capitalised = all(name[0].isupper() for name in names) and not sentence.isupper()
    return is_capitalised and (len(names) > 1 or not sentence.endswith(".") or bool(SIGN_OFF.search(closing)))


def _courtesy_start(sentence: str, key: str) -> int:
    """Find where the courtesy that ends a sentence starts: 0 if it is all courtesy, its length if it has none."""
    if _is_courtesy(sentence, key):
        return 0
    if formula := _FORMULA.search(key):
        lead = key[: formula.start()]
        if len(words(key[formula.end() :])) <= _MAX_NAME:
            return 0 if COURTESIES.issuperset(words(lead)) else formula.start()
    trailing = _TRAILING.search(key, max(len(key) - 80, 0))
    if trailing and _is_courtesy(sentence[trailing.end() :], key[trailing.end() :]):
        # "Il m'a répondu cordialement." is no sign-off.
        is_adverb = trailing[0] == " " and sentence[trailing.end() :] in ("cordialement.", "bonne journée.")
        if not is_adverb and not key[: trailing.start()].endswith((" une", " ma", " de", " pas", " peu")):
            return trailing.start()
    return len(sentence)


def _is_courtesy(sentence: str, key: str) -> bool:
    key = key.strip()
    if key.rstrip(" ,.!") in _SEE_YOU:
        return True
    if offer := _AT_DISPOSAL.search(key) if "hesit" in key or "feel" in key else None:
        return COURTESIES.issuperset(words(key[: offer.start()] + key[offer.end() :]))
    found = words(key)
    polite = next((index for index, word in enumerate(found) if word not in COURTESIES), len(found))
    if not polite or len(found) - polite > _MAX_NAME:
        return False
    if polite < len(found) and not _ends_on_name(sentence, found[:polite], len(found) - polite):
        return False
    if _ASKS.search(key):
        return bool(_HOW_ARE_YOU.fullmatch(key))
    return bool(SIGN_OFF.search(key) or THANKS.search(key) or _PLEASANTRY.search(key))


def _ends_on_name(sentence: str, courtesy: list[str], length: int) -> bool:
    """Whether the last `length` words sign a courtesy, as in "Merci, Jean Petit" but not "Merci pour le Kindle"."""
    names = words(sentence)[-length:]
    if not all(name.isalpha() for name in names):
        return False
    if courtesy[-1] in ("cordialement", "cdlt", "cdt", "regards") and length <= 2:
        return True
    introduces = courtesy[-1] in _SMALL_WORDS - {"vous", "you", "toi", "bien", "madame", "monsieur", "mme", "m", "mr"}
    return not introduces and not sentence.isupper() and all(name[0].isupper() for name in names)
