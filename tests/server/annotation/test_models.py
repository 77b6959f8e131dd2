"""Which queue a bundle joins, and what a change of model keeps."""

import json
import shutil

import pytest
import sqlalchemy as sa

from affineur import Classifier
from affineur.annotation import inference
from affineur.annotation.service import STEP_TEXTS
from affineur.annotation.store import tables
from affineur.bundle import read_bundle, seal
from affineur.engine.job import Priority
from affineur.errors import InferenceError
from tests import queues, support
from tests.queues import add, command, edited, label, labelled, lease, post, queue_service, settle, stats

TRUTH = dict(support.tickets())


@pytest.fixture
def stranger(plain_bundle, tmp_path):
    """The labels of `bundle`, and no ancestor in common."""
    return edited(plain_bundle, tmp_path / "stranger", provenance={})


@pytest.fixture
def fragile(plain_bundle, tmp_path):
    """Its tokenizer gives the word POISON an id that its graph lacks."""
    folder = shutil.copytree(plain_bundle, tmp_path / "fragile")
    bundle, tokenizer = read_bundle(folder), json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary_ends = max(len(tokenizer["model"]["vocab"]), *(each["id"] + 1 for each in tokenizer["added_tokens"]))
    poison = {"id": vocabulary_ends, "content": "POISON", "special": False}
    tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | poison)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return seal(bundle).path


def test_the_same_labels_are_not_enough_to_share_a_queue_and_the_newcomer_is_told_how_to(bundle, stranger, db, caplog):
    with queues.application(bundle, db) as first:
        add(first, support.texts(5))
        assert stats(first)["notice"] is None
    with queues.application(stranger, db) as second:
        assert lease(second) == []
        notice = stats(second)["notice"]
    assert "--queue 'task-1'" in notice
    assert notice in caplog.text
    assert notice in command(db, "status", "--queue", "task-2").stdout
    for name in ("task-1", None):  # once is enough
        with queues.application(stranger, db, name=name) as second:
            assert (stats(second)["queue"], stats(second)["pending"]) == ("task-1", 5)


def test_a_descendant_joins_its_ancestors_queue_unless_it_is_for_another_task(bundle, plain_bundle, db, tmp_path):
    with queues.application(bundle, db) as client:
        add(client, support.texts(5))
    parent = {"ancestors": [read_bundle(bundle).weights]}
    child = edited(plain_bundle, tmp_path / "child", provenance=parent)
    other_task = edited(plain_bundle, tmp_path / "other", provenance=parent, labels=list("stuvwxyz"))
    for path, pending in [(child, 5), (other_task, 0)]:
        with queues.application(path, db) as client:
            assert stats(client)["pending"] == pending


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


def test_a_calibration_scores_nothing_again_and_keeps_the_audit_figures(unrecorded, db, tmp_path):
    with queues.application(unrecorded, db) as client:
        add(client, texts := support.texts(400))
        answers = [{"id": item["id"], "label": TRUTH[item["text"]]} for item in lease(client, k=100)]
        post(client, "labels", annotator="ana", labels=answers)
        before = stats(client)
    with queues.application(queues.recalibrated(unrecorded, tmp_path / "new"), db) as client:
        after, model = stats(client), client.service.classifier
        assert (after["unscored"], after["audit"]) == (0, before["audit"])
        assert before["model"] != after["model"] == model.version
        batches = model.pipeline.batch_sizes()
        settle(client)
        assert model.pipeline.batch_sizes() == batches
        with queue_service(client).queue.reading() as transaction:
            margins = transaction.values(sa.select(tables.scores.c.margin).order_by(tables.scores.c.text_id))
        assert margins == pytest.approx([result.margin for result in model.classify(texts, "full")], abs=0.01)


def test_the_same_weights_that_read_fewer_tokens_score_again(bundle, db, tmp_path):
    with queues.application(bundle, db) as client:
        add(client, support.texts(5))
    with queues.application(edited(bundle, tmp_path / "short", max_tokens=64), db) as client:
        assert stats(client)["unscored"] == 5


def test_a_text_on_which_the_model_fails_holds_up_no_other_and_can_be_labelled(fragile, plain_bundle, db, tmp_path):
    texts = support.texts(STEP_TEXTS + 20)
    texts[3], texts[200] = "Un POISON", "Un autre POISON"
    command(db, "add", support.write_csv(tmp_path / "t.csv", [[text] for text in texts], ["text"]))
    with queues.application(fragile, db) as client:
        settle(client)
        assert add(client, ["POISON encore", "Bonjour"])["added"] == 2
        assert (stats(client)["unscored"], stats(client)["failed"]) == (0, 3)
        assert len(queues.work_through(client, lambda _: "compte")) == len(texts) + 2
    with queues.application(plain_bundle, db) as client:
        settle(client)
        assert (stats(client)["unscored"], stats(client)["failed"]) == (0, 0)


def test_no_text_is_blamed_for_a_model_that_fails_on_all(plain_bundle):
    with Classifier(plain_bundle, threads=1) as closed:
        pass
    with pytest.raises(InferenceError):
        inference.score(closed, support.texts(4), Priority.BULK)
