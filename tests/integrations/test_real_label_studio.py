"""The real Label Studio as a client. It takes minutes to install and start, so only `make label-studio` runs this."""

import os
import secrets
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests import queues, support

PROGRAM = os.environ.get("AFFINEUR_TEST_LABEL_STUDIO")
OFFLINE = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
}
LOOPBACK_BACKEND = {"ML_BLOCK_LOCAL_IP": "false", "SSRF_PROTECTION_ENABLED": "false"}

pytestmark = pytest.mark.skipif(not PROGRAM, reason="run `make label-studio`")


@pytest.fixture
def studio(tmp_path):
    """Yield a function that calls the API of a throw-away Label Studio."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex(20)
    command = [PROGRAM, "start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(port)]
    command += ["--username", "demo@example.com", "--password", secrets.token_hex(8)]
    command += ["--user-token", token, "--enable-legacy-api-token"]
    folders = dict.fromkeys(("LABEL_STUDIO_BASE_DATA_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(tmp_path))
    log = tmp_path / "label-studio.log"
    headers = {"Authorization": f"Token {token}"}
    with log.open("wb") as stream:
        environment = os.environ | OFFLINE | LOOPBACK_BACKEND | folders
        process = subprocess.Popen(command, env=environment, stdout=stream, stderr=stream, cwd=tmp_path)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120, trust_env=False)

    def started():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return client.get("/health").is_success

    def call(method, path, body=None):
        response = client.request(method, f"/api/{path}", json=body)
        assert response.is_success, response.text
        return response.content and response.json()

    try:
        support.until(started, seconds=900)
        yield call
    finally:
        client.close()
        process.kill()
        process.wait()


@pytest.mark.heavy
def test_label_studio_asks_about_the_most_ambiguous_text_and_its_annotations_come_back(studio, server, classifier):
    choices = "".join(f'<Choice value="{label}"/>' for label in classifier.labels)
    shown = '<Text name="text" value="Ticket : $text"/>'
    config = f'<View>{shown}<Choices name="label" toName="text">{choices}</Choices></View>'
    project = studio(
        "POST", "projects/", {"title": "Tickets", "label_config": config, "sampling": "Uncertainty sampling"}
    )["id"]
    texts = support.texts(20)
    studio("POST", f"projects/{project}/import", [{"text": text} for text in texts])
    backend = {"project": project, "title": classifier.version, "url": str(server.base_url.join("/label-studio"))}
    assert studio("POST", "ml/", backend)["state"] == "CO"  # connected
    everything = {"selectedItems": {"all": True, "excluded": []}}
    studio("POST", f"dm/actions?id=retrieve_tasks_predictions&project={project}", everything)

    task = studio("GET", f"projects/{project}/next")
    [hardest] = classifier.rank(texts, 1)
    [prediction] = task["predictions"]
    assert task["data"]["text"] == texts[hardest.index]
    assert prediction["score"] == pytest.approx(hardest.margin, abs=1e-4)
    assert prediction["result"][0]["value"]["choices"] == [hardest.label]

    def labels_become(expected):
        support.until(lambda: [row["label"] for row in queues.labelled(server)] == expected, seconds=30)

    annotation = studio("POST", f"tasks/{task['id']}/annotations/", {"result": prediction["result"]})["id"]
    labels_become([hardest.label])
    correction = prediction["result"][0] | {"value": {"choices": [hardest.top[1].label]}}
    studio("PATCH", f"annotations/{annotation}/", {"result": [correction]})
    labels_become([hardest.top[1].label])
    studio("DELETE", f"annotations/{annotation}/")
    labels_become([])

    studio("POST", f"dm/actions?id=predictions_to_annotations&project={project}", everything)
    predicted = {text: result.label for text, result in zip(texts, classifier.classify(texts, "full"), strict=True)}
    support.until(lambda: {row["text"]: row["label"] for row in queues.labelled(server)} == predicted, seconds=30)
    studio("DELETE", f"tasks/{task['id']}/")
    del predicted[task["data"]["text"]]
    support.until(lambda: {row["text"] for row in queues.labelled(server)} == set(predicted), seconds=30)
    studio("POST", f"dm/actions?id=delete_tasks&project={project}", everything)
    labels_become([])
