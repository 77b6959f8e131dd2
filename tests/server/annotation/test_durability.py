"""Real servers, in processes of their own."""

import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests import queues, support
from tests.queues import add, labelled, stats

TRUTH = dict(support.tickets())


def test_32_annotators_across_a_kill_get_no_text_twice_and_lose_no_label(bundle, db, tmp_path):
    handed, acknowledged, over = [], {}, threading.Event()
    address, http = [None], httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits())

    def send(path, **body):
        """Try until a server answers, as a browser does."""
        while not over.is_set():
            try:
                return http.post(address[0].join(f"/v1/queue/{path}"), json=body).raise_for_status().json()
            except httpx.TransportError:
                over.wait(0.2)
        raise TimeoutError

    def annotate(name):
        while items := send("leases", annotator=name, k=3)["items"]:
            handed.extend(item["id"] for item in items)
            for item in items:
                send("labels", annotator=name, labels=[{"id": item["id"], "label": TRUTH[item["text"]]}])
                acknowledged[item["id"]] = (name, TRUTH[item["text"]])

    def stored(client):
        return {row["id"]: (row["annotator"], row["label"]) for row in labelled(client)}

    with http, ThreadPoolExecutor(32) as pool:
        try:
            with support.serving(bundle, "--db", db, scratch=tmp_path) as first:
                add(first, support.texts(400))
                address[0] = first.base_url
                annotators = [pool.submit(annotate, f"annotator-{at}") for at in range(32)]
                support.until(lambda: len(acknowledged) >= 120 or any(each.done() for each in annotators))
                first.process.kill()
                first.process.wait()
            before = dict(acknowledged)
            assert 120 <= len(before) < 400
            with support.serving(bundle, "--db", db, scratch=tmp_path) as second:
                assert before.items() <= stored(second).items()  # before any retry can make up for a loss
                address[0] = second.base_url
                for annotator in annotators:
                    annotator.result(120)
                assert max(Counter(handed).values()) == 1
                assert stored(second) == acknowledged
                # A lease whose response died with the server is the only thing left, until it expires.
                figures = stats(second)
                assert figures["pending"] == figures["leased"] == 400 - len(acknowledged) <= 32 * 3
        finally:
            over.set()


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
