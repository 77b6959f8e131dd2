"""Each rule, on model-written examples: dressing goes, and what resembles it stays."""

import pytest

from affineur import clean
from affineur.text.cleaning import ATTACHED_MARK
from tests.server.text.cleaning.examples import (
    AGENT,
    ATTRIBUTION,
    CLOSINGS,
    CONTENT,
    HEADERS,
    HISTORIES,
    OPENINGS,
    REQUEST,
)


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


def test_good_wishes_above_a_short_request_are_no_sign_off():
    assert clean("Bonjour,\nJ'espère que vous avez passé un bon week-end.\nbaisse le volume") == "baisse le volume"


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


@pytest.mark.parametrize(
    "reply",
    [
        "Je reste dans l'attente de votre retour.",
        "Vous pouvez le prendre en charge ?",
        "Can someone pick it up?",
        "Léa Petit\n3 rue Haute\n69001 Lyon",
        "Envoyé de mon iPad",
    ],
)
@pytest.mark.parametrize("introduction", [ATTRIBUTION, HEADERS])
def test_the_helpdesk_s_answer_never_stands_for_a_reply(introduction, reply):
    thread = f"{reply}\n\n{introduction}\n\nMerci pour votre message.\n{AGENT}"
    assert clean(thread) == reply
    assert clean(f"Re: Panne\n{thread}") in ("Panne", f"Panne\n{reply}")
    assert clean(f"{thread}\n\n{ATTRIBUTION}\n> {REQUEST}") == REQUEST


def test_a_request_that_nobody_replies_to_may_speak_of_the_helpdesk():
    request = "Votre livreur a été grossier."
    assert clean(f"Pour info\n\n{HEADERS.replace('RE: ', '')}\n\n{request}") == request
    assert clean(f"TR: Livreur\nPour info\n\n{HEADERS}\n\n{request}") == f"Livreur\n{request}"
    assert clean(f"--- Please reply above this line ---\n{request}") == request


@pytest.mark.parametrize("history", ["", f"{ATTRIBUTION}\n> {AGENT}", f"{HEADERS}\n\n{AGENT}"])
@pytest.mark.parametrize(("note", "kept"), [("Pour info", ""), ("Il faut rembourser.", "Il faut rembourser.\n\n")])
def test_each_attached_message_is_read_whatever_history_is_above_it(note, kept, history):
    attached = f"{ATTACHED_MARK}\nFrom: Léa\nSubject: Panne\n\n{REQUEST}\n\n{history}"
    assert clean(f"{note}\n\n{history}\n\n{attached}\n\n{attached}") == f"{kept}{REQUEST}\n\n{REQUEST}"


@pytest.mark.parametrize("field", ["Message : colis perdu", "Votre demande :\ncolis perdu"])
def test_a_contact_form_s_request_is_kept_under_the_sender_s_details(field):
    assert clean(f"Nom : Petit\nE-mail : lea@mail.example\nTéléphone : 06 39 98 00 11\n{field}").endswith(field)


def test_a_reply_that_only_thanks_stands_for_itself():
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


@pytest.mark.parametrize("subject", ["(sans objet)", "Re: (no subject)", "[Pas d’objet]"])
def test_what_stands_for_an_empty_subject_is_dropped(subject):
    assert clean(f"{subject}\n{REQUEST}") == REQUEST


def test_a_subject_over_mere_dressing_is_the_request():
    assert clean("Re: Panne\nBonjour,\n\nCordialement,\nLéa Petit\n06 39 98 00 11") == "Panne"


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


@pytest.mark.parametrize(
    "attribution", [ATTRIBUTION, "On Tue, May 5, 2026 at 10:02 AM Shop <help@shop.example> wrote:"]
)
def test_a_reply_under_a_quote_is_kept_wherever_its_attribution_wraps(attribution):
    words = attribution.split()
    for cut in range(4, len(words)):
        wrapped = f"{' '.join(words[:cut])}\n{' '.join(words[cut:])}"
        mail = f"{REQUEST}\n\n{wrapped}\n\n> {AGENT}\n\nRemboursez la commande 4821."
        assert clean(mail) == f"{REQUEST}\n\nRemboursez la commande 4821.", wrapped
