"""A subject beside a text, on each route that takes texts."""

import pytest

from tests import queues

MAIL = {"subject": "Commande 41", "text": "Où est mon colis ?"}
JOINED = "Commande 41\nOù est mon colis ?"


@pytest.mark.parametrize("route", ["classify", "uncertainty", "embed"])
def test_a_subject_is_read_before_its_text(server, route):
    def answer(text):
        return server.post(f"/v1/{route}", json={"texts": [text]}).raise_for_status().json()

    assert answer(MAIL) == answer(JOINED) != answer(MAIL["text"])
    assert answer(MAIL | {"text": " "}) == answer(MAIL["subject"])
    assert answer(MAIL | {"subject": None}) == answer(MAIL | {"subject": ""}) == answer(MAIL["text"])
    assert answer(MAIL | {"text_pair": "deux"}) == answer({"text": JOINED, "text_pair": "deux"})


@pytest.mark.parametrize(
    ("item", "problem"), [({"subject": " ", "text": ""}, "is empty"), (MAIL | {"subject": "a\0"}, "NUL")]
)
def test_an_item_with_nothing_to_read_is_refused(server, item, problem):
    response = server.post("/v1/classify", json={"texts": [item]})
    assert response.status_code == 422
    assert problem in response.text


def test_the_queue_stores_a_subject_as_its_model_reads_it_and_erases_it_either_way(bundle, tmp_path):
    db = str(tmp_path / "q.db")
    paired = queues.edited(bundle, tmp_path / "paired", columns={"text": ["Objet"], "pair": "Corps"})
    with queues.application(paired, db) as client:
        queues.post(client, "items", items=[MAIL])
        (lease,) = queues.lease(client)
        assert (lease["text"], lease["text_pair"]) == (MAIL["subject"], MAIL["text"])
    with queues.application(bundle, db) as client:
        queues.post(client, "items", items=[MAIL])
        assert queues.stored_texts(client) == {MAIL["subject"], JOINED}
        assert queues.post(client, "erasures", texts=[MAIL])["erased"] == 2
