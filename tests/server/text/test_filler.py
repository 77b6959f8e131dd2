import pytest

from affineur import clean

REQUEST = "Mon colis est perdu."


@pytest.mark.parametrize(
    "mail",
    [
        f"Demande d'information\nBonjour,\n{REQUEST}",
        f"RE: Votre demande n° 4821\n{REQUEST}",
        f"Quick question\n{REQUEST}",
        f"Ma réponse ci-dessous.\n> Que se passe-t-il ?\n[...]\n{REQUEST}",
        f"C'est noté, merci.\n\n{REQUEST}",
        f"{REQUEST}\n\nÉcrit en marchant, pardon pour les fautes",
        f"{REQUEST}\n\nLes propos tenus ici n'engagent que leur auteur.",
        f"{REQUEST}\n\nCe courriel a été contrôlé par notre service de sécurité.",
        f"{REQUEST}\n\nCourtier immatriculé à l'ORIAS, siège social à Niort.",
    ],
)
def test_lines_that_say_nothing_are_dropped(mail):
    assert clean(mail) == REQUEST


@pytest.mark.parametrize(
    "mail",
    [
        f"Urgent\n{REQUEST}",
        f"Question livraison\n{REQUEST}",
        f"Demande de remboursement\n{REQUEST}",
        f"{REQUEST}\nPas bien reçu",
        f"{REQUEST}\nCe message a été envoyé trois fois.",
        "Demande d'information\nOK",
    ],
)
def test_lines_that_name_a_topic_or_are_all_there_is_are_kept(mail):
    assert clean(mail) == mail
