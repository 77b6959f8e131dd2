"""Bodies that no route may accept."""

import json

import pytest

from affineur.api.limits import MAX_BODY_BYTES
from tests import queues, support

JSON = {"content-type": "application/json"}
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
    surrogate = post(r"colis \ud83d")
    nul = post(r"colis \u0000")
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


def test_every_route_with_a_body_refuses_what_it_cannot_read(client):
    described = client.app.openapi()["paths"]
    paths = [path for path, methods in described.items() if "requestBody" in methods.get("post", {})]
    assert {*BODIES, "/v1/queue/labels", "/v1/admin/labels/merges", "/label-studio/webhook"} < set(paths)
    too_long = JSON | {"content-length": str(MAX_BODY_BYTES + 1)}
    for path in paths:
        refusals = {
            "Content-Type": (client.post(path, content="{}"), 415),
            "16 MiB": (client.post(path, content="{}", headers=too_long), 413),
            "JSON values": (client.post(path, content="[" * 500_001, headers=JSON), 413),
            "Invalid JSON": (client.post(path, content="", headers=JSON), 400 if path == "/predict" else 422),
        }
        for cause, (answer, status) in refusals.items():
            field = "error" if path == "/predict" and status != 415 else "detail"
            assert (answer.status_code, cause in answer.json()[field]) == (status, True), path


def test_a_body_of_unknown_length_is_counted_as_it_comes(client):
    answer = client.post("/v1/queue/items", content=iter([b" " * (MAX_BODY_BYTES + 1)]), headers=JSON)
    assert (answer.status_code, "16 MiB" in answer.json()["detail"]) == (413, True)
