"""Request ids and counts, whatever becomes of the request."""

import pytest

from tests import queues


@pytest.mark.parametrize("path", ["/v1/classify", "/v1/embed"])
def test_an_unexpected_error_is_a_500_that_is_named_counted_and_logged_once(plain_bundle, tmp_path, caplog, path):
    with queues.application(plain_bundle, str(tmp_path / "q.db")) as client:
        client.service.classifier.submit = lambda texts, *_, **__: int(texts[0])  # its message quotes the text
        answer = client.post(path, json={"texts": ["colis"]}, headers={"X-Request-ID": "mine-1"})
        metrics = client.service.request_metrics
    assert (answer.status_code, answer.headers["x-request-id"]) == (500, "mine-1")
    assert answer.json()["detail"] == "The server failed on this request."
    assert (list(metrics.requests), metrics.in_progress) == ([(path, 500)], 0)
    assert caplog.messages.count("A request failed.") == 1


def test_a_refused_request_gets_an_id_and_an_unusable_id_is_replaced(server):
    ids = {server.get("/nowhere", headers={"X-Request-ID": "two words"}).headers["x-request-id"] for _ in range(2)}
    assert len(ids - {"two words"}) == 2
