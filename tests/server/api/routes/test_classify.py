"""Classification, on a real server."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from affineur.api.limits import MAX_BODY_BYTES, MAX_TEXTS
from tests import support

JSON = {"content-type": "application/json"}


def raw_request(server, body, length=None):
    connection = socket.create_connection((server.base_url.host, server.base_url.port), timeout=60)
    head = "POST /v1/classify HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: "
    connection.sendall(f"{head}{length or len(body)}\r\n\r\n".encode() + body)
    return connection


def test_http_gives_what_python_gives(server, classifier):
    answer = server.post("/v1/classify", json={"texts": ["colis perdu", {"text": "a", "text_pair": "b"}], "top_k": 2})
    expected = [asdict(result) for result in classifier.classify(["colis perdu", ("a", "b")], top_k=2)]
    assert answer.json() == {"model": classifier.version, "calibrated": True, "results": expected}
    assert "inference;dur=" in answer.headers["server-timing"]


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("classify", '{"texts": ["a", " "]}', "texts[1]"),
        ("classify", '{"texts": ["a", {"text": 3}]}', "texts[1].text"),
        ("classify", '{"texts": "a"}', "texts"),
        ("classify", '{"texts": ["a"], "topk": 2}', "topk"),
        ("classify", '{"texts": ["a"], "depth": "deep"}', "depth"),
        ("classify", '{"texts": ["\\ud800"]}', "JSON"),
        ("classify", "[" * 100_000, "JSON"),
        ("uncertainty", '{"texts": ["a"], "strategy": "diversity"}', "k of at most"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_request_gets_a_problem_that_names_the_field(server, route, body, named):
    answer = server.post(f"/v1/{route}", content=body, headers=JSON)
    assert (answer.status_code, answer.headers["content-type"]) == (422, "application/problem+json")
    assert named in answer.json()["detail"]


def test_requests_up_to_the_limits_pass_and_larger_ones_get_413(server):
    assert len(server.post("/v1/classify", json={"texts": ["colis"] * MAX_TEXTS}).json()["results"]) == 10_000
    assert server.post("/v1/classify", json={"texts": ["colis " * 2_700_000]}).json()["results"][0]["truncated"]
    assert server.post("/v1/classify", json={"texts": ["colis"] * (MAX_TEXTS + 1)}).status_code == 413
    chunks = iter([b" " * 2**20] * 17)
    assert server.post("/v1/classify", content=chunks, headers=JSON).status_code == 413
    with raw_request(server, b"", length=MAX_BODY_BYTES + 1) as connection:  # refused before any of it is sent
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_concurrent_callers_get_their_own_answers_while_others_leave(server, classifier):
    def call(text):
        raw_request(server, json.dumps({"texts": support.texts(100)}).encode()).close()
        raw_request(server, b'{"texts": [', length=100).close()
        return server.post("/v1/classify", json={"texts": [text]}).json()["results"][0]["probability"]

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(call, support.texts(64)))
    assert answers == pytest.approx([result.probability for result in classifier.classify(support.texts(64))], abs=1e-5)
    assert "Traceback" not in server.log.read_text()


def test_a_full_queue_answers_429_then_recovers(plain_bundle, tmp_path):
    with support.serving(plain_bundle, "--max-queue", 1000, scratch=tmp_path) as server:
        assert "calibrate" in server.get("/v1/model").json()["review"]["reason"]
        body = json.dumps({"texts": ["colis " * 500] * 5000}).encode()

        def refusal():
            with raw_request(server, body):
                answers = (server.post("/v1/classify", json={"texts": support.texts(20)}) for _ in range(20))
                return next((answer for answer in answers if answer.status_code == 429), None)

        assert support.until(refusal).headers["retry-after"] == "1"
        support.until(lambda: server.post("/v1/classify", json={"texts": support.texts(20)}).status_code == 200)
