"""Each rule, on model-written examples: dressing goes, and what resembles it stays."""

import pytest

from affineur import clean

REQUEST = "La cafetière fuit depuis lundi."
AGENT = "Votre remboursement est parti hier."
HEADERS = "De : Boutique <aide@boutique.example>\nEnvoyé : mardi 5 mai 2026 10:02\nÀ : Léa\nObjet : RE: Demande"
ATTRIBUTION = "Le mar. 5 mai 2026 à 10:02, Boutique <aide@boutique.example> a écrit :"

OPENINGS = [
    "Bonjour,",
    "BONJOUR",
    "Re-bonjour Madame Petit,",
    "bonjour julie,",
    "Bonjour M. Petit,",
    "Madame, Monsieur,",
    "Bonjour Madame, Bonjour Monsieur,",
    "Chère équipe du service client,",
    "À l'attention du service après-vente",
    "Salut tout le monde 👋",
    "Dear Sir or Madam,",
    "To whom it may concern:",
    "Hi there,\nI hope this email finds you well.",
    "Good morning team,",
    "Bonjour, j'espere que vous allez bien !",
    "Bonjour,\nComment allez-vous ?",
    "Bonsoir,\nMerci pour votre réponse rapide.",
    "Je me permets de revenir vers vous.",
    "Tout d'abord, meilleurs vœux pour cette nouvelle année.",
    "Désolée de vous déranger.",
    "[EXTERNE]",
    "ATTENTION : ce courriel provient d'un expéditeur externe.\nNe cliquez sur aucun lien sans connaître l'expéditeur.",
    "CAUTION: This email originated from outside of the organization. Do not click links you do not trust.",
    "⚠ Mail externe : soyez vigilant avec les liens et les pièces jointes.",
    "Vous n’obtenez pas souvent d’e-mail à partir de lea@mail.example. Pourquoi c’est important",
    "##- Veuillez écrire votre réponse au-dessus de cette ligne -##",
    "[cid:image001.png@01DC0000.00000000]",
]
CLOSINGS = [
    "Cordialement,\nLéa Petit",
    "cdlt\nlea petit",
    "Bien cordialement, Léa Petit",
    "Merci d'avance et bonne journée !\nLéa",
    "Merci\nlea",
    "Merci par avance pour votre aide.\nMme Petit",
    "Merci de me tenir informée.\nBien à vous\nL. Petit",
    "Je reste à votre disposition pour tout complément d'information.",
    "N'hésitez pas à me contacter si besoin.",
    "Dans l'attente de vous lire, veuillez agréer, Madame, Monsieur, l'expression de mes sentiments les meilleurs.",
    "En vous remerciant par avance, je vous prie d'agréer, Madame,\nMonsieur, mes salutations distinguées.\nLéa Petit",
    "Cordialement / Best regards,\nLéa PETIT\nAcheteuse\nAtelier du Pont\nLe goût du travail bien fait",
    "Thanks in advance,\nSam",
    "I look forward to hearing from you.\nKind regards,\nSam Hill\nHead of Purchasing\n+44 20 7946 0000",
    "Léa Petit",
    "- Léa",
    "Léa Petit - 06 39 98 00 11",
    "Léa PETIT\nResponsable des achats\nTél. : 04 65 71 00 11\nlea@atelier.example",
    "*Léa Petit* | Gérante\nAtelier du Pont\n3 rue Haute, 69001 Lyon\nJe ne travaille pas le mercredi.",
    "Dr Léa Petit\nChirurgien-dentiste\n\n3 rue Haute\n69001 Lyon\n\nConsultations sur rendez-vous",
    "Atelier du Pont\n3 rue Haute, 69001 Lyon\nwww.atelier.example",
    "Tél. : 06 39 98 00 11\nlea@atelier.example",
    "-- \nLéa\n« Le mieux est l'ennemi du bien. »",
    "--\nLéa Petit\n\nSuivez-nous sur LinkedIn !\nNos bureaux seront fermés en août.",
    "Envoyé de mon iPhone",
    "Envoyé depuis mon smartphone Samsung Galaxy.",
    "Envoyé depuis l'application Mail Orange",
    "Télécharger Outlook pour iOS<https://outlook.example/ios>",
    "Sent from my phone, please excuse my typos",
    "Sent with Proton Mail secure email.",
    "Sans virus. www.avast.example",
    "This email has been checked for viruses by AVG antivirus software.\nwww.avg.example",
    "🌳 Pensez à la planète : avez-vous vraiment besoin d'imprimer ce mail ?",
    "Merci de ne pas imprimer ce courriel.",
    "Please consider the environment before printing this email.",
    "Ce courriel est confidentiel et réservé à son destinataire. Si vous l'avez\nreçu par erreur, prévenez "
    "l'expéditeur.\nToute copie est interdite.",
    "Les informations contenues dans ce message sont couvertes par le secret professionnel.",
    "The information in this e-mail is confidential and intended solely for the addressee.",
    "Vos données personnelles sont traitées conformément au RGPD. Écrivez à dpo@atelier.example.",
    "Pour vous désinscrire, cliquez ici.",
    "Atelier du Pont, SAS au capital de 10 000 € - RCS Lyon 000 000 000",
    "Si vous recevez ce message en dehors de vos heures de travail, vous n'êtes pas tenu d'y répondre.",
    "Mes horaires de travail ne sont peut-être pas les vôtres : ce message n'appelle pas de réponse immédiate.",
    "[image: logo.png]",
    "[Une image contenant texte\nDescription générée automatiquement]",
    "Sent from my Fairphone 5",
    "📞 06 39 98 00 11\n✉️ lea@atelier.example",
    "Cordialement,\nLéa Petit\nGérante\n\nAtelier du Pont, créateur de belles tables.",
    "Ce courriel est confidentiel. S'il ne vous est pas destiné, veuillez le détruire et m'en aviser.",
    "____\nclients mailing list\nclients@listes.example",
]
HISTORIES = [
    f"{ATTRIBUTION}\n> {AGENT}",
    f"{ATTRIBUTION}\n\n{AGENT}",
    f"Le mar. 5 mai 2026 à 10:02, Boutique <\naide@boutique.example> a\nécrit\xa0:\n\n> {AGENT}",
    f"LE 05/05/2026 10:02, BOUTIQUE A ECRIT :\n{AGENT}",
    f"Le 5 mai 2026 à 10:02, le service client a écrit :\n{AGENT}",
    f"> {ATTRIBUTION}\n>\n> {AGENT}",
    f"On Tue, May 5, 2026 at 10:02 AM Shop <help@shop.example>\nwrote:\n> {AGENT}",
    f"Boutique a écrit le 05/05/2026 à 10:02 :\n> {AGENT}",
    f"Am 05.05.2026 um 10:02 schrieb Laden <hilfe@laden.example>:\n> {AGENT}",
    f"2026-05-05 10:02 GMT+02:00 Boutique <aide@boutique.example>:\n> {AGENT}",
    f"________________________________\n{HEADERS}\n\n{AGENT}",
    f"-------- Message d'origine --------\n{HEADERS}\n{AGENT}",
    f"*De\xa0:* Boutique\n*Envoyé\xa0:* mardi 5 mai 2026\n*Objet\xa0:* Demande\n\n{AGENT}",
    f"From: Shop\n\nSent: Tuesday, May 5, 2026\n\nTo: Sam\n\nSubject: Order\n\n{AGENT}",
    f"> Message du 05/05/26 10:02\n> De : Boutique\n> {AGENT}",
    f"Message du 05/05/26 10:02\nDe : Boutique\nObjet : Demande\n{AGENT}",
    f"05.05.2026, 10:02, Boutique <aide@boutique.example>:\n{AGENT}",
    f"Envoyé de mon Galaxy-------- Message d'origine --------De : Boutique Date : 05/05/2026 Objet : Demande {AGENT}",
    f"{ATTRIBUTION} {AGENT}",
    f"--- Please reply above this line ---\n{AGENT}",
    f"Répondez au-dessus de cette ligne pour ajouter un commentaire\n{AGENT}",
]
CONTENT = [
    "Merci de me rembourser.",
    "Merci de me rappeler",
    "Merci de me répondre.",
    "Pouvez-vous me tenir au courant ?",
    "Je suis toujours dans l'attente de votre retour.",
    "Il m'a répondu cordialement.",
    "Madame Petit, ma mère, a déménagé.",
    "Cher pour ce que c'est.",
    "Conformément au RGPD, merci de supprimer les données personnelles de ce compte.",
    "Vous devez effacer mes données : le RGPD m'en donne le droit.",
    "Ce message est confidentiel, ne le transmettez pas à mon mari.",
    "Le colis a été remis par erreur à un autre destinataire.",
    "Ce message d'erreur revient : accès interdit, copie non autorisée.",
    "Impossible de se désinscrire de la newsletter, le lien est mort.",
    "Quand on clique sur « cliquez ici », le lien ne marche pas.",
    "Envoyé depuis mon téléphone hier, le formulaire n'est jamais arrivé.",
    "Commande n° 48213",
    "48213",
    "Voici ma nouvelle adresse :\nLéa Petit\n3 rue Haute\n69001 Lyon",
    "Livrez plutôt ici :\n\nLéa Petit\n3 rue Haute\n69001 Lyon",
    "Il faut la renvoyer à\nLéa Petit\n3 rue Haute\n69001 Lyon",
    "Rappelez-moi au 06 39 98 00 11.",
    "De : Paris\nÀ : Lyon\nDate : 12 mai",
    "Le 3 mai 2026, votre conseiller m'a écrit :\nle colis est parti",
    "L'écran affiche :\n> Erreur 42",
    "> 100 € de dégâts",
    ">Personne ne répond",
    "a < b, b > c <3 <lea@mail.example>",
    "La balise <br> s'affiche en clair.",
    "Le voisin n'est pas le destinataire, c'est une erreur.",
    "Le transporteur décline toute responsabilité, par erreur.",
    "Renouvellement mai 2026 atelier.fr\nRenouvellement juin 2026 pont.fr\nRenouvellement juin 2026 table.fr",
    "Le pied de page dit Envoyé de mon iPhone",
    "JE RÉSILIE. POINT.",
    "TOUJOURS RIEN",
    "Inadmissible",
    "Посылка не пришла",
]


@pytest.mark.parametrize("gap", ["\n", "\r\n\r\n"])
@pytest.mark.parametrize("opening", OPENINGS)
def test_an_opening_is_dropped(opening, gap):
    assert clean(opening + gap + REQUEST) == REQUEST


@pytest.mark.parametrize("gap", ["\n", "\r\n\r\n"])
@pytest.mark.parametrize("ending", CLOSINGS + HISTORIES)
def test_what_follows_the_request_is_dropped(ending, gap):
    assert clean(REQUEST + gap + ending) == REQUEST


@pytest.mark.parametrize("content", CONTENT)
def test_content_that_resembles_dressing_is_kept(content):
    assert clean(f"Bonjour,\n\n{REQUEST}\n\n{content}\n\nCordialement,\nLéa") == f"{REQUEST}\n\n{content}"


@pytest.mark.parametrize(
    "closing", ["Merci.", "Cordialement,\nLéa", "--\nLéa Petit\n06 39 98 00 11", "Sent from my iPad"]
)
@pytest.mark.parametrize(
    "afterthought",
    ["P.S. : facture jointe", "Le couvercle est fendu.", "Où la renvoyer ?", "J'ai oublié le ticket", "Commande 48213"],
)
def test_a_request_after_the_sign_off_is_kept(closing, afterthought):
    assert clean(f"{REQUEST}\n{closing}\n\n{afterthought}") == f"{REQUEST}\n\n{afterthought}"


@pytest.mark.parametrize(
    ("text", "request_"),
    [
        ("Bonjour, mon colis est perdu\nLéa Petit\n06 39 98 00 11", "mon colis est perdu"),
        ("bonjour colis perdu\ncdlt", "colis perdu"),
        ("Bonjour Madame, le colis est perdu. Merci d'avance. Léa Petit\nEnvoyé de mon iPhone", "le colis est perdu."),
        ("Bonjour,\nle colis est perdu cordialement Léa", "le colis est perdu"),
        ("Bonjour,\nLe colis est perdu. Envoyé de mon iPhone", "Le colis est perdu."),
        ("Bonjour,\nSans mon colis, je vous prie d'agréer mes salutations.", "Sans mon colis"),
        ("Bonjour, Chronopost a perdu le colis.\nMerci", "Chronopost a perdu le colis."),
        ("Bonjour,\nLéa Petit\n3 rue Haute\n69001 Lyon\n\nLe colis est perdu", "Le colis est perdu"),
    ],
)
def test_dressing_on_the_request_s_own_line_is_dropped(text, request_):
    assert clean(text) == request_


def test_a_request_right_under_a_banner_is_kept_whatever_its_words():
    request = "L'imprimante avale le papier"
    assert clean(f"Attention : ce message vient d'un expéditeur externe.\n{request}") == request


def test_replies_under_and_between_quotes_are_kept():
    text = f"{ATTRIBUTION}\n> Quel modèle ?\n\nLe rouge.\n\n> Depuis quand ?\n> Cordialement\nDepuis lundi.\n\nLéa"
    assert clean(text) == "Le rouge.\n\nDepuis lundi."


@pytest.mark.parametrize(
    "note",
    ["", "FYI", "Pour traitement, merci.\nPaul", "Salut Inès,\nJe te transfère ce mail, tu peux t'en occuper ?\nPaul"],
)
@pytest.mark.parametrize(
    "forward",
    [
        f"---------- Forwarded message ---------\n{HEADERS}\n\nBonjour,\n{REQUEST}\nCdlt\nLéa\n\n{HEADERS}\n\n{AGENT}",
        f"Début du message réexpédié :\n\n> De: Léa <lea@mail.example>\n> Objet: Panne\n>\n> {REQUEST}\n> Merci",
        f"> Début du message transféré :\n>\n> De: Léa <lea@mail.example>\n> Objet: Panne\n>\n> {REQUEST}",
        f"----- Message transmis ----- De : Léa <lea@mail.example>À : BoutiqueObjet : Panne\n{REQUEST}",
        f"{HEADERS.replace('RE:', 'TR:')}\n\nPour info\n\n{HEADERS}\n\n{REQUEST}",
    ],
)
def test_a_forwarded_request_is_kept_without_the_note(note, forward):
    assert clean(f"{note}\n\n{forward}").removeprefix("Demande\n\n") == REQUEST


def test_a_forwarder_s_own_request_is_kept_too():
    text = f"Il faut la rembourser.\n\n-------- Message transféré --------\n{HEADERS}\n\n{REQUEST}"
    assert clean(text) == f"Il faut la rembourser.\n\n{REQUEST}"


@pytest.mark.parametrize(
    "above", ["Bonjour,", "Bonjour,\nMerci d'avance\nLéa", "Voir ci-dessous.", "Envoyé de mon iPad"]
)
@pytest.mark.parametrize("subject", ["", "Re: Panne\n"])
def test_a_reply_that_says_nothing_stands_for_what_it_quotes(subject, above):
    assert clean(f"{subject}{above}\n\n{ATTRIBUTION}\n> {REQUEST}") == subject.removeprefix("Re: ") + REQUEST


def test_a_reply_that_only_thanks_does_not():
    assert clean(f"Merci beaucoup !\nLéa\n\n{ATTRIBUTION}\n> {AGENT}") == "Merci beaucoup !"


@pytest.mark.parametrize(
    "text",
    [
        f"Panne\nBonjour,\n\n{REQUEST}\n\nCordialement",
        f"RE: TR : [Ticket #4821] Panne\n{REQUEST}\n{HEADERS}\n\n{AGENT}",
        f"[EXTERNE] Fwd: Panne\nPour toi\n\n{HEADERS}\n\n{REQUEST}",
        f"Panne\nBonjour,\n\n{ATTRIBUTION}\n> {REQUEST}",
        f"Panne\n--- Please reply above this line ---\n{REQUEST}",
        f"Panne\nPour traitement\n\n{HEADERS}\n\n{REQUEST}",
        f"Panne\n<html><head><title>x</title></head><body><p>Bonjour,</p>\n<p>{REQUEST}</p></body></html>",
        f"Re: Panne\nBonjour,<br>{REQUEST}<br>Merci",
        f"De : Léa <lea@mail.example>\nObjet : Panne\n\n{REQUEST}",
    ],
)
def test_a_subject_is_kept_without_its_prefixes(text):
    assert clean(text).split() == ["Panne", *REQUEST.split()]


@pytest.mark.parametrize(
    "html",
    [
        "<div>La cafeti&egrave;re <b>fuit</b>\n  depuis lundi&#46;</div>",
        f"<!DOCTYPE html><style>p {{}}</style><!--[if mso]><xml>96</xml><![endif]--><p>{REQUEST}<o:p></o:p></p>",
        f'<div style="DISPLAY: none">Soldes</div><script>a<b</script><table><tr><td>{REQUEST}</table>',
        f'<div>{REQUEST}</div><div class="gmail_signature"><div>léa</div><div>atelier du pont</div></div>',
        f'{REQUEST}<br><div class="gmail_quote"><div>{ATTRIBUTION}</div><blockquote>{AGENT}</blockquote></div>',
        f'<div class="moz-cite-prefix">{ATTRIBUTION}</div><blockquote type="cite">{AGENT}</blockquote><p>{REQUEST}',
        f'<div>{REQUEST}</div><div class="yahoo_quoted"><div>mardi, Boutique :</div><div>{AGENT}</div></div>',
        f'<p>{REQUEST}</p><hr><div id="divRplyFwdMsg"><b>Von:</b> Laden</div><div>{AGENT}</div>',
        f'<div>Bonjour</div><blockquote style="margin:0 0 0 40px;border:none">{REQUEST}</blockquote><div>Merci</div>',
        f'<div class="gmail_quote">---------- Forwarded message ---------<br>De : Léa<br><br>{REQUEST}</div>',
        f"<pre>Bonjour,\n{REQUEST}\n-- \nLéa</pre>",
        "<div>" * 3000 + REQUEST + "</div>" * 3000,
    ],
    ids=range(12),
)
def test_html_gives_its_request(html):
    assert clean(html) == REQUEST


def test_html_keeps_cells_apart_and_what_only_looks_like_a_tag():
    html = "<table><tr><td>a &lt; b</td><td>b < c <3</td></tr><tr><td>écrivez à <lea@mail.example></td></tr></table>"
    assert clean(html) == "a < b b < c <3\nécrivez à <lea@mail.example>"
