import statistics
from datetime import UTC, datetime

import pytest

from affineur.annotation import ranking
from tests import queues, support
from tests.queues import add, expire, label, labelled, lease, post, stats


def ids(items):
    return {item["id"] for item in items}


def test_a_lease_holds_ambiguous_texts_with_the_models_own_probabilities(client, classifier):
    texts = support.texts(600)
    add(client, texts)
    results = dict(zip(texts, classifier.classify(texts, "full"), strict=True))
    items = lease(client)
    active = [item for item in items if item["top"] is not None]
    assert (len(items), len(active)) == (10, 9)
    first_quartile, median, _ = statistics.quantiles([result.margin for result in results.values()])
    assert statistics.mean(results[item["text"]].margin for item in active) < first_quartile
    for item in active:
        result = results[item["text"]]
        assert result.margin < median
        assert [each["probability"] for each in item["top"]] == pytest.approx([c.probability for c in result.top], 1e-3)
        assert 890 < (datetime.fromisoformat(item["expires_at"]) - datetime.now(UTC)).total_seconds() <= 901


def test_near_copies_neither_fill_a_batch_nor_go_to_two_people(client, classifier):
    by_margin = [support.texts(500)[ranked.index] for ranked in classifier.rank(support.texts(500))]
    hardest = next(text for text in by_margin if len(text) > 90)
    texts = by_margin[by_margin.index(hardest) :]
    copies = [f"{hardest} {number}" for number in range(100)] + [
        f"{hardest} {word}" for word in "abcdefghijklmnopqrstuv"
    ]
    add(client, texts + copies)
    handed = [item for name in ("ana", "bob", "eve") for item in lease(client, name) if item["top"] is not None]
    assert len(handed) == 27
    assert sum(item["text"].startswith(hardest) for item in handed) == 1


def test_nobody_stays_idle_when_only_near_copies_are_left(client):
    add(client, [f"Commande {number} non reçue" for number in range(25)])
    assert [len(lease(client, name)) for name in ("ana", "bob", "eve", "joe")] == [10, 10, 5, 0]


def test_an_abandoned_text_comes_back_and_a_late_label_is_kept(bundle, db):
    with queues.application(bundle, db, lease_seconds=0.2) as client:
        add(client, support.texts(2))
        assert len(lease(client)) == 2
        support.until(lambda: stats(client)["leased"] == 0)
        assert ids(lease(client, "bob")) == {"T-0", "T-1"}
        assert label(client, "T-0", "compte")["recorded"] == 1
        assert [(row["id"], row["annotator"]) for row in labelled(client)] == [("T-0", "ana")]


def test_a_skipped_text_goes_to_others_only(client):
    add(client, support.texts(30))
    mine = ids(lease(client, k=30))
    post(client, "labels", annotator="ana", labels=[{"id": id_, "label": None} for id_ in mine])
    assert lease(client) == []
    assert ids(lease(client, "bob", 30)) == mine
    assert len(mine) == 30


def test_only_its_holder_ends_a_lease(client):
    add(client, support.texts(1))
    lease(client)
    assert post(client, "releases", annotator="bob", ids=["T-0"]) == {"released": 0}
    label(client, "T-0", None, "bob")
    assert lease(client, "eve") == []
    assert post(client, "releases", annotator="ana", ids=["T-0", "unknown"]) == {"released": 1}
    assert ids(lease(client, "eve")) == {"T-0"}


def test_skipping_the_whole_shortlist_leads_to_the_rest_of_the_pool(client, monkeypatch):
    monkeypatch.setattr(ranking, "LENGTH", 20)
    add(client, support.texts(120))
    assert len(ids(queues.work_through(client, lambda _: None, k=10))) == 120


def test_whoever_has_skipped_the_shortlist_gets_the_texts_that_are_not_scored_yet(client, db, tmp_path, monkeypatch):
    monkeypatch.setattr("random.random", lambda: 0.5)  # so that no text is in the audit sample
    add(client, support.texts(3))
    post(client, "labels", annotator="ana", labels=[{"id": id_, "label": None} for id_ in ids(lease(client))])
    queues.command(db, "add", support.write_csv(tmp_path / "new.csv", [("new", "Un nouveau")], ["id", "text"]))
    assert ids(lease(client, k=1)) == {"new"}


def test_a_renewal_keeps_a_text_unless_it_has_gone_to_somebody_else(client):
    add(client, support.texts(5))
    lease(client)
    add(client, ["Jamais distribué"], "U")
    label(client, "T-0", None)
    expire(client)
    label(client, "T-1", "compte", "bob")
    assert post(client, "renewals", annotator="ana", ids=["T-2", "T-3"])["renewed"] == ["T-2", "T-3"]
    assert ids(lease(client, "bob")) == {"T-0", "T-4", "U-0"}
    post(client, "releases", annotator="bob", ids=["T-0", "U-0"])
    renewal = post(client, "renewals", annotator="ana", ids=["T-0", "T-1", "T-2", "T-4", "U-0", "unknown"])
    assert (renewal["renewed"], renewal["lost"]) == (["T-2"], ["T-0", "T-1", "T-4", "U-0", "unknown"])
    assert renewal["lease_seconds"] == 900
