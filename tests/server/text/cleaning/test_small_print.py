"""Model-written legal footers go, and requests in the same vocabulary stay."""

from textwrap import fill

import pytest

from affineur import clean
from tests.server.text.cleaning.examples import REQUEST

FOOTERS = [
    "Le présent envoi et ses annexes restent la propriété d'Atelier du Pont. Leur publication, même partielle, est "
    "prohibée sans accord écrit.\n\nIl appartient au lecteur de vérifier qu'ils sont exempts de tout code malveillant.",
    "Message strictement confidentiel, à l'usage de son seul destinataire.",
    "Tous les courriels entrants et sortants peuvent être contrôlés et conservés à des fins de sécurité.",
    "Aucun contrat ne peut être conclu par ce courriel sans confirmation écrite d'un représentant habilité.",
    "Atelier du Pont traite vos coordonnées pour la gestion de la relation commerciale et les conserve trois ans.",
    "Sensitivity: Internal - Restricted",
    "Email transmission cannot be guaranteed to be secure or error-free, as it could be intercepted or corrupted.",
    "We take your privacy seriously. To learn how we use personal data, read the policy on our website.",
    "Bridge Ltd is authorised and regulated by the Financial Conduct Authority, register number 000000.",
    "SIREN 000 000 000 - N° TVA FR00 000000000 - Code NAF 3109B",
    "Sauvons les arbres, une impression est rarement utile !",
    "Be green, leave it on the screen.",
    "Courriel vérifié par Passoire, le filtre antispam des professionnels.",
]
REQUESTS = [
    "Nous souhaitons exercer notre droit d'accès aux données personnelles, conformément au RGPD.",
    "Merci de supprimer toutes les données personnelles conservées, en application de l'article 17 du RGPD.",
    "Des pièces jointes confidentielles sont parties au mauvais destinataire.",
    "Vous avez divulgué des données confidentielles à un tiers sans autorisation.",
    "Tous les messages de cet expéditeur sont bloqués par l'antivirus.",
    "Votre politique de confidentialité autorise-t-elle la diffusion à des tiers ?",
    "Avant d'imprimer, le logiciel plante et gaspille du papier.",
    "Le SIRET 000 000 000 et la TVA manquent sur la facture.",
    "Please erase all personal data held under the GDPR.",
    "This email was flagged as a virus and we need it released.",
]


@pytest.mark.parametrize("footer", FOOTERS)
def test_a_footer_is_dropped(footer):
    for above in ["\n", "\n\n", "\n\nCordialement,\nLéa Petit\n\n", "\n\nLéa Petit\n_____\n"]:
        assert clean(REQUEST + above + footer) == REQUEST
        assert clean(REQUEST + above + fill(footer, 72)) == REQUEST


@pytest.mark.parametrize("request_", REQUESTS)
def test_a_request_in_legal_words_is_kept(request_):
    assert clean(f"Bonjour,\n{request_}\n\n{FOOTERS[0]}") == request_
    assert clean(f"{REQUEST}\n\n{request_}\n\n{FOOTERS[0]}") == f"{REQUEST}\n\n{request_}"
    assert clean(f"{REQUEST}\nCordialement,\nLéa\n\nP.S. : {request_}") == f"{REQUEST}\n\nP.S. : {request_}"


def test_a_long_line_with_no_full_stop_is_no_start_of_the_footer_under_it():
    request = "il faudrait réserver une autre cafetière pour le bureau du second étage"
    assert clean(f"Panne\nBonjour,\n{request}\n{FOOTERS[1]}") == f"Panne\n{request}"
    assert clean(f"{REQUEST}\n\n{request}\n{FOOTERS[1]}") == f"{REQUEST}\n\n{request}"


@pytest.mark.parametrize("afterthought", ["Je veux aussi une copie du contrat.", "La garantie est toujours valable ?"])
def test_a_request_under_a_footer_is_kept(afterthought):
    assert clean(f"{REQUEST}\n\n{FOOTERS[1]}\n\n{afterthought}") == f"{REQUEST}\n\n{afterthought}"
