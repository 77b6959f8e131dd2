"""The queue learns as people label."""

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from affineur.active import learner
from affineur.annotation.ranking import Ranker
from affineur.annotation.store import ranking_inputs, shortlist, tables
from tests import queues, support
from tests.queues import add, lease, post, queue_service, settle, stats

TRUTH = dict(support.tickets())


def answer(client, items, label_of=TRUTH.get):
    post(client, "labels", annotator="ana", labels=[{"id": i["id"], "label": label_of(i["text"])} for i in items])


def ranked(client):
    with queue_service(client).queue.reading() as transaction:
        query = tables.shortlist.join(tables.texts).select().order_by(tables.shortlist.c.position)
        return [row.text for row in transaction.rows(query)]


def test_from_no_labels_it_covers_the_pool_then_follows_the_margin_and_suggests(headless_bundle, db):
    with queues.application(headless_bundle, db) as client:
        add(client, support.texts(700))
        first = lease(client, k=30)
        assert not any(item["top"] for item in first)
        assert len({TRUTH[item["text"]] for item in first[:18]}) >= 7
        answer(client, first)
        before = ranked(client)
        support.until(lambda: queue_service(client).work() or ranked(client) != before)
        second = [item for item in lease(client, k=100) if item["top"] is not None]
        last = [item for _ in range(3) for item in lease(client, k=100) if item["top"]][-90:]
    margins = [
        np.mean([i["top"][0]["probability"] - i["top"][1]["probability"] for i in part]) for part in (second, last)
    ]
    assert margins[0] < margins[1]
    assert np.mean([item["top"][0]["label"] == TRUTH[item["text"]] for item in last]) > 0.5


def test_suggestions_start_at_the_tenth_label_and_are_judged_on_audit_labels(headless_bundle, db, tmp_path):
    with queues.application(queues.edited(headless_bundle, tmp_path / "bundle", provenance={}), db) as client:
        add(client, support.texts(400))
        items = lease(client, k=20)
        answer(client, items[:9])
        assert stats(client)["suggestions"] == {"source": None, "labels_needed": 1, "accuracy": None, "judged_on": 0}
        assert not any(item["top"] for item in lease(client))
        answer(client, items[9:10])
        assert stats(client)["suggestions"]["source"] == "learner"
        in_hand = [item["id"] for item in items[10:] if item["top"] is not None]
        tops = post(client, "renewals", annotator="ana", ids=[item["id"] for item in items[10:]])["top"]
        assert {id_: len(top) for id_, top in tops.items()} == dict.fromkeys(in_hand, 3)
        assert [len(item["top"]) for item in lease(client) if item["top"] is not None] == [3] * 9
        queues.expire(client)
        rest = queues.work_through(client, lambda _: "compte")
        audited = [item for item in rest if item["top"] is None]
        answer(client, [item for item in items[:10] if item["top"] is None], lambda _: "compte")
        answer(client, audited[:10], lambda _: "livraison")
        settle(client)
        figures = stats(client)
    judged = figures["by_origin"]["audit"]
    assert (figures["suggestions"]["judged_on"], figures["suggestions"]["accuracy"]) == (judged, (judged - 10) / judged)


def test_the_learner_is_refitted_after_a_few_labels_and_served_answers_stay(client):
    texts = support.texts(400)
    add(client, texts)
    answers = client.post("/v1/classify", json={"texts": texts[:50]}).json()
    items = [item for item in lease(client, k=40) if item["top"]]
    assert stats(client)["suggestions"]["source"] == "model"
    before = ranked(client)
    answer(client, items[: shortlist.REFIT_LABELS - 1], lambda _: "compte")
    settle(client)
    assert ranked(client) == [text for text in before if text not in [i["text"] for i in items[:9]]]
    answer(client, items, lambda _: "compte")
    settle(client)
    assert stats(client)["suggestions"]["source"] == "learner"
    tops = {item["text"]: item["top"][0]["label"] for item in lease(client, k=100) if item["top"]}
    own = [result.label for result in client.service.classifier.classify(list(tops), "full")]
    assert list(tops.values()).count("compte") > own.count("compte") + 10
    assert client.post("/v1/classify", json={"texts": texts[:50]}).json() == answers


def test_the_queue_asks_what_the_learner_picks_and_keeps_audit_labels_from_it(headless_bundle, tmp_path, monkeypatch):
    calls = []
    real = learner.shortlist

    def spy(head, pool, *others):
        calls.append((head, pool, real(head, pool, *others)))
        return calls[-1][2]

    monkeypatch.setattr(learner, "shortlist", spy)
    with queues.application(headless_bundle, str(tmp_path / "q.db")) as client:
        add(client, support.texts(300))
        answer(client, lease(client, k=50))
        settle(client)
        head, pool, picked = calls[-1]
        assert (len(head.labelled), stats(client)["by_origin"]) == (45, {"active": 45, "audit": 5})
        asked = [item for item in lease(client, k=10) if item["top"]]
    expected = head.probabilities(pool[picked[:9]]).max(1)
    assert [item["top"][0]["probability"] for item in asked] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("kind", ["bundle", "headless_bundle", "multi_label_bundle"])
def test_a_rewording_of_a_labelled_text_is_not_asked_about(kind, request, tmp_path):
    with queues.application(request.getfixturevalue(kind), str(tmp_path / "q.db")) as client:
        add(client, support.texts(300))
        done = [item for item in lease(client, k=30) if item["top"] is not None]
        answer(client, done, lambda _: stats(client)["labels"][0])
        copies = [f"{item['text']} " for item in done]
        add(client, copies, "copy")
        settle(client)
        assert not set(copies) & {item["text"] for item in lease(client, k=20) if item["top"] is not None}


def test_a_large_pool_is_ranked_through_a_bounded_window_that_moves(client, monkeypatch):
    monkeypatch.setattr(ranking_inputs, "WINDOW", 60)
    add(client, support.texts(400))
    windows = []
    for seed in range(4):
        Ranker().rebuild(queue_service(client).queue, np.random.default_rng(seed))
        windows.append(set(ranked(client)))
    assert all(30 < len(window) <= 60 for window in windows)
    assert len(set.intersection(*windows)) >= 28
    assert len(set.union(*windows)) > 70


def test_none_of_these_is_learnt_and_never_suggested(headless_bundle, tmp_path):
    with queues.application(headless_bundle, str(tmp_path / "q.db")) as client:
        add(client, support.texts(300))
        items = lease(client, k=50)
        answer(client, items[:25])
        post(client, "labels", annotator="ana", labels=[{"id": item["id"], "none": True} for item in items[25:]])
        settle(client)
        tops = [i["top"] for i in post(client, "leases", annotator="bob", top_k=20)["items"] if i["top"]]
    assert {len(top) for top in tops} == {8}
    assert np.mean([sum(each["probability"] for each in top) for top in tops]) < 0.9


def test_the_learner_leaves_the_other_cores_to_requests(headless_bundle, tmp_path, monkeypatch):
    refit = learner.refit
    threads = set()

    def watched(*arguments):
        threads.update(library["num_threads"] for library in blas.info())
        return refit(*arguments)

    with queues.application(headless_bundle, str(tmp_path / "q.db")) as client:
        add(client, support.texts(20))
        monkeypatch.setattr(learner, "refit", watched)
        blas = ThreadpoolController().select(user_api="blas")
        with blas.limit(limits=2):
            Ranker().rebuild(queue_service(client).queue, np.random.default_rng(0))
            assert {library["num_threads"] for library in blas.info()} == {2}
    assert threads == {1}
