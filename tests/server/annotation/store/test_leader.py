"""Several servers on one queue."""

from affineur.annotation.records import Item, as_arrivals
from affineur.annotation.service import STEP_TEXTS
from affineur.annotation.store import intake
from tests import queues, support
from tests.queues import add, lease, queue_service, settle, stats


def add_unscored(client, count):
    with queue_service(client).queue.writing() as transaction:
        intake.add(transaction, list(as_arrivals(map(Item, support.texts(count)))))


def expire_the_leader_lease(client):
    with queue_service(client).queue.writing() as transaction:
        transaction.set(led_until=transaction.now)


def test_one_replica_works_and_another_resumes_when_it_falls_silent_or_leaves(bundle, db):
    with queues.application(bundle, db) as first:
        with queues.application(bundle, db) as second:
            add_unscored(first, 1000)
            left = stats(first)["unscored"]
            for replica, scored in ((first, STEP_TEXTS), (second, 0), (None, 0), (second, STEP_TEXTS), (first, 0)):
                if replica:
                    queue_service(replica).work()
                else:
                    expire_the_leader_lease(second)
                left -= scored
                assert stats(first)["unscored"] == left
        settle(first)
        assert stats(first)["unscored"] == 0


def test_a_replica_that_does_not_lead_still_collects_and_hands_texts_out(plain_bundle, db):
    with queues.application(plain_bundle, db) as first, queues.application(plain_bundle, db, collect=True) as second:
        queue_service(first).work()
        second.post("/v1/classify", json={"texts": support.texts(20)})
        queue_service(second).work()
        assert (stats(first)["pending"], stats(first)["unscored"]) == (20, 20)
        assert len(lease(second)) == 10


def test_the_old_model_takes_the_queue_back_when_the_new_one_has_no_server(bundle, plain_bundle, db):
    with queues.application(bundle, db) as old:
        add(old, support.texts(20))
        with queues.application(plain_bundle, db) as new:
            stats(new)
        queue_service(old).work()
        assert stats(old)["model"] == new.service.classifier.version
        expire_the_leader_lease(old)
        queue_service(old).work()
        assert (stats(old)["model"], stats(old)["unscored"]) == (old.service.classifier.version, 0)
