"""What a change of model, or of its calibration, keeps."""

import numpy as np
import pytest
import sqlalchemy as sa

from affineur.annotation.store import scoring, tables
from tests import queues, support
from tests.queues import add, edited, labelled, lease, post, queue_service, settle, stats

TRUTH = dict(support.tickets())


def test_a_calibration_scores_nothing_again_and_keeps_the_audit_figures(unrecorded, db, tmp_path):
    with queues.application(unrecorded, db) as client:
        add(client, texts := support.texts(400))
        answers = [{"id": item["id"], "label": TRUTH[item["text"]]} for item in lease(client, k=100)]
        post(client, "labels", annotator="ana", labels=answers)
        before = stats(client)
    with queues.application(queues.recalibrated(unrecorded, tmp_path / "new"), db) as client:
        after = stats(client)
        model = client.service.classifier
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


def test_a_new_model_scores_the_pool_again_and_versions_are_never_mixed(bundle, plain_bundle, db):
    texts = support.texts(600)
    with queues.application(bundle, db) as old, queues.application(plain_bundle, db) as new:
        add(old, texts)
        queues.label(old, "T-0", "compte")
        assert stats(old)["unscored"] == 0
        model = new.service.classifier
        assert (stats(new)["unscored"], stats(new)["model"], len(labelled(new))) == (600, model.version, 1)
        add(old, ["Un texte que note l’ancien modèle"], "late")
        assert not queue_service(old).work()
        assert stats(new)["unscored"] == 601
        for item in lease(new, k=30):  # part of the pool has been scored by now
            if item["top"]:
                assert item["top"][0]["probability"] == pytest.approx(
                    model.classify([item["text"]])[0].probability, 1e-3
                )
        assert 0 < stats(new)["unscored"] < 601
    with queues.application(plain_bundle, db) as restarted:
        assert 0 < stats(restarted)["unscored"] < 601
        settle(restarted)
        assert stats(restarted)["unscored"] == 0
        with queue_service(restarted).queue.reading() as transaction:
            [row] = scoring.load(transaction, [transaction.texts_by_id(["T-5"])["T-5"].id]).values()
        expected = restarted.service.classifier.embed([texts[5]])
        assert len(row.vector) == 2 * expected.size
        np.testing.assert_allclose(scoring.read_vectors([row.vector]), expected, atol=0.01)
