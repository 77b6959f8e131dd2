from tests import queues, support
from tests.queues import add, label, labelled, lease, post, stats


def history(client, id_):
    answers = client.get("/v1/queue/history", params={"id": id_}).json()["answers"]
    return [(each["annotator"], each["labels"], each["current"]) for each in answers]


def test_a_correction_keeps_the_history_and_a_retry_does_not_undo_it(client):
    add(client, support.texts(1))
    assert label(client, "T-0", "compte") == {"recorded": 1, "unchanged": 0}
    label(client, "T-0", "livraison", "bob")
    assert label(client, "T-0", "compte") == {"recorded": 0, "unchanged": 1}
    assert history(client, "T-0") == [("ana", ["compte"], False), ("bob", ["livraison"], True)]
    [row] = labelled(client)
    assert (row["text"], row["label"], row["annotator"]) == (support.texts(1)[0], "livraison", "bob")
    figures = stats(client)
    assert (figures["pending"], figures["by_label"], figures["by_annotator"]) == (0, {"livraison": 1}, {"bob": 1})


def test_one_bad_answer_saves_none_and_says_which(client):
    add(client, support.texts(2))
    for answer, status, words in [
        ({"id": "T-1", "label": "Livraison"}, 422, "'livraison'"),
        ({"id": "T-1", "label": ["compte", "livraison"]}, 422, "one label"),
        ({"id": "T-1"}, 422, "Give one of"),
        ({"id": "T-1", "label": "compte", "none": True}, 422, "Give one of"),
        ({"id": "T-9", "label": "compte"}, 404, "'T-9'"),
    ]:
        body = {"annotator": "ana", "labels": [{"id": "T-0", "label": "compte"}, answer]}
        response = client.post("/v1/queue/labels", json=body)
        assert response.status_code == status
        assert response.json()["detail"].startswith("labels[1]")
        assert words in response.json()["detail"]
    assert labelled(client) == []


def test_none_of_these_settles_a_text(client):
    add(client, ["Quelle heure est-il ?"])
    post(client, "labels", annotator="ana", labels=[{"id": "T-0", "none": True}])
    assert lease(client, "bob") == []
    assert [row["label"] for row in labelled(client)] == [None]
    assert stats(client)["none_of_these"] == 1


def test_undo_returns_the_text_to_its_annotator_and_stays_in_the_history(client):
    add(client, support.texts(1))
    label(client, "T-0", "compte")
    post(client, "labels", annotator="ana", labels=[{"id": "T-0", "undo": True}])
    assert (labelled(client), lease(client, "bob"), stats(client)["pending"]) == ([], [], 1)
    label(client, "T-0", "compte")
    assert history(client, "T-0") == [("ana", ["compte"], False), ("ana", ["compte"], True)]


def test_a_multi_label_queue_takes_lists_and_audits_whole_rows(multi_label_bundle, db):
    with queues.application(multi_label_bundle, db) as client:
        texts = support.texts(400)
        add(client, texts)
        results = client.service.classifier.classify(texts)
        truth = {text: result.labels for text, result in zip(texts, results, strict=True)}
        queues.work_through(client, truth.get)
        assert {row["text"]: row["label"] for row in labelled(client)} == {t: sorted(v) for t, v in truth.items()}
        audit = stats(client)["audit"]
        assert audit["accuracy"] == 1
        assert audit["calibration"]["ece"] > 0


def test_a_bundle_without_a_head_hands_texts_out_with_no_suggestion(headless_bundle, db):
    with queues.application(headless_bundle, db) as client:
        add(client, support.texts(100))
        items = queues.work_through(client, lambda _: "compte")
        assert len(items) == 100
        assert not any(item["top"] for item in items)
        assert stats(client)["audit"]["accuracy"] is None
