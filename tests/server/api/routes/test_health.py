"""The probes."""

import threading

from affineur.api.routes import health
from tests import queues, support

ONE = {"texts": ["Mon colis est perdu"]}


def test_readiness_fails_while_inference_is_failing_stuck_or_dead(plain_bundle, tmp_path, monkeypatch):
    with queues.application(plain_bundle, str(tmp_path / "q.db")) as client:
        classifier = client.service.classifier
        release = threading.Event()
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


def test_a_working_server_is_live_and_ready(server):
    assert [server.get(f"/health/{probe}").status_code for probe in ("live", "ready")] == [200, 200]
