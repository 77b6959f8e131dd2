"""An erased text is gone from every queue and every buffer, or the answer says where it remains."""

import pytest

from affineur.annotation.store import erasure
from affineur.errors import NotFoundError
from tests import queues
from tests.queues import add, classify, command, label, post, settle, stored_texts


@pytest.mark.parametrize("eraser", ["the same server", "another replica", "the command"])
def test_a_buffered_text_is_not_stored_unless_it_arrives_again(plain_bundle, db, eraser):
    with queues.application(plain_bundle, db, collect=True) as client, queues.application(plain_bundle, db) as other:
        add(other, ["secret"])
        classify(client, ["secret", "jamais stocké", "public"])
        if eraser == "the command":
            command(db, "erase", "T-0", "--text", "jamais stocké")
        else:
            post(client if eraser == "the same server" else other, "erasures", ids=["T-0"], texts=["jamais stocké"])
        settle(client)
        assert stored_texts(client) == {"public"}
        classify(client, ["secret"])
        settle(client)
        assert stored_texts(client) == {"public", "secret"}


def test_a_text_that_was_buffered_for_longer_than_erasures_are_remembered_is_dropped(plain_bundle, db, monkeypatch):
    monkeypatch.setattr(erasure, "MEMORY_SECONDS", 0)
    with queues.application(plain_bundle, db, collect=True) as client:
        classify(client, ["ancien"])
        settle(client)
        assert stored_texts(client) == set()


def test_a_text_leaves_every_queue_and_another_under_the_same_id_stays_and_is_named(bundle, multi_label_bundle, db):
    with queues.application(multi_label_bundle, db) as earlier:
        add(earlier, ["homonyme", "secret", "ancien secret", "autre"])
        label(earlier, "T-1", ["a"])
    with queues.application(bundle, db) as client:
        add(client, ["secret"])
        answer = post(client, "erasures", ids=["T-0", "T-3"], texts=["ancien secret"])
        assert stored_texts(client) == {"homonyme", "autre"}
    assert answer["erased"] == 2
    assert "'task-1' still has a text under 'T-0', 'T-3'" in answer["remains"][0]
    assert "queue export" in answer["remains"][-1]
    assert any("PostgreSQL" in sentence for sentence in answer["remains"]) == ("://" in db)


def test_the_command_erases_from_any_queue_but_never_guesses_between_two_texts(bundle, multi_label_bundle, db):
    with queues.application(multi_label_bundle, db) as earlier, queues.application(bundle, db) as client:
        add(earlier, ["un", "deux"])
        add(client, ["trois"])
        report = command(db, "erase", "T-0", "T-1").stderr
        assert stored_texts(client) == {"un", "trois"}
        assert all(f"--queue 'task-{number}'" in report for number in (1, 2))
        command(db, "erase", "T-0", "--queue", "task-1")
        assert stored_texts(client) == {"trois"}
    with pytest.raises(NotFoundError, match="will not store it"):
        command(db, "erase", "--text", "un")
