import numpy as np
import pytest

from affineur.annotation.records import digest, fingerprint
from affineur.annotation.store import arrivals, sample, tables
from affineur.bundle.digests import TextSet
from affineur.evaluation.metrics import calibration_error, reliability
from affineur.types import Result
from tests import queues, support
from tests.queues import add, classify, edited, label, labelled, lease, post, queue_service, settle, stats

TRUTH = dict(support.tickets())


@pytest.fixture
def client(unrecorded, db):
    with queues.application(unrecorded, db) as opened:
        yield opened


@pytest.fixture
def successor(plain_bundle, tmp_path):
    return edited(plain_bundle, tmp_path / "successor", provenance={"ancestors": ["family"]})


def label_by_id(client, ids, value="compte"):
    post(client, "labels", annotator="agent", labels=[{"id": id_, "label": value} for id_ in ids])


def draws(client):
    with queue_service(client).queue.reading() as transaction:
        return [row.text for row in transaction.rows(tables.draws.join(tables.texts).select())]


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
    audit = figures["audit"]
    (low, high) = figures["audit"]["accuracy_interval"]
    assert audit["accuracy"] == pytest.approx(np.mean([right[text] for text in audited]))
    assert low <= np.mean(list(right.values())) <= high
    assert np.mean([right[row["text"]] for row in labelled(client, origin="active")]) < np.mean(list(right.values()))
    announced = np.array([result.probability for text, result in zip(texts, results, strict=True) if text in audited])
    came_true = np.array([right[text] for text in texts if text in audited])
    assert audit["calibration"]["mean_probability"] == pytest.approx(announced.mean(), abs=0.002)
    assert audit["calibration"]["ece"] == pytest.approx(calibration_error(reliability(announced, came_true)), abs=0.01)


def test_one_text_at_a_time_is_audited_too(client):
    add(client, support.texts(400))
    assert 1 <= sum(lease(client, k=1)[0]["top"] is None for _ in range(120)) <= 30


@pytest.mark.parametrize("way", ["added", "collected"])
def test_repeats_count_as_often_as_they_arrive(unrecorded, db, classifier, way):
    """Four texts in five are one and the same, which the model gets right. It gets all the others wrong."""
    others = support.texts(200)
    traffic = [text for other in others for text in (other, *["Où est mon colis ?"] * 4)]
    answers = dict(zip(traffic, classifier.classify(traffic, "full"), strict=True))
    with queues.application(unrecorded, db, collect=True) as client:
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


def test_labels_by_id_judge_the_model_that_they_found_and_not_one_that_may_have_learnt_them(unrecorded, successor, db):
    with queues.application(unrecorded, db) as client:
        label_by_id(client, add(client, support.texts(300))["ids"])
        lease(client)
        drawn = stats(client)["audit"]["draws"]
        assert drawn == len(draws(client)) > 0
    with queues.application(successor, db) as client:
        settle(client)
        audit = stats(client)["audit"]
    assert (audit["draws"], audit["left_out"], audit["accuracy"]) == (0, drawn, None)
    assert f"Left out:    {drawn} audit draws" in queues.command(db, "status").stdout


def test_a_sample_that_lost_its_mistakes_to_training_gives_way_to_later_traffic(unrecorded, successor, db):
    """The successor is wrong on every other text, and those of the first period were labelled by id."""
    texts = support.texts(900)
    with queues.application(unrecorded, db) as client, queues.application(successor, db) as later:
        results = later.service.classifier.classify(texts, "full")
        truth = {text: results[at].top[at % 2].label for at, text in enumerate(texts)}
        label_by_id(client, add(client, texts[:600])["ids"][1::2])
        queues.work_through(client, truth.get)
        settle(later)
        add(later, texts[600:], "later")
        queues.work_through(later, truth.get)
        audit = stats(later)["audit"]
        fresh = [text for text in draws(later) if text in texts[600:]]
    assert audit["draws"] == pytest.approx(len(fresh), abs=5)
    assert audit["accuracy"] == pytest.approx(np.mean([texts.index(text) % 2 == 0 for text in fresh]), abs=0.08)


def test_mistakes_labelled_while_their_draws_were_buffered_leave_no_flattering_sample(unrecorded, successor, db):
    texts = support.texts(400)
    with queues.application(unrecorded, db, collect=True) as client:
        classify(client, texts)
        label_by_id(client, add(client, texts[1::2])["ids"])
        settle(client)
        queues.work_through(client, TRUTH.get)
        drawn = stats(client)["audit"]["draws"]
    with queues.application(successor, db) as client:
        settle(client)
        assert stats(client)["audit"]["draws"] < drawn / 5


def test_repeats_of_a_training_text_are_left_out_and_the_other_draws_stay(unrecorded, successor, db):
    with queues.application(unrecorded, db) as client:
        add(client, support.texts(200))
        items = queues.work_through(client, TRUTH.get)
        add(client, [next(item["text"] for item in items if item["top"])] * 200, "again")
        lease(client)
    with queues.application(successor, db) as client:
        settle(client)
        audit = stats(client)["audit"]
    assert audit["draws"] == sum(item["top"] is None for item in items)
    assert audit["left_out"] > 0


def test_texts_that_a_bundle_records_as_its_training_set_do_not_judge_it(bundle, db, tmp_path):
    texts = support.texts(300)
    trained = edited(bundle, tmp_path / "trained", provenance={"learnt": TextSet.of(texts[:200]).root})
    with queues.application(trained, db) as client:
        add(client, texts)
        audited = {item["text"] for item in queues.work_through(client, TRUTH.get) if item["top"] is None}
        audit = stats(client)["audit"]
    assert (audit["draws"], audit["left_out"]) == (len(audited - set(texts[:200])), len(audited & set(texts[:200])))


@pytest.mark.parametrize("buffered", [False, True])
def test_adding_a_ticket_that_was_classified_gives_it_no_second_draw(bundle, db, buffered):
    texts = support.texts(600)
    with queues.application(bundle, db, collect=True) as client, queues.application(bundle, db) as other:
        classify(client, texts[:400])
        if not buffered:
            settle(client)
        add(other, texts[200:])
        settle(client)
        with queue_service(client).queue.reading() as transaction:
            rows = transaction.rows(tables.draws.join(tables.texts).select())
    added = {row.text for row in rows if row.added}
    assert added
    assert added <= set(texts[400:])
    assert any(row.text in texts[200:400] for row in rows)


def test_only_the_latest_traffic_is_remembered(client, monkeypatch):
    monkeypatch.setattr(arrivals, "BLOCK_BYTES", 40)
    monkeypatch.setattr(arrivals, "BLOCKS", 3)
    digests = [digest(str(number)) for number in range(100)]
    with queue_service(client).queue.writing() as transaction:
        for start in range(0, 100, 4):
            arrivals.record(transaction, b"".join(map(fingerprint, digests[start : start + 4])))
        assert arrivals.were_classified(transaction, digests).tolist() == [False] * 70 + [True] * 30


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
        confident = Result("a", 1, 1, False, [], False, 1, [], None)
        for start in range(0, 3000, 300):
            client.service.queue_worker.collector.offer(texts[start : start + 300], [confident] * 300)
            queue_service(client).store_collected()
        with queue_service(client).queue.reading() as transaction:
            drawn = [int(row.text.split()[-1]) for row in transaction.rows(tables.draws.join(tables.texts).select())]
    assert len(drawn) == 60
    assert all(10 <= count <= 30 for count in np.bincount(np.array(drawn) // 1000, minlength=3))
