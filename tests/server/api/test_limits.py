"""What bounds a server's memory: the size of an answer, and clients that stop sending or reading."""

import json
import socket
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from http.client import HTTPResponse

import httpx
import pytest
import uvicorn

from affineur.api import encoding, middleware, sending
from affineur.api.server import configure
from affineur.serving.service import Service
from affineur.serving.settings import Settings
from tests import queues, support

VECTORS = {"texts": ["colis"] * 1000}  # an answer of 0.7 MB


@pytest.fixture(scope="module")
def wide(built, tmp_path_factory):
    """A client of a multi-label model with 1,000 labels, about half of which apply to any text."""
    from affineur_export.export import Options, export

    def build(folder):
        settings = {"num_labels": 1000, "num_hidden_layers": 1, "problem_type": "multi_label_classification"}
        export(str(support.save_random_model(tmp_path_factory.mktemp("m"), **settings)), folder, Options())

    with queues.application(built("wide", build), str(tmp_path_factory.mktemp("queue") / "q.db")) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/classify", {"texts": ["a"] * 1001, "top_k": 1000}),
        ("/v1/uncertainty", {"texts": ["a"] * 4000, "k": 1001, "top_k": 1000}),
        ("/hf", {"inputs": ["a"] * 1001}),
        ("/predict", {"inputs": [["a"]] * 1001}),
    ],
)
def test_over_a_million_scores_are_refused_before_any_work(wide, path, body):
    batches = wide.service.classifier.pipeline.batch_sizes()
    answer = wide.post(path, json=body)
    assert (answer.status_code, "1,000,000 scores" in answer.text) == (413, True)
    assert wide.service.classifier.pipeline.batch_sizes() == batches


def test_only_the_scores_that_are_listed_count(wide, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_SCORES", 2000)
    assert wide.post("/v1/classify", json={"texts": ["a"] * 2, "top_k": 5000}).status_code == 200
    assert wide.post("/v1/uncertainty", json={"texts": ["a"] * 9, "k": 2, "top_k": 1000}).status_code == 200
    assert wide.post("/hf", json={"inputs": ["a"] * 20, "parameters": {"top_k": 100}}).status_code == 200


@pytest.mark.parametrize("path", ["/v1/classify", "/v1/uncertainty", "/v1/embed"])
def test_an_answer_with_few_scores_can_still_be_too_long(wide, path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_ANSWER_BYTES", 2**17)
    assert wide.post(path, json={"texts": ["a"] * 10}).status_code == 200
    answer = wide.post(path, json={"texts": ["a"] * 300})
    assert (answer.status_code, "several requests" in answer.text) == (413, True)


def test_an_answer_built_in_parts_is_the_same_answer(wide):
    texts, classifier = support.texts(150), wide.service.classifier
    results = [asdict(result) for result in classifier.classify(texts)]
    assert wide.post("/v1/classify", json={"texts": texts}).json()["results"] == results
    ranked = wide.post("/v1/uncertainty", json={"texts": texts, "k": 99}).json()["ranked"]
    assert [each["index"] for each in ranked] == sorted(range(150), key=lambda row: results[row]["margin"])[:99]
    assert all(results[each["index"]].items() < each.items() for each in ranked)
    listed = wide.post("/hf", json={"inputs": texts, "parameters": {"top_k": 1}}).json()
    assert listed == [[{"label": result["label"], "score": result["probability"]}] for result in results]


@pytest.fixture
def serve(plain_bundle, tmp_path):
    """Serve on a real socket, but in this process, so that a test can shrink the limits first."""

    @contextmanager
    def serving():
        settings = Settings(plain_bundle, threads=1, db=str(tmp_path / "q.db"))
        with closing(Service(settings)) as service, socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**15)  # or the kernel would take whole answers
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = uvicorn.Server(configure(service))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client, ExitStack() as callers:
                    client.service, client.callers = service, callers
                    yield client
            finally:
                server.should_exit = True
                thread.join()

    return serving


def call(client, line, body=b"", missing=0):
    """Send a request, less the last `missing` bytes of its body, and read nothing."""
    caller = client.callers.enter_context(socket.socket())
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**15)
    caller.settimeout(60)
    caller.connect(("127.0.0.1", client.base_url.port))
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    caller.sendall(f"{head}\r\n".encode() + body[: len(body) - missing])
    return caller


def padded(size):
    return b'{"texts": ["colis"]}'.ljust(size)


def test_a_body_that_stalls_gets_a_408(serve, monkeypatch):
    monkeypatch.setattr(middleware, "BODY_PAUSE_SECONDS", 0.2)
    with serve() as client:
        for path in ("/v1/classify", "/v1/embed"):
            with call(client, f"POST {path}", padded(20_000), missing=1).makefile("rb") as answer:
                assert answer.read().startswith(b"HTTP/1.1 408")  # to the end: the server closes the connection


def test_large_bodies_share_a_budget_that_small_ones_do_not_need(serve, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_HELD_BYTES", 50_000)
    with serve() as client:

        def status(size):
            return call(client, "POST /v1/classify", padded(size)).recv(12)[-3:]

        stalled = call(client, "POST /v1/classify", padded(45_000), missing=1)
        support.until(lambda: client.service.requests)
        assert [status(9000), status(20_000)] == [b"200", b"429"]
        stalled.sendall(b" ")
        assert stalled.recv(12) == b"HTTP/1.1 200"
        assert [status(45_000), status(45_000)] == [b"200", b"200"]


def test_unread_answers_share_a_budget_that_small_ones_do_not_need(serve, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_UNREAD_BYTES", 1_500_000)
    with serve() as client:
        idle = []
        for status in (b"200", b"200", b"429"):
            idle.append(call(client, "POST /v1/embed", json.dumps(VECTORS).encode()))
            assert idle[-1].recv(12)[-3:] == status
        refused = client.post("/v1/classify", json=VECTORS)
        assert (refused.json()["status"], refused.headers["retry-after"]) == (429, "1")
        assert client.post("/v1/embed", json={"texts": ["colis"]}).status_code == 200
        idle[0].close()
        support.until(lambda: len(client.service.requests) == 1)
        for _ in range(2):
            assert len(client.post("/v1/embed", json=VECTORS).json()["vectors"]) == 1000


@pytest.mark.parametrize(
    ("line", "body"),
    [("POST /v1/embed", json.dumps(VECTORS)), ("GET /docs/swagger-ui-bundle.js", "")],
    ids=["whole", "streamed"],
)
def test_a_client_that_stops_reading_is_disconnected(serve, line, body, monkeypatch):
    monkeypatch.setattr(sending, "ANSWER_PAUSE_SECONDS", 0.2)
    with serve() as client:
        idle = call(client, line, body.encode())
        assert idle.recv(12) == b"HTTP/1.1 200"
        support.until(lambda: not client.service.requests, 20)
        with pytest.raises(ConnectionResetError), idle.makefile("rb") as rest:
            rest.read()


def test_a_client_that_reads_slowly_gets_its_whole_answer(serve, monkeypatch):
    monkeypatch.setattr(sending, "ANSWER_PAUSE_SECONDS", 1)
    with serve() as client:
        answer = HTTPResponse(call(client, "POST /v1/embed", json.dumps(VECTORS).encode()))
        answer.begin()
        pieces = []
        while piece := answer.read(2**15):  # twice the time-out in all
            pieces.append(piece)
            time.sleep(0.1)
    assert len(json.loads(b"".join(pieces))["vectors"]) == 1000
