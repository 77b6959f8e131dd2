import pytest

from affineur.annotation.service import BUSY_STEP_TEXTS
from tests import queues, support
from tests.queues import add, classify, label, labelled, lease, post, queue_service, settle, stats, stored_texts


def test_adding_twice_adds_once_with_or_without_ids(client):
    items = [{"id": "a", "text": "Où est mon colis ?"}, {"text": "Ma facture"}, {"text": "Ma facture"}]
    first = post(client, "items", items=items)
    second = post(client, "items", items=items)
    assert [first[name] for name in ("added", "copies", "known")] == [2, 1, 0]
    assert second == {"ids": first["ids"], "added": 0, "copies": 0, "known": 3}
    assert stats(client)["pending"] == 2


def test_a_repeat_is_asked_about_once_and_answers_to_every_id(client):
    add(client, ["Où est mon colis ?"] * 3)
    assert [item["id"] for item in lease(client)] == ["T-0"]
    label(client, "T-2", "livraison")
    add(client, ["Où est mon colis ?"], "later")
    assert lease(client, "bob") == []
    assert [(row["id"], row["label"]) for row in labelled(client)] == [("T-0", "livraison")]


@pytest.mark.parametrize("taken", ["T-0", "new"])
def test_the_same_id_with_another_text_refuses_the_whole_request(client, taken):
    add(client, ["premier"])
    items = [{"id": "new", "text": "deuxième"}, {"id": taken, "text": "troisième"}]
    response = client.post("/v1/queue/items", json={"items": items})
    assert response.status_code == 409
    assert response.json()["detail"].startswith(f"items[1]: the id {taken!r}")
    assert stored_texts(client) == {"premier"}


def test_pairs_metadata_and_awkward_text_come_back_unchanged(client):
    text = "'); DROP TABLE texts; -- <b>%s :x</b> 😡\r\n "
    item = {"id": "a/b c?é", "text": text, "text_pair": "suite", "metadata": {"n": [10**30, None], "nul": "\0"}}
    assert post(client, "items", items=[item, {"text": text}])["added"] == 2
    [leased] = [each for each in lease(client) if each["id"] == item["id"]]
    label(client, item["id"], "compte")
    for found in (leased, *labelled(client)):
        assert {name: found[name] for name in item} == item


def test_what_cannot_be_stored_is_refused_by_its_place(bundle, tmp_path):
    bad_items = [{"text": " "}, {"text": "a\0"}, {"text": "a", "text_pair": "\0"}, {"text": "a" * 500_001}]
    bad_items += [{"text": "a", "id": each} for each in ("", "\0", "x" * 201, 3)]
    with queues.application(bundle, str(tmp_path / "q.db")) as client:
        for item in [*bad_items, {"text": "a", "metadata": {"x": "y" * 10_000}}]:
            response = client.post("/v1/queue/items", json={"items": [{"text": "bon"}, item]})
            assert (response.status_code, response.json()["detail"][:8]) == (422, "items[1]")
        assert stats(client)["pending"] == 0


def test_a_full_pool_refuses_until_labels_make_room(bundle, db):
    with queues.application(bundle, db, capacity=3) as client:
        add(client, support.texts(3))
        response = client.post("/v1/queue/items", json={"items": [{"text": "un de trop"}]})
        assert response.status_code == 409
        assert "at most 3" in response.json()["detail"]
        label(client, "T-0", "compte")
        assert add(client, ["un de trop"], "U")["added"] == 1


def test_classifying_stores_nothing_without_collect(client):
    classify(client, support.texts(200))
    settle(client)
    assert stored_texts(client) == set()
    assert stats(client)["collected"]["seen"] == 0


def test_collecting_keeps_what_needs_review_and_a_sample_of_the_rest(bundle, db):
    texts = support.texts()
    with queues.application(bundle, db, collect=True) as client:
        flagged = {text for text, result in zip(texts, classify(client, texts), strict=True) if result["needs_review"]}
        settle(client)
        kept = stored_texts(client)
        figures = stats(client)
    assert flagged
    assert flagged < kept
    assert 0.05 < len(kept - flagged) / (len(texts) - len(flagged)) < 0.15
    assert (figures["unscored"], figures["collected"]) == (0, {"seen": len(texts), "dropped": 0, "evicted": 0})


def test_collecting_evicts_the_oldest_but_no_text_that_is_leased_labelled_or_added(plain_bundle, db):
    texts = support.texts(140)  # this bundle is uncalibrated, so it flags them all
    with queues.application(plain_bundle, db, collect=True, capacity=40) as client:
        add(client, ["ajouté à la main"])
        classify(client, texts[:39])
        settle(client)
        held = lease(client, k=4)
        label(client, held[0]["id"], "compte")
        for start in range(40, 140, 20):
            classify(client, texts[start : start + 20])
            settle(client)
        kept = stored_texts(client)
        figures = stats(client)
    assert {item["text"] for item in held} | {"ajouté à la main", *texts[120:]} <= kept
    assert (figures["pending"], figures["labelled"], len(kept), figures["collected"]["evicted"]) == (40, 1, 41, 99)


def test_collecting_never_evicts_an_added_text_even_one_that_it_had_collected_first(plain_bundle, db):
    texts = support.texts(200)
    with queues.application(plain_bundle, db, collect=True, capacity=100) as client:
        classify(client, texts[:50])
        settle(client)
        post(client, "items", items=[{"text": text} for text in texts[:100]])
        classify(client, texts[100:])
        settle(client)
        assert stored_texts(client) == set(texts[:100])
        assert stats(client)["collected"] == {"seen": 150, "dropped": 100, "evicted": 0}


def test_a_busy_server_stores_what_it_collects_and_scores_it_later(plain_bundle, tmp_path):
    with queues.application(plain_bundle, str(tmp_path / "q.db"), collect=True) as client:
        classify(client, support.texts(100))
        queue_service(client).work(busy=True)
        assert (stats(client)["pending"], stats(client)["unscored"]) == (100, 100 - BUSY_STEP_TEXTS)
        settle(client)
        assert stats(client)["unscored"] == 0


def test_collected_texts_are_stored_at_shutdown_and_the_unstorable_are_counted(plain_bundle, db):
    with queues.application(plain_bundle, db, collect=True) as client:
        classify(client, ["Bonjour", "Bonjour", "a" * 500_001])
    with queues.application(plain_bundle, db) as client:
        assert stored_texts(client) == {"Bonjour"}
        assert stats(client)["collected"] == {"seen": 3, "dropped": 1, "evicted": 0}
