"""Answers that arrive after the server has changed model."""

import pytest

from affineur import Classifier
from tests import queues, support
from tests.queues import add, label, labelled, lease, post


@pytest.mark.parametrize("restarted", [False, True])
def test_answers_to_texts_leased_before_a_swap_reach_their_queue(bundle, multi_label_bundle, db, restarted):
    with queues.application(bundle, db) as old, queues.application(multi_label_bundle, db) as new:
        add(old, support.texts(3))
        lease(old)
        add(new, ["Le même id, un autre texte"])
        if not restarted:
            old.service.queue_worker.adopt(new.service.classifier)
        client = new if restarted else old
        answers = [{"id": id_, "label": "compte"} for id_ in ("T-0", "T-1", "T-2")]
        assert post(client, "labels", annotator="ana", labels=answers)["recorded"] == 3
        assert queues.undo(client, "T-2")["recorded"] == 1
        assert labelled(client) == []
        label(client, "T-0", ["a"])
        assert [row["text"] for row in labelled(client)] == ["Le même id, un autre texte"]
    with queues.application(bundle, db) as client:
        assert [(row["id"], row["label"]) for row in labelled(client)] == [("T-0", "compte"), ("T-1", "compte")]


def test_a_named_queue_that_refuses_the_new_model_still_takes_its_answers(bundle, multi_label_bundle, db):
    with queues.application(bundle, db, name="q") as client, Classifier(multi_label_bundle, threads=1) as other:
        add(client, support.texts(1))
        lease(client)
        client.service.queue_worker.adopt(other)
        assert client.get("/v1/queue/stats").status_code == 409
        assert label(client, "T-0", "compte")["recorded"] == 1
