"""Which queue a bundle joins."""

import pytest

from affineur.bundle import read_bundle
from tests import queues, support
from tests.queues import add, command, edited, lease, stats


@pytest.fixture
def stranger(plain_bundle, tmp_path):
    """The labels of `bundle`, and no ancestor in common."""
    return edited(plain_bundle, tmp_path / "stranger", provenance={})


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


def test_another_task_gets_its_own_queue(bundle, multi_label_bundle, db):
    with queues.application(bundle, db) as tickets, queues.application(multi_label_bundle, db) as other:
        add(tickets, support.texts(5))
        add(other, ["Le même id, un autre texte"])
        assert [item["text"] for item in lease(other)] == ["Le même id, un autre texte"]
        assert (stats(tickets)["pending"], stats(tickets)["leased"]) == (5, 0)


def test_a_named_queue_refuses_another_task(bundle, multi_label_bundle, db):
    with queues.application(bundle, db, name="q") as one, queues.application(multi_label_bundle, db, name="q") as two:
        stats(one)
        response = two.get("/v1/queue/stats")
        assert response.status_code == 409
        assert "another task" in response.json()["detail"]
