"""Several servers on one queue, and one server with several models in turn."""

import threading

from affineur import Classifier
from affineur.annotation import worker
from affineur.annotation.records import Item, as_arrivals
from affineur.annotation.service import STEP_TEXTS
from affineur.annotation.store import intake
from tests import queues, support
from tests.queues import add, lease, queue_service, settle, stats


def add_unscored(client, count):
    with queue_service(client).queue.writing() as transaction:
        intake.add(transaction, list(as_arrivals(map(Item, support.texts(count)))))


def let_the_lease_pass(client):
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
                    let_the_lease_pass(second)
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
        let_the_lease_pass(old)
        queue_service(old).work()
        assert (stats(old)["model"], stats(old)["unscored"]) == (old.service.classifier.version, 0)


def test_a_stop_does_not_wait_for_a_database_that_is_held(plain_bundle, db, monkeypatch, caplog):
    monkeypatch.setattr(worker, "STOP_SECONDS", 0.1)
    with queues.application(plain_bundle, db) as other, queues.application(plain_bundle, db, collect=True) as client:
        stats(client)
        queues.classify(client, ["Bonjour"])
        with queue_service(other).queue.writing():
            client.service.queue_worker.stop()
            assert "does not answer" in caplog.text
        support.until(lambda: all(thread.name != "affineur-queue-stop" for thread in threading.enumerate()))


def test_an_adopted_model_keeps_the_queue_of_its_task_and_only_that(bundle, plain_bundle, multi_label_bundle, db):
    with queues.application(bundle, db) as client:
        add(client, support.texts(20))
        for path, pending in ((plain_bundle, 20), (multi_label_bundle, 0), (bundle, 20)):
            with Classifier(path, threads=1) as classifier:
                client.service.queue_worker.adopt(classifier)
                settle(client)
                figures = stats(client)
                assert (figures["model"], figures["pending"], figures["unscored"]) == (classifier.version, pending, 0)
