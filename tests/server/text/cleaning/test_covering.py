"""A message that no mark shows to be forwarded, under model-written notes and requests."""

import pytest

from affineur import clean
from tests.server.text.cleaning.examples import AGENT, ATTRIBUTION, HEADERS, REQUEST

FROM_LEA = "De : Léa Petit <lea@mail.example>\nEnvoyé : mardi 5 mai 2026 10:02\nÀ : {to}\nObjet : {subject}"
TO_COLLEAGUE = FROM_LEA.format(to="Paul Roy <paul@boutique.example>", subject="Demande")
TO_DESK = FROM_LEA.format(to="support@boutique.example", subject="RE: Demande")
LEA_WROTE = "Le 5 mai 2026 à 10:02, Léa Petit <lea@mail.example> a écrit :"
CUSTOMER_S = [TO_COLLEAGUE, TO_DESK, f"-----Message d'origine-----\n{TO_COLLEAGUE}"]

MERE_NOTES = [
    "Je vous renvoie mon message de la semaine dernière, resté sans réponse.",
    "Pour traitement\nPaul",
    "Inès, tu peux regarder ?",
    "@Inès c'est pour toi",
    "See below\nSam",
    "Bonjour,\nCeci a atterri chez nous, mais ça relève plutôt de votre service.\nBonne journée\nPaul Roy\nAccueil",
    "Ce n'est pas de notre ressort, je vous laisse répondre. Inutile de me mettre en copie.",
    "Merci de faire le nécessaire.",
    "Reçu ce matin sur ma boîte perso.",
    "À toi de jouer !",
    "Toujours pas de réponse...",
    "Je me permets de vous relancer.\nCordialement,\nLéa Petit",
    "Avez-vous bien reçu mon mail du 12 mai ?",
    "Up",
    "Hi team, this one landed in my inbox by mistake. Could someone pick it up?",
    "Any update on this?",
    "I still haven't heard back from you.",
]
NOTES_THAT_SAY_MORE = [
    "Urgent, voir ci-dessous.",
    "Je te transfère ça, la dame est furieuse et menace d'un procès.",
    "Trois semaines et aucune réponse, c'est inadmissible.",
    "Toujours rien.",
    "Alors ?",
    "Forwarding, as our warranty does not apply.",
]
REQUESTS = [
    "annule mon alarme",
    "Pouvez-vous regarder mon compte ?",
    "Le couvercle est fendu et le bac déborde. Pouvez-vous regarder ?",
    "mets le volume plus bas",
    "relance la musique",
    "envoie un mail à Paul",
    "Je n'ai pas reçu le ticket.",
    "Can you check my balance?",
]


@pytest.mark.parametrize("note", MERE_NOTES)
def test_a_mere_note_gives_way_to_the_message_under_it(note):
    for introduction in [*CUSTOMER_S, LEA_WROTE, "-----Original Message-----"]:
        assert clean(f"{note}\n\n{introduction}\n\nBonjour,\n{REQUEST}\nLéa") == REQUEST
    assert clean(f"{note}\n\n{HEADERS}\n\n{AGENT}\n\n{TO_DESK}\n\n{REQUEST}") == REQUEST
    assert AGENT not in clean(f"{note}\n\n{HEADERS}\n\n{AGENT}")


@pytest.mark.parametrize("note", NOTES_THAT_SAY_MORE)
def test_a_note_that_says_more_is_kept_with_the_message(note):
    for introduction in [*CUSTOMER_S, LEA_WROTE]:
        assert clean(f"{note}\n\n{introduction}\n\n{REQUEST}") == f"{note}\n\n{REQUEST}"


@pytest.mark.parametrize("request_", REQUESTS)
def test_a_new_request_drops_the_message_under_it(request_):
    for introduction in [*CUSTOMER_S, LEA_WROTE, HEADERS, HEADERS.replace("RE: ", ""), ATTRIBUTION]:
        assert clean(f"{request_}\n\nCordialement,\nLéa Petit\n\n{introduction}\n\n{REQUEST}") == request_


def test_a_customer_s_message_is_kept_under_any_short_note_that_someone_else_signs():
    note = "Geste commercial accordé."
    assert clean(f"{note}\nPaul Roy\n\n{TO_DESK}\n\n{REQUEST}") == f"{note}\n\n{REQUEST}"
    assert clean(f"{note}\nLéa Petit\n\n{TO_DESK}\n\n{REQUEST}") == note
    assert clean(f"{note}\nCordialement\n\n{TO_DESK}\n\n{REQUEST}") == note


def test_thanks_above_a_customer_s_message_hand_it_over():
    assert clean(f"Merci !\nPaul\n\n{TO_COLLEAGUE}\n\n{REQUEST}") == REQUEST
    assert clean(f"Merci !\nSam\n\n{TO_COLLEAGUE}\n\n{AGENT}") == "Merci !"


@pytest.mark.parametrize("introduction", [TO_DESK, LEA_WROTE])
def test_one_s_own_message_is_no_answer_of_the_helpdesk_s_whatever_its_words(introduction):
    request = "Votre livreur a été grossier."
    assert clean(f"Toujours pas de réponse.\nLéa\n\n{introduction}\n\n{request}") == request


def test_a_complaint_in_a_note_s_words_is_kept_above_a_forward():
    note = "Je vous transfère ce mail, je ne l'ai pas reçu."
    assert clean(f"{note}\n\n----- Message transféré -----\n{HEADERS}\n\n{AGENT}") == f"{note}\n\n{AGENT}"
