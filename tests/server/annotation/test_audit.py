import numpy as np
import pytest

from affineur.annotation import sample, tables
from affineur.annotation.stats import calibration
from affineur.results import Result
from tests import queues, support
from tests.queues import add, label, labelled, lease, post, served, settle, stats

TRUTH = dict(support.tickets())


def test_a_tenth_is_audited_and_gives_the_real_accuracy_which_active_labels_do_not(client, classifier):
    texts = support.texts()
    add(client, texts)
    results = classifier.classify(texts, "full")
    right = {text: result.label == TRUTH[text] for text, result in zip(texts, results, strict=True)}
    items = []
    for _ in range(4):
        items += (batch := lease(client, k=100))
        post(client, "labels", annotator="ana", labels=[{"id": i["id"], "label": TRUTH[i["text"]]} for i in batch])
    audited = {item["text"] for item in items if item["top"] is None}
    assert len(audited) == 40
    assert {row["text"] for row in labelled(client, origin="audit")} == audited
    figures = stats(client)
    assert figures["by_origin"] == {"active": 360, "audit": 40}
    audit, (low, high) = figures["audit"], figures["audit"]["accuracy_interval"]
    assert audit["accuracy"] == pytest.approx(np.mean([right[text] for text in audited]))
    assert low <= np.mean(list(right.values())) <= high
    assert np.mean([right[row["text"]] for row in labelled(client, origin="active")]) < np.mean(list(right.values()))
    assert audit["calibration"]["ece_interval"][0] <= audit["calibration"]["ece"]


def test_one_text_at_a_time_is_audited_too(client):
    add(client, support.texts(400))
    assert 1 <= sum(lease(client, k=1)[0]["top"] is None for _ in range(120)) <= 30


@pytest.mark.parametrize("way", ["added", "collected"])
def test_repeats_count_as_often_as_they_arrive(bundle, db, classifier, way):
    """Four texts in five are one and the same, which the model gets right. It gets all the others wrong."""
    others = support.texts(200)
    traffic = [text for other in others for text in (other, *["Où est mon colis ?"] * 4)]
    answers = dict(zip(traffic, classifier.classify(traffic, "full"), strict=True))
    with queues.application(bundle, db, collect=True) as client:
        if way == "added":
            add(client, traffic)
        else:
            client.post("/v1/classify", json={"texts": traffic})
            settle(client)
        items = queues.work_through(client, lambda text: answers[text].top[text in others].label)
        audit = stats(client)["audit"]
    assert len(items) == len({item["text"] for item in items})
    assert audit["accuracy"] == pytest.approx(0.8, abs=0.12)
    assert audit["draws"] > 3 * audit["texts"]


def test_a_draw_that_falls_on_a_labelled_text_counts_without_asking_again(client):
    add(client, ["Où est mon colis ?"] * 100)
    label(client, "T-0", "livraison")
    assert lease(client) == []
    assert stats(client)["audit"]["draws"] > 1


def test_a_skipped_audit_text_is_reported_and_goes_to_the_next_person(client):
    add(client, support.texts(200))
    [audited] = [item["id"] for item in lease(client) if item["top"] is None]
    label(client, audited, None)
    assert stats(client)["audit"]["unanswered"] == 1
    assert [item["id"] for item in lease(client, "bob") if item["top"] is None] == [audited]


def test_the_sample_stays_bounded_and_even_over_long_traffic(bundle, db, monkeypatch):
    monkeypatch.setattr(sample, "RESERVE", 60)
    texts = [f"Duplicata de facture {number}" for number in range(3000)]
    with queues.application(bundle, db, collect=True) as client:
        confident = Result("a", 1, 1, False, False, 1, [], None)
        for start in range(0, 3000, 300):
            client.service.attendant.collector.offer(texts[start : start + 300], [confident] * 300)
            served(client).store_collected()
        with served(client).queue.reading() as turn:
            drawn = [int(row.text.split()[-1]) for row in turn.rows(tables.draws.join(tables.texts).select())]
    assert len(drawn) == 60
    assert all(10 <= count <= 30 for count in np.bincount(np.array(drawn) // 1000, minlength=3))


@pytest.mark.parametrize("overconfidence", [0, 0.15])
def test_the_calibration_interval_covers_the_truth(overconfidence):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        probabilities = 1 - 0.6 * rng.random(150) ** 3
        low, high = calibration(probabilities, rng.random(150) < probabilities - overconfidence).ece_interval
        covered += low <= overconfidence <= high
        assert high - low < 0.3
    assert covered >= 92
