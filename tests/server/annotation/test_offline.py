from affineur.annotation.offline import open_queue
from tests import queues


def test_none_of_these_is_an_example_only_once_it_has_a_name(client, db):
    queues.add(client, ["Mon colis est perdu.", "Quelle est la recette de la tarte tatin ?"])
    answers = [{"id": "T-0", "label": "livraison"}, {"id": "T-1", "none": True}]
    queues.post(client, "labels", annotator="ana", labels=answers)
    with open_queue(db, None, "read") as queue:
        assert queue.examples("active").labels == [("livraison",)]
        named = queue.examples("active", none_label="hors sujet")
        assert named.labels == [("livraison",), ("hors sujet",)]
        assert named.texts[1] == "Quelle est la recette de la tarte tatin ?"
        assert queue.examples("audit", none_label="hors sujet").texts == []
