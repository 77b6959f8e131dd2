"""The load generator, against a small server whose delays and failures are known."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import orjson

from affineur_bench.speed import load


@contextmanager
def echoing(decide=lambda number: 200):
    """Answer each request with its own body, in two writes. `decide` gives the status, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (status := decide(orjson.loads(body))) is None:
                self.close_connection = True
                return
            self.send_response(status)
            self.send_header("Server-Timing", "queueing;dur=1.5, inference;dur=20")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server((load.HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def numbered():
    return ((number, load.encode_request("/", number)) for number in count())


def test_each_reply_belongs_to_its_request():
    with echoing() as port:
        result = load.closed_loop(port, numbered(), connections=4, seconds=0.1)
    assert sorted(reply.row for reply in result.replies) == list(range(max(4, len(result.replies))))
    assert all(reply.body == reply.row for reply in result.replies)
    assert result.replies[0].stages == {"queueing": 1.5, "inference": 20}
    assert result.failures == 0


def test_refusals_and_dropped_connections_are_failures_not_throughput():
    with echoing(lambda _: None) as port:
        assert load.closed_loop(port, numbered(), connections=1, seconds=60) == load.LoadResult([], 1, 0)
    with echoing(lambda number: {1: 429, 3: None}.get(number, 200)) as port:
        result = load.open_loop(port, numbered(), [0.0] * 6)
    assert sorted(reply.row for reply in result.replies) == [0, 2, 4, 5]
    assert result.failures == 2


def test_a_stall_counts_against_the_requests_that_it_held_back(monkeypatch):
    monkeypatch.setattr(load, "OPEN_CONNECTIONS", 1)
    with echoing(lambda number: time.sleep(0.2 if number == 0 else 0) or 200) as port:
        result = load.open_loop(port, numbered(), [0, 0.01, 0.02])
    assert len(result.replies) == 3
    assert min(reply.seconds for reply in result.replies) >= 0.18


def test_a_server_that_never_answers_ends_the_load(monkeypatch):
    monkeypatch.setattr(load, "REPLY_TIMEOUT", 0.05)
    released = threading.Event()
    with echoing(lambda _: released.wait() and None) as port:
        result = load.closed_loop(port, numbered(), connections=3, seconds=0.01)
        released.set()
    assert (result.replies, result.failures) == ([], 3)
