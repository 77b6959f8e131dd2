"""Starting and stopping a server, and failures that must harm only their own request."""

import json
import os
import resource
import socket
import subprocess
import sys

from tests import queues, support

ONE = {"texts": ["Mon colis est perdu"]}


def test_a_full_disk_and_a_slow_client_harm_nobody_else_and_sigterm_drains(plain_bundle, tmp_path):
    body = json.dumps(ONE).encode()
    head = "POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
    with (
        support.serving(plain_bundle, "--drain-seconds", 2, "--log-requests", scratch=tmp_path) as server,
        socket.create_connection(("127.0.0.1", server.base_url.port), timeout=60) as slow,
    ):
        slow.sendall(f"{head}{len(body)}\r\nX-Request-ID: slow-1\r\n\r\n".encode() + body[:5])
        queues.add(server, ["avant"])
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))  # no write to a file succeeds
        assert server.post("/v1/queue/items", json={"items": [{"text": "pendant"}]}).status_code == 503
        assert server.post("/v1/classify", json=ONE).status_code == 200
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        assert queues.add(server, ["après"], "U")["added"] == 1
        server.process.terminate()
        support.until(lambda: server.get("/health/ready").status_code == 503)
        slow.sendall(body[5:])
        assert slow.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(60) == 0
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert [line["status"] for line in lines if line.get("request_id") == "slow-1"] == [200]
    assert "colis" not in server.log.read_text()


def test_the_next_server_removes_the_copy_of_one_that_was_killed_while_loading(plain_bundle, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    script = (
        "import os, pathlib, sys; from affineur.serving import served_model, service\n"
        "served_model.Classifier = lambda *_, **__: os.kill(os.getpid(), 9)\n"
        "service.Service(service.Settings(pathlib.Path(sys.argv[1])))"
    )
    subprocess.run([sys.executable, "-c", script, plain_bundle], env=os.environ | {"TMPDIR": str(temporary)})
    assert list(temporary.rglob("*.weights"))
    with support.serving(plain_bundle, scratch=tmp_path, env={"TMPDIR": str(temporary)}):
        assert not list(temporary.rglob("*.weights"))
