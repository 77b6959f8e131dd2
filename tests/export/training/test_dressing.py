import numpy as np

from affineur_export.training.dressing import PIECES, dress
from tests import support


def test_a_dressed_text_holds_its_request_and_no_unfilled_piece():
    texts = support.texts(500)
    dressed = dress(texts, np.random.default_rng(0))
    assert all(text in mail for text, mail in zip(texts, dressed, strict=True))
    assert np.mean([text != mail for text, mail in zip(texts, dressed, strict=True)]) > 0.85
    assert not any("{" in mail for mail in dressed)
    assert all(piece.format(first="a", last="b", phone="c", number=1) for kind in PIECES.values() for piece in kind)


def test_only_the_body_of_a_pair_is_dressed_and_its_braces_stay_text():
    for subject, body in dress([("Objet {0}", "Corps {first}")] * 20, np.random.default_rng(0)):
        assert (subject, "Corps {first}" in body) == ("Objet {0}", True)
