"""A multi-label task, from a bundle with no head."""

import numpy as np
import pytest

from affineur.annotation.ranking import Ranker
from affineur.errors import ConflictError
from affineur.files import read_examples
from affineur.types import Columns
from tests import queues, support
from tests.queues import add, label, labelled, lease, post, settle, stats

TOPIC = dict(support.tickets())


@pytest.fixture
def untrained_bundle(headless_bundle, tmp_path):
    """With no record of having learnt the tickets, so that every audit draw may judge the learner."""
    return queues.edited(headless_bundle, tmp_path / "bundle", provenance={})


def choose_task(client, multi_label):
    return client.post("/v1/admin/labels/task", json={"multi_label": multi_label})


def truth(text):
    return [TOPIC[text], "question"] if "?" in text else [TOPIC[text]]


def test_it_starts_from_the_command_line_and_learns_to_suggest_several_labels(untrained_bundle, db, tmp_path):
    queues.command(db, "add", support.write_csv(tmp_path / "t.csv", support.tickets()[:250]))
    assert "several labels" in queues.command(db, "labels", "--multi-label", "--add", "question").stderr
    with queues.application(untrained_bundle, db) as client:
        settle(client)
        assert stats(client)["multi_label"]
        first = lease(client, k=100)
        assert not any(item["top"] for item in first)
        post(client, "labels", annotator="ana", labels=[{"id": i["id"], "label": truth(i["text"])} for i in first])
        settle(client)
        rest = [item for item in lease(client, k=100) if item["top"]]
        suggestions = stats(client)["suggestions"]
        assert all(sorted(truth(row["text"])) == row["label"] for row in labelled(client))
    queues.command(db, "export", "--out", tmp_path / "labels.csv")
    exported = read_examples(tmp_path / "labels.csv", Columns(), multi_label=True)
    assert [sorted(labels) for labels in exported.labels] == [sorted(truth(text)) for text in exported.texts]
    assert {len(labels) for labels in exported.labels} == {1, 2}
    assert (suggestions["source"], suggestions["judged_on"]) == ("learner", 10)
    found = [name in [each["label"] for each in item["top"]] for item in rest for name in truth(item["text"])]
    assert np.mean(found) > 0.7  # three labels of nine, at random, would find a third
    assert max(sum(each["probability"] for each in item["top"]) for item in rest) > 1.2


def test_a_multi_label_learner_is_right_when_all_its_labels_are(untrained_bundle, tmp_path):
    with queues.application(untrained_bundle, str(tmp_path / "q.db")) as client:
        choose_task(client, True)
        add(client, support.texts(100))
        audited = [
            item for item in queues.work_through(client, lambda _: ["compte", "livraison"]) if item["top"] is None
        ]
        label(client, audited[0]["id"], ["compte"])
        Ranker().rebuild(queues.queue_service(client).queue, np.random.default_rng(0))
        suggestions = stats(client)["suggestions"]
    assert suggestions["accuracy"] == (len(audited) - 1) / len(audited)


def test_the_task_changes_over_http_as_long_as_every_answer_keeps_its_meaning(headless_bundle, db):
    with queues.application(headless_bundle, db) as client:
        add(client, support.texts(20))
        label(client, "T-0", "compte")
        assert choose_task(client, True).json()["multi_label"]
        label(client, "T-1", ["compte", "livraison"])
        assert [row["label"] for row in labelled(client)] == [["compte"], ["compte", "livraison"]]
        label(client, "T-1", ["compte"], "bob")  # if Bob undid this, both labels would count again
        refused = choose_task(client, False)
        assert refused.status_code == 409
        assert "1 answer with several labels" in refused.json()["detail"]
        queues.undo(client, "T-1")
        assert not choose_task(client, False).json()["multi_label"]
        assert [row["label"] for row in labelled(client)] == ["compte", "compte"]


def test_a_trained_model_decides_the_task(client, db):
    assert choose_task(client, False).status_code == 200
    with pytest.raises(ConflictError, match="trained single-label model"):
        queues.command(db, "labels", "--add", "spam", "--multi-label")
    assert "spam" not in stats(client)["labels"]


def test_a_single_label_model_does_not_undo_the_choice(bundle, tmp_path):
    db = str(tmp_path / "q.db")
    queues.command(db, "add", support.write_csv(tmp_path / "t.csv", support.tickets()[:5]))
    queues.command(db, "labels", "--multi-label")
    with queues.application(bundle, db) as client:
        assert "it is multi-label" in client.get("/v1/queue/stats").json()["detail"]


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_queue_with_no_label_yet_still_hands_texts_out(headless_bundle, tmp_path, multi_label):
    unnamed = queues.edited(headless_bundle, tmp_path / "bundle", labels=[], provenance={})
    with queues.application(unnamed, str(tmp_path / "q.db")) as client:
        choose_task(client, multi_label)
        add(client, support.texts(60))
        post(client, "labels", annotator="ana", labels=[{"id": i["id"], "none": True} for i in lease(client, k=20)])
        settle(client)
        assert len(lease(client)) == 10
