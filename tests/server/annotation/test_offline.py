import sqlalchemy as sa

from affineur.annotation.offline import open_queue
from affineur.annotation.store import tables
from tests import queues, support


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


def test_the_unlabelled_sample_is_seeded_and_leaves_out_labelled_and_audit_texts(client, db):
    texts = support.texts(200)
    queues.add(client, texts)
    queues.post(client, "labels", annotator="ana", labels=[{"id": f"T-{at}", "label": "compte"} for at in range(20)])
    with queues.queue_service(client).queue.reading() as transaction:
        audit = set(transaction.values(sa.select(tables.texts.c.text).join(tables.draws)))
    assert audit - set(texts[:20])
    eligible = set(texts[20:]) - audit
    with open_queue(db, None, "read") as queue:
        assert sorted(queue.unlabelled_texts(1000)) == sorted(eligible)
        samples = [queue.unlabelled_texts(50, seed) for seed in range(5)]
        assert queue.unlabelled_texts(50, seed=3) == samples[3]
    assert all(len(eligible.intersection(sample)) == len(sample) == 50 for sample in samples)
    assert len(set().union(*samples)) > 50


def test_the_label_list_says_whether_the_task_is_multi_label(db):
    with open_queue(db, None, "create") as queue:
        assert not queue.label_list().multi_label
    queues.command(db, "labels", "--multi-label")
    with open_queue(db, None, "read") as queue:
        assert queue.label_list().multi_label
