"""What bounds a server's memory when clients stop sending or reading."""

import json
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPResponse

import httpx
import pytest
import uvicorn

from affineur.api import write_timeout
from affineur.api.middleware import large_bodies, large_responses
from affineur.api.server import configure
from affineur.serving.service import Service
from affineur.serving.settings import Settings
from tests import queues, support

VECTORS = {"texts": ["colis"] * 1000}  # an answer of 0.7 MB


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
                    client.service = service
                    client.callers = callers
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
    monkeypatch.setattr(large_bodies, "BODY_PAUSE_SECONDS", 0.2)
    with serve() as client:
        for path in ("/v1/classify", "/v1/embed"):
            with call(client, f"POST {path}", padded(20_000), missing=1).makefile("rb") as answer:
                assert answer.read().startswith(b"HTTP/1.1 408")  # to the end: the server closes the connection


def test_large_bodies_share_a_budget_that_small_ones_do_not_need(serve, monkeypatch):
    monkeypatch.setattr(large_bodies, "MAX_HELD_BYTES", 50_000)
    with serve() as client:

        def status(size):
            return call(client, "POST /v1/classify", padded(size)).recv(12)[-3:]

        stalled = call(client, "POST /v1/classify", padded(45_000), missing=1)
        support.until(lambda: client.service.request_metrics.in_progress)
        assert [status(9000), status(20_000)] == [b"200", b"429"]
        stalled.sendall(b" ")
        assert stalled.recv(12) == b"HTTP/1.1 200"
        assert [status(45_000), status(45_000)] == [b"200", b"200"]


def test_unread_answers_share_a_budget_that_small_ones_do_not_need(serve, monkeypatch):
    monkeypatch.setattr(large_responses, "MAX_UNREAD_BYTES", 1_500_000)
    with serve() as client:
        idle = []
        for status in (b"200", b"200", b"429"):
            idle.append(call(client, "POST /v1/embed", json.dumps(VECTORS).encode()))
            assert idle[-1].recv(12)[-3:] == status
        refused = client.post("/v1/classify", json=VECTORS)
        assert (refused.json()["status"], refused.headers["retry-after"]) == (429, "1")
        assert client.post("/v1/embed", json={"texts": ["colis"]}).status_code == 200
        idle[0].close()
        support.until(lambda: client.service.request_metrics.in_progress == 1)
        for _ in range(2):
            assert len(client.post("/v1/embed", json=VECTORS).json()["vectors"]) == 1000


@pytest.mark.parametrize(
    ("line", "body"),
    [("POST /v1/embed", json.dumps(VECTORS)), ("GET /docs/swagger-ui-bundle.js", "")],
    ids=["whole", "streamed"],
)
def test_a_client_that_stops_reading_is_disconnected(serve, line, body, monkeypatch):
    monkeypatch.setattr(write_timeout, "RESPONSE_PAUSE_SECONDS", 0.2)
    with serve() as client:
        idle = call(client, line, body.encode())
        assert idle.recv(12) == b"HTTP/1.1 200"
        support.until(lambda: not client.service.request_metrics.in_progress, 20)
        with pytest.raises(ConnectionResetError), idle.makefile("rb") as rest:
            rest.read()


def test_a_client_that_reads_slowly_gets_its_whole_answer(serve, monkeypatch):
    monkeypatch.setattr(write_timeout, "RESPONSE_PAUSE_SECONDS", 1)
    with serve() as client:
        answer = HTTPResponse(call(client, "POST /v1/embed", json.dumps(VECTORS).encode()))
        answer.begin()
        pieces = []
        while piece := answer.read(2**15):  # twice the time-out in all
            pieces.append(piece)
            time.sleep(0.1)
    assert len(json.loads(b"".join(pieces))["vectors"]) == 1000


@pytest.mark.parametrize("path", ["/v1/classify", "/v1/embed"])
def test_the_work_of_a_client_that_leaves_is_dropped(serve, path):
    with serve() as client:
        work = Future()
        client.service.classifier.submit = lambda *_, **__: work
        call(client, f"POST {path}", padded(0)).close()
        support.until(lambda: work.cancelled() and not client.service.request_metrics.in_progress, 20)
        assert list(client.service.request_metrics.requests) == [(path, 499)]


def test_texts_leased_to_a_client_that_has_left_go_back_to_the_pool(serve):
    with serve() as client:
        queues.add(client, support.texts(1))
        queue = client.service.queue_worker.open()
        asked = threading.Event()
        has_left = threading.Event()

        def slow_lease(*arguments, lease=queue.lease):
            asked.set()
            has_left.wait(60)
            return lease(*arguments)

        queue.lease = slow_lease
        caller = call(client, "POST /v1/queue/leases", b'{"annotator": "ana"}')
        assert asked.wait(60)
        caller.shutdown(socket.SHUT_WR)
        assert caller.recv(1) == b""  # the server has closed its side too
        has_left.set()
        support.until(lambda: not client.service.request_metrics.in_progress, 20)
        assert [leased["id"] for leased in queues.lease(client, "bob")] == ["T-0"]
