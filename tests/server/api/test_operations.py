"""Watching a server, changing its model, stopping it, and faults that must harm only their own request."""

import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from affineur import Classifier
from affineur.api.routes import health
from affineur.bundle import Bundle, read_bundle, write_manifest
from affineur.evaluation.held_out import recalibrate
from affineur.types import Columns, Examples
from tests import queues, support

ONE, JSON = {"texts": ["Mon colis est perdu"]}, {"content-type": "application/json"}


def metric(client, name, **labels):
    samples = [s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples]
    return sum(s.value for s in samples if s.name == f"affineur_{name}" and labels.items() <= s.labels.items())


def test_metrics_count_the_traffic_and_show_drift(bundle, tmp_path):
    texts, labels = zip(*support.tickets()[900:], strict=True)
    with Classifier(shutil.copytree(bundle, tmp_path / "b")) as classifier:
        recalibrate(classifier, Examples(list(texts), [(label,) for label in labels], Columns()))
    with queues.application(tmp_path / "b", str(tmp_path / "q.db")) as client:
        results = client.post("/v1/classify", json={"texts": texts}).json()["results"]
        assert metric(client, "requests_total", route="/v1/classify", status="200") == 1
        assert metric(client, "stage_seconds_count", stage="inference") == 1
        assert {metric(client, name) for name in ("texts_total", "exits_total", "margin_count")} == {len(texts)}
        assert metric(client, "needs_review_total") == sum(each["needs_review"] for each in results)
        assert metric(client, "batch_texts_sum") >= len(texts)
        assert metric(client, "drift", of="labels") < metric(client, "drift_noise", of="labels")
        client.post("/v1/classify", json={"texts": ONE["texts"] * 1000})
        assert metric(client, "drift", of="labels") > 3 * metric(client, "drift_noise", of="labels")


def test_readiness_fails_while_inference_is_failing_stuck_or_dead(plain_bundle, tmp_path, monkeypatch):
    with queues.application(plain_bundle, str(tmp_path / "q.db")) as client:
        classifier, release = client.service.classifier, threading.Event()
        step = classifier.model.step
        classifier.model.step = lambda *_: 1 / 0
        assert [client.post("/v1/classify", json=ONE).status_code, client.get("/health/ready").status_code] == [
            500,
            503,
        ]
        classifier.model.step = step
        assert client.get("/health/ready").status_code == 200
        monkeypatch.setattr(health, "UNREADY_SECONDS", 0.05)
        classifier.model.step = lambda *given: release.wait(60) and step(*given)
        classifier.submit(["colis"])
        support.until(lambda: "stuck" in client.get("/health/ready").text)
        release.set()
        client.service.registry.scheduler.close()
        assert client.get("/health/live").status_code == 503


def test_a_swap_drops_and_mixes_nothing_and_a_bad_bundle_is_refused(bundle, plain_bundle, tmp_path):
    served, done, answers = shutil.copytree(plain_bundle, tmp_path / "b"), threading.Event(), set()
    with support.serving(served, scratch=tmp_path) as server, ThreadPoolExecutor(3) as pool:

        def call():
            while not done.is_set():
                body = server.post("/v1/classify", json={"texts": ONE["texts"] * 20, "depth": "full"}).json()
                answers.update((body["model"], round(each["probability"], 3)) for each in body["results"])

        callers = [pool.submit(call) for _ in range(3)]
        try:
            support.until(lambda: answers)
            for weights in served.glob("*.weights"):
                weights.write_bytes(b"overwritten in place")
            assert "damaged" in server.post("/v1/admin/reload").json()["detail"]
            (served / "manifest.json").write_text('{"format": 99}')
            assert "Upgrade" in server.post("/v1/admin/reload").json()["detail"]
            shutil.copytree(bundle, served, dirs_exist_ok=True)
            support.until(lambda: len(answers) > 1, 60)
        finally:
            done.set()
        assert [each.result() for each in callers] == [None] * 3
    assert len(answers) == len({model for model, _ in answers}) == 2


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


def resident_megabytes(process):
    return psutil.Process(process.pid).memory_info().rss / 2**20


@pytest.fixture(scope="module")
def large_bundle(built, tmp_path_factory):
    """50 MB of random weights, enough to stand out in a server's memory."""
    from affineur_export.export import Options, export

    def build(folder):
        sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 4}
        export(str(support.save_random_model(tmp_path_factory.mktemp("m"), **sizes)), folder, Options())

    return built("large", build)


def test_one_model_is_resident_after_swaps(large_bundle, tmp_path):
    served = shutil.copytree(large_bundle, tmp_path / "b")
    manifest = read_bundle(served).manifest
    with support.serving(served, scratch=tmp_path) as server:
        assert server.post("/v1/classify", json=ONE).status_code == 200
        one_model = resident_megabytes(server.process)
        for name in "abc":
            write_manifest(Bundle(served, manifest.model_copy(update={"labels": [name, "y", "z"]})))
            assert server.post("/v1/admin/reload").status_code == 200
        assert metric(server, "reloads_total", outcome="swapped") == 3
        support.until(lambda: resident_megabytes(server.process) < one_model + 20, 30)


def test_the_next_server_removes_the_copy_of_one_that_was_killed_while_loading(plain_bundle, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    script = (
        "import os, pathlib, sys; from affineur.api import loaded, settings\n"
        "loaded.Classifier = lambda *_, **__: os.kill(os.getpid(), 9)\n"
        "loaded.load(settings.Settings(pathlib.Path(sys.argv[1])))"
    )
    subprocess.run([sys.executable, "-c", script, plain_bundle], env=os.environ | {"TMPDIR": str(temporary)})
    assert list(temporary.rglob("*.weights"))
    with support.serving(plain_bundle, scratch=tmp_path, env={"TMPDIR": str(temporary)}):
        assert not list(temporary.rglob("*.weights"))


CHOICES = "".join(f'<Choice value="{label}"/>' for label in sorted({label for _, label in support.tickets()}))
CONFIG = f'<View><Text name="t" value="$text"/><Choices name="c" toName="t">{CHOICES}</Choices></View>'
BODIES = {
    "/v1/classify": {"texts": ["TEXT"]},
    "/v1/uncertainty": {"texts": [{"text": "colis", "text_pair": "TEXT"}]},
    "/v1/embed": {"texts": ["TEXT"]},
    "/hf": {"inputs": "TEXT"},
    "/predict": {"inputs": "TEXT"},
    "/v1/queue/items": {"items": [{"text": "TEXT"}]},
    "/label-studio/predict": {"tasks": [{"data": {"text": "TEXT"}}], "label_config": CONFIG},
}


@pytest.fixture(scope="module")
def client(plain_bundle, tmp_path_factory):
    with queues.application(plain_bundle, str(tmp_path_factory.mktemp("queue") / "q.db")) as client:
        yield client


@pytest.mark.parametrize("path", BODIES)
def test_a_nul_or_a_lone_surrogate_in_an_otherwise_valid_body(client, path):
    def post(text):
        return client.post(path, content=json.dumps(BODIES[path]).replace("TEXT", text), headers=JSON)

    assert post(r"colis \ud83d\udce6").status_code == 200
    surrogate, nul = post(r"colis \ud83d"), post(r"colis \u0000")
    assert (surrogate.status_code, "Invalid JSON" in surrogate.text) == (400 if path == "/predict" else 422, True)
    if path == "/label-studio/predict":  # one odd task must not cost the others their predictions
        assert nul.json()["results"][0]["result"]
    else:
        assert (nul.status_code, "NUL" in nul.text) == (422, True)


@pytest.mark.parametrize("path", BODIES)
def test_malformed_bodies_get_a_4xx(client, path):
    for body in (b"\xff\0", "[" * 100_000):
        assert client.post(path, content=body, headers=JSON).status_code == (400 if path == "/predict" else 422)
    assert client.post(path, content="[" + "0," * 600_000 + "0]", headers=JSON).status_code == 413
