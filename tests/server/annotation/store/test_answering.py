import pytest

from tests import queues, support
from tests.queues import add, expire, label, labelled, lease, post, stats, undo


def history(client, id_):
    answers = client.get("/v1/queue/history", params={"id": id_}).json()["answers"]
    return [(each["annotator"], each["labels"], each["current"]) for each in answers]


def test_a_correction_keeps_the_history_and_a_retry_does_not_undo_it(client):
    add(client, support.texts(1))
    assert label(client, "T-0", "compte") == {"recorded": 1, "unchanged": 0, "superseded": [], "lost": []}
    label(client, "T-0", "livraison", "bob")
    assert label(client, "T-0", "compte") == {"recorded": 0, "unchanged": 1, "superseded": [], "lost": []}
    assert history(client, "T-0") == [("ana", ["compte"], False), ("bob", ["livraison"], True)]
    [row] = labelled(client)
    assert (row["text"], row["label"], row["annotator"]) == (support.texts(1)[0], "livraison", "bob")
    figures = stats(client)
    assert (figures["pending"], figures["by_label"], figures["by_annotator"]) == (0, {"livraison": 1}, {"bob": 1})


@pytest.mark.parametrize(("first", "second"), [("ana", "bob"), ("bob", "ana")])
def test_of_two_people_who_were_handed_a_text_the_second_replaces_nothing_and_is_told(client, first, second):
    add(client, support.texts(1))
    lease(client, "ana")
    expire(client)
    lease(client, "bob")
    assert label(client, "T-0", "compte", first)["superseded"] == []
    for recorded in (1, 0):  # a retry is told the same
        receipt = label(client, "T-0", "livraison", second)
        assert (receipt["recorded"], receipt["superseded"]) == (recorded, ["T-0"])
    assert history(client, "T-0") == [(first, ["compte"], True), (second, ["livraison"], False)]
    assert undo(client, "T-0", first)["lost"] == ["T-0"]
    assert [(row["annotator"], row["label"]) for row in labelled(client)] == [(second, "livraison")]
    assert label(client, "T-0", "compte", first)["superseded"] == ["T-0"]
    post(client, "labels", annotator=first, labels=[{"id": "T-0", "label": "compte", "replace": True}])
    assert [(row["annotator"], row["label"]) for row in labelled(client)] == [(first, "compte")]


def test_undoing_a_skip_takes_no_text_from_its_new_holder(client):
    add(client, support.texts(1))
    lease(client)
    label(client, "T-0", None)
    assert undo(client, "T-0")["lost"] == []
    label(client, "T-0", None)
    lease(client, "bob")
    assert undo(client, "T-0")["lost"] == ["T-0"]
    assert post(client, "renewals", annotator="ana", ids=["T-0"])["lost"] == ["T-0"]
    label(client, "T-0", "compte", "bob")
    assert label(client, "T-0", "livraison")["superseded"] == ["T-0"]
    assert [row["label"] for row in labelled(client)] == ["compte"]


def test_whoever_has_answered_or_released_a_text_can_still_correct_it_by_id(client):
    add(client, support.texts(1))
    lease(client, "eve")
    post(client, "releases", annotator="eve", ids=["T-0"])
    lease(client)
    for annotator, value in [("ana", "compte"), ("eve", "livraison"), ("ana", "facturation")]:
        assert label(client, "T-0", value, annotator)["superseded"] == []
        assert [row["label"] for row in labelled(client)] == [value]


def test_a_request_with_several_answers_to_one_text_ends_as_they_would_one_by_one(client):
    add(client, support.texts(2))
    label(client, "T-0", "compte")
    answers = [{"id": "T-0", "undo": True}, {"id": "T-0", "label": None}]
    answers += [{"id": "T-1", "label": "compte"}, {"id": "T-1", "label": None}]
    assert [post(client, "labels", annotator="ana", labels=answers)["recorded"] for _ in range(2)] == [2, 0]
    assert [row["id"] for row in labelled(client)] == ["T-1"]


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
