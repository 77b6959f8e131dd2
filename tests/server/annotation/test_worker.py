import socket
import subprocess
import sys
import threading

from affineur import Classifier
from affineur.annotation import worker
from tests import queues, support
from tests.queues import add, queue_service, settle, stats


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


def test_the_default_database_is_printed_and_collects_in_the_background(plain_bundle, tmp_path):
    with support.serving(plain_bundle, scratch=tmp_path, env={"AFFINEUR_COLLECT": "1"}) as client:
        client.post("/v1/classify", json={"texts": support.texts(15)})
        support.until(lambda: (figures := stats(client))["pending"] == 15 and not figures["unscored"])
        client.post("/v1/classify", json={"texts": ["Le dernier, juste avant l’arrêt"]})
    assert str(tmp_path / "affineur" / "queue.db") in client.log.read_text()
    assert "Pending:     16 " in support.affineur("queue", "status", "--db", tmp_path / "affineur" / "queue.db").stdout


def test_classification_goes_on_without_a_database(plain_bundle, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        url = f"postgresql://ana:hunter2@127.0.0.1:{closed.getsockname()[1]}/queue"
        with support.serving(plain_bundle, "--db", url, "--collect", scratch=tmp_path) as client:
            response = client.post("/v1/queue/leases", json={"annotator": "ana"})
            assert client.post("/v1/classify", json={"texts": ["Un secret"]}).status_code == 200
            assert client.get("/health/ready").status_code == 200
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert not any(word in response.text + client.log.read_text() for word in ("hunter2", "secret", "Traceback"))


def test_the_queue_starts_once_its_folder_can_be_written(plain_bundle, tmp_path):
    (tmp_path / "data").write_text("a file in the way, which stops root too")
    with queues.application(plain_bundle, str(tmp_path / "data" / "queue.db"), collect=True) as client:
        assert client.get("/v1/queue/stats").status_code == 503
        assert client.post("/v1/classify", json={"texts": ["merci"]}).status_code == 200
        (tmp_path / "data").unlink()
        queues.settle(client)
        assert stats(client)["pending"] == 1


def test_start_up_imports_no_database_library(plain_bundle):
    code = (
        "import sys, pathlib, affineur.cli; from affineur.api import server as s; "
        "s.create_app(s.Service(s.Settings(pathlib.Path(sys.argv[1])))); "
        "print({'sqlalchemy', 'alembic', 'psycopg', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, plain_bundle], text=True) == "set()\n"
