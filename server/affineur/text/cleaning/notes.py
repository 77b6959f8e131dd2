"""The wording of a covering note: it points at another message, hands it over or chases it, and states no matter."""

import re

from affineur.text.cleaning import signature
from affineur.text.cleaning.courtesy import COURTESIES
from affineur.text.cleaning.folding import any_of, fold, vocabulary, words

MAX_NOTE = 500  # characters; a longer text stands by itself

_WORDS_PER_SLIP = 10  # a sentence of a note may have one unknown word in so many

# Words that name no matter: grammar, times, people at work, mail, and what one does with it.
_NOTE_WORDS = COURTESIES | vocabulary("""
    n ne pas non ni il elle ils elles lui eux leur leurs se son sa ses qui quoi dont ceci cela celui celle ci
    dessous dessus bas haut ici apres avant depuis entre sans sous car mais donc alors aussi ainsi comme quand
    lorsque puisque parce afin meme autre autres quelqu quelque quelques chose peu trop plutot juste seulement
    surement doute probablement apparemment visiblement directement normalement finalement malheureusement toujours
    suis es sommes sont etait etais ete etre soit serait avons ont avait avais aurais auriez aurez auras aura fait
    faites faut dois doit devrait peux peut pouvez pouvons pourrais pourriez pourrait pourras puisse veux voulez
    voudrais sais sait savez savoir vais pense crois semble dire dis dites dit voir vois voyez vu voici voila cf svp
    stp plait ok oups soir jour jours semaines mois minute minutes moment instant derniere lundi mardi mercredi
    jeudi vendredi samedi janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre
    demain tantot maintenant rapidement mieux deux trois dix quinze huit plusieurs fois premier premiere second
    seconde deuxieme troisieme nouveau initial initiale precedente origine client cliente clients personne dame
    usager usagere adherent adherente abonne abonnee utilisateur utilisatrice expediteur interesse interessee
    demandeur collegue collegues service services standard accueil secretariat direction siege agence magasin bureau
    sav mere pere ami amie mari femme epoux epouse fils fille voisin voisine absent absente absence conge conges
    remplace boite messagerie generale generique commune partagee perso personnelle mails messages email mel mot fil
    historique copie joint jointe ticket dossier spam spams indesirables erreur mauvais mauvaise destinataire
    interlocuteur interlocutrice info infos pi traitement action suivi donner attribution competence ressort
    perimetre domaine rayon releve relevant concerne concernant concernes destine destinee adressee revient
    transfere transferer transferee transfert transmets transmet transmis transmise transmettre redirige rediriger
    reoriente bascule remonte relaie partage suivre renvoie renvoi renvoyer envoye envoyee ecrit recue recus arrive
    arrivee atterri tombe tombee trouver trouverez trouveras retrouve egare restee parvenu regarder regardes
    regardez occuper occupes occupez charge charger charges prendre prends prenez relais main gerer geres gerez
    traites traitee reponds recontacter jeter coup oil oeil laisse laisser confie refile mettre mets inutile
    veuillez convenu indique evoque discute avis penses pensez connaissance utile utiles fins droit jouer tiens
    relance relancer rappel reitere insister attends silence aucun aucune dispatch dispatcher aiguillage aiguiller
    router orienter affecter assigner secteur idee telephone tel compta support vouloir pu parvenir suivante trompe
    trompee revenu retente renouvelle envoi envoyer sauf tient allo creer ouvrir ajoute ajout boucle soin reprendre
    reprends reprenez repris recuperer recupere aider repondez revenez voyons pendant durant vers selon malgre via
    contre tant assez bientot tot enfin puis voire sinon quel quelle lequel vient arriver eu trouve gere saisir
    qualifier examen etude eclairer reexpedie it its he she him her his they them their there here these those what
    who which when where but not no nor t d don doesn didn haven hasn isn wasn was were been being has did does got
    get go going goes should could might may must just also still yet since ago only maybe perhaps probably sure
    seems think guess believe mind able chance someone anyone somebody something one two three few on in into onto
    by off over below beneath underneath above down yesterday morning last days weeks monday tuesday wednesday
    thursday friday first previous earlier original customer user lady gentleman person sender colleague desk
    department reception office mum mother father friend wife husband behalf inbox mailbox general shared junk
    folder emails note thread attached copy cc wrong mistake instead directly direct fyi fya pls plz asap see read
    review check forwarding forwarded fwd passing pass passed along sending sent send resending sharing looping loop
    adding came come landed ended arrived received meant intended belongs area remit ours mine handle handling deal
    pick sort leave advise assist respond needful thoughts find unanswered chasing chase bump bumping reminder
    gentle friendly update updates news heard waiting checking deals attend nudging reassigning through sales owns
    own helpdesk case lost missed flagging routing route assign right correct queue open raise log ideas""")
# Those words can still make a request: "Regardez mon compte", "Je ne l'ai pas reçu".
_OWN_MATTER = any_of(
    r"(?:mon|ma|mes|my) (?:compte|adresse|retour|dossier|ticket|boite mail|messagerie|mails|emails|messages|transfert)",
    r"(?:pas|not|n't) (?:\w+ )?(?:recue?|arrivee?|received|arrived)(?! (?:\w+ )?(?:repon|retour|nouv|repl|ans|resp))",
    r"pas moi|not me|(?:rien|jamais) recu|(?:message|mail) d'erreur|je (?:veux|voudrais)|i want",
)

_MAIL = r"(?:e?-?mail|mel|message|courriel|courrier|demande|requete|request|[ei]nquiry|query|note|thread)"
_ANSWER = r"(?:reponse|retour|nouvelles?|reply|response|answer|news|updates?)"
_POINTS = any_of(
    r"ci.dessous|ci.apres|(?:voir|cf|lire|mail|message|demande)\W+(?:plus bas|en.dessous|dessous)|ce qui suit",
    rf"(?:see|the|{_MAIL}) (?:below|underneath)|{_MAIL} (?:qui suit|d'origine|initiale?|precedente?)|fyi|fya",
    r"(?:vous|te) (?:l[ea] )?(?:transfere|transmets?|transmettons|transferons|redirige|refile|confie)"
    rf"(?! (?:mon|ma|mes) (?!{_MAIL}|prece|premi))",
    rf"fais suivre|(?:(?:vous|te|je) (?:renvo(?:ie|yer)|reexpedie)|resending|reitere) (?:\w+ ){{1,3}}{_MAIL}",
    r"forwarding|passing (?:\w+ )?(?:on|along)|looping|over to you|one for (?:you|your)|on behalf of",
    r"pour (?:traitement|attribution|suite a donner|prise en charge|competence)|(?:prendre|prends|prenez) le relais",
    r"(?:mon|ton|notre|votre) (?:ressort|perimetre|rayon)",
    r"(?:vous|te) laisse (?:\w+ ){0,3}(?:repondre|gerer|voir|traiter)",
    r"(?:arrive|atterri|tombe|recu)e? (?:\w+ ){0,3}(?:sur|dans) (?:la|ma|notre) (?:boite|messagerie)",
    r"(?:came|landed|arrived|ended up) (?:\w+ ){1,4}(?:inbox|mailbox)|(?:vous|t')(?: est|est| etait|etait) destinee?",
    rf"{_MAIL} (?:\w+ )?d(?:'une?|e (?:ce|cette|la|notre)) (?:cliente?|dame|monsieur|usager|adherente?|abonnee?)",
    rf"(?:voici|ci.joint|parvenir) (?:le|la|son|sa|leur) {_MAIL}|{_MAIL} suivante?|(?:the|her|his) {_MAIL} from",
    # A chase.
    rf"(?:toujours|reste|restee|suis) sans {_ANSWER}|(?:pas (?:eu |recu )?de|aucune?) (?:reponse|retour de votre)",
    r"pas (?:eu|recu) de retour|aucun retour|(?:ne|n') ?m'a (?:\w+ )?repondu|(?:nouvelles?|retour) de votre part(?=,)",
    rf"toujours (?:pas (?:eu |recu )?de|aucune?) {_ANSWER}",
    r"(?:vous|permets de|petite|\w+eme) relancer?|^relance(?=\W*$| ?[:,.!])",
    rf"(?:mon|ma|my) (?:precedente?|premier|premiere|dernier|last|previous|earlier|original) {_MAIL}",
    rf"mon {_MAIL} d(?:u|e la|'hier)",
    rf"(?:still|had|received) no {_ANSWER}|(?:not|\w+n't) heard",
    r"unanswered|chasing|bumping|(?:gentle|friendly) reminder",
)
_HANDS_OVER = any_of(
    r"pi|pour (?:info\w*|action|suivi|suite|avis|reponse|toi|vous|votre (?:equipe|service|information|attention))",
    r"a traiter|a (?:toi|vous) de|(?:te|vous) (?:concerne|revient|laisse)",
    r"(?:est|plutot) chez (?:toi|vous)|fins utiles|releve",
    r"en (?:occup|charg|pens)\w+|en charge|la main|regarder|tu (?:regardes|geres|prends|vois)",
    r"traiter|gerer|(?:un|d) oe?il|(?:peux|pouvez|pourr\w+)(?: tu| vous)? (?:voir|prendre)",
    r"lui repondre|donner suite|en copie",
    rf"le necessaire|prendre connaissance|voici (?:le|la|un|une) {_MAIL}|de la part d[eu]|transmise?",
    rf"(?:un|une|ce|cette|le|la|du|au|{_MAIL}|question|retour) cliente?|(?:a|the|this) customer|^plus bas|^cliente?",
    r"(?:recu|arrive|envoye|adresse|transfere)e? (?:\w+ )?(?:par erreur|a l'accueil|au standard)|^(?:recu|arrive)e?",
    r"mauvaise? (?:service|destinataire|boite|interlocuteur)|(?:pas|plus) pour (?:moi|nous)|^transfert",
    r"dispatch\w*|aiguill\w+|a voir avec|(?:ton|votre) (?:secteur|domaine)",
    r"(?:bonne personne|bon interlocuteur)|reprenez",
    r"(?:creer|ouvrir) un ticket|^comme (?:vu|convenu)|votre attention$",
    r"je (?:remonte|renvoie|retente)|(?:\w+eme|second) envoi",
    r"flagging|routing|adding|owns this|with this(?: one)?$",
    r"checking in|sending (?:this |it )?again|back to (?:her|him|them)",
    r"below|forwarded|fwd|handle|for (?:you$|your \w+|info\w*|action)",
    r"a look|look (?:at|into)|^customer|deal with|needful",
    r"(?:pick|take|sort|check|review) (?:this|it|over)|(?:please|pls|you) (?:advise|assist|action)|yours$|thoughts",
    r"wrong (?:inbox|team|department|person)|(?:to|came|got) (?:\w+ ){1,2}by mistake",
    rf"relance$|^(?:petit )?(?:rappel|up)$|bump|resending|follow(?:ing)? up|(?:des|any) {_ANSWER}$|du nouveau$",
    rf"(?:attends|attente|waiting) (?:\w+ ){{1,3}}{_ANSWER}|any {_ANSWER} on (?:this|it)|(?:vu|recu|lu) mon {_MAIL}",
    r"ou en (?:est ma demande|(?:etes|est|sommes) (?:vous|on|nous))|qu en est il$",
)
_HINTS = any_of(
    r"(?:ca|cela|this|it)(?= ?(?:[,.?!]|$))|ceci|celui.ci|celle.ci|this one",
    r"(?:ce|cette|son|sa|leur) (?:monsieur|dame|personne|demande|mail|message|dossier)",
    r"mon (?:mail|message|courriel)|ma (?:question|demande)|my (?:e-?mail|message|question|request)",
    r"(?:il|elle) (?:demande|veut|voudrait|souhaite|attend|dit|a (?:appele|ecrit))",
    r"(?:he|she) (?:wants|asks|says|needs)",
    r"(?:de|tu|vous|faut) (?:lui|leur)|collegue|colleague",
    r"(?:toujours|plus|depuis) rien|still nothing|^(?:a|pour) \w+(?=\W*$)",
    r"^(?:\w+\W+){0,2}(?:urgent|important|prioritaire)(?=(?:\W+\w+)?\W*$)",
)
_VAGUE = any_of(
    rf"(?<!un )(?<!an ){_MAIL}|repon\w+|ecrit|boite|inbox|cliente?|equipe|team",
    r"ca|cela|this|these|lui|[ts]'en|quelqu'un|someone|anyone",
)
_SENTENCE = re.compile(r"[^.!?\n]+")
_ADDRESSEE = re.compile(r"\W*\w+(?: \w+)? ?[,:]|\W*@")


def points_at_message(text: str) -> bool:
    """Whether a text refers to another message in words that mean nothing else, such as "ci-dessous"."""
    return bool(_POINTS.search(fold(text)))


def hands_over(text: str) -> bool:
    """Whether a text passes a message on or chases it, unless it has a matter of its own: "Tu peux regarder ?"."""
    sentences = (" ".join(words(sentence)) for sentence in _SENTENCE.findall(fold(text).replace(",", ".")))
    return points_at_message(text) or any(_HANDS_OVER.search(sentence) for sentence in sentences)


def hints_at_message(text: str) -> bool:
    """Whether a text speaks of something or someone that it does not name."""
    return bool(_HINTS.search(fold(text)))


def has_note_s_word(text: str) -> bool:
    """Whether a text has a word that most notes have, and some requests too: "message", "ça" or "quelqu'un"."""
    return bool(_VAGUE.search(fold(text)))


def is_handover(sentence: str) -> bool:
    """Whether a sentence only passes a message on, as "Pour traitement, merci" does."""
    if len(sentence) > MAX_NOTE:
        return False
    slips = 0 if _OWN_MATTER.search(fold(sentence)) else len(words(sentence)) // _WORDS_PER_SLIP
    return hands_over(sentence) and matter_in(sentence) <= slips


def matter_in(text: str) -> int:
    """Count the words of a text that name a matter of its own. Names, dates and a signature do not."""
    first, *others = text.split("\n")
    lines = [first, *(line for line in others if not (signature.is_name(line) or signature.is_detail(fold(line))))]
    sentences = _SENTENCE.findall("\n".join(lines))
    return sum(map(_matter_in_sentence, sentences)) + len(_OWN_MATTER.findall(fold(text)))


def _matter_in_sentence(sentence: str) -> int:
    count = 0
    for index, word in enumerate(words(sentence)):
        is_name = word.istitle() and (index > 0 or (bool(_ADDRESSEE.match(sentence)) and signature.is_name(word)))
        is_date = word.isdigit() and len(word) <= 2
        count += not (is_name or is_date or fold(word) in _NOTE_WORDS)
    return count
