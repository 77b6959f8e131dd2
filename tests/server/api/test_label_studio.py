"""Requests in the shapes that Label Studio 1.23 sends. `make label-studio` runs the real one."""

import json

import pytest

from affineur.api.label_config import find_control
from affineur.texts import Columns
from tests import queues, support

CONFIG = """<View><Text name="ticket" value="$body"/>
<Choices name="mood" toName="ticket"><Choice value="calme"/></Choices>
<Choices name="intent" toName="ticket">{}<Choice value="Autre"/></Choices></View>"""
CHOICES = """<Choice value="Colis" alias="livraison"/><Choice value="Facturation"/><Choice value="compte" alias="c"/>"""


@pytest.fixture(params=queues.KINDS)
def client(request, bundle, tmp_path):
    with queues.empty_database(request.param, tmp_path) as db, queues.application(bundle, db) as opened:
        yield opened


def event(client, action, number=1, choices=(), text="Où est mon colis ?", **fields):
    regions = [{"from_name": "mood", "value": {"choices": ["calme"]}}]
    regions += [{"from_name": "intent", "value": {"choices": choices}}] * bool(choices)
    annotation = {"id": number, "completed_by": number, "result": regions, **fields}
    body = {"action": action, "project": {"id": 4, "label_config": CONFIG.format(CHOICES)}}
    if action == "ANNOTATIONS_DELETED":
        body["annotations"] = [{"id": number}]
    else:
        body |= {"annotation": annotation, "task": {"id": 9, "data": {"body": text}}}
    assert client.post("/label-studio/webhook", json=body).status_code == 200
    return [row["label"] for row in queues.labelled(client)]


def test_predictions_keep_their_positions_and_carry_the_margin(server, classifier):
    config = CONFIG.format("".join(f'<Choice value="{name.upper()}"/>' for name in classifier.labels))
    setup = server.post("/label-studio/setup", json={"schema": config, "access_token": "s3cret", "extra_params": None})
    assert setup.json() == server.get("/label-studio/health").json()
    first, last = support.texts(2)
    tasks = [{"data": data} for data in ({"body": first}, {"body": " "}, {"other": "x"}, {"body": 3}, {"body": last})]
    found = server.post("/label-studio/predict", json={"tasks": tasks, "label_config": config}).json()["results"]
    assert [each["result"] for each in found[1:4]] == [[], [], []]
    for prediction, result in zip(found[::4], classifier.classify([first, last], "full"), strict=True):
        region = {"from_name": "intent", "to_name": "ticket", "type": "choices"}
        assert prediction == {
            "model_version": setup.json()["model_version"],
            "score": pytest.approx(result.margin, abs=1e-4),
            "result": [region | {"value": {"choices": [result.label.upper()]}}],
        }
    assert "s3cret" not in server.log.read_text()


@pytest.mark.parametrize("config", [CONFIG.format(""), "<View>", '<!DOCTYPE v [<!ENTITY a "b">]><View>&a;</View>'])
def test_an_unusable_configuration_is_refused_without_its_token(server, config):
    response = server.post("/label-studio/setup", json={"schema": config, "access_token": "s3cret"})
    assert response.status_code == 422
    assert "labelling configuration" in response.text
    assert "s3cret" not in response.text


def test_joined_columns_and_pairs_are_read_as_in_training():
    tags = "".join(f'<Text name="{name}" value="${name}"/>' for name in ("subject", "body", "reply"))
    config = f'<View>{tags}<Choices name="c" toName="body"><Choice value="a"/></Choices></View>'
    control = find_control(config, ["a"], Columns(("subject", "body"), "reply"))
    assert control.text({"subject": "Un", "body": "deux", "reply": "trois"}) == ("Un\ndeux", "trois")


def test_annotations_are_mirrored_as_they_are_made_changed_and_deleted(client):
    queues.add(client, ["Où est mon colis ?"])
    assert event(client, "ANNOTATION_CREATED", 3, was_cancelled=True) == []
    assert event(client, "ANNOTATION_CREATED", 1, ["Facturation"]) == ["facturation"]
    assert event(client, "ANNOTATION_UPDATED", 1, ["livraison"]) == ["livraison"]
    assert event(client, "ANNOTATION_CREATED", 2, ["c"]) == ["compte"]
    assert event(client, "ANNOTATION_UPDATED", 1, ["livraison"]) == ["compte"]  # delivered twice
    assert queues.lease(client) == []
    assert event(client, "ANNOTATIONS_DELETED", 2) == ["livraison"]
    assert event(client, "ANNOTATIONS_DELETED", 1) == []
    assert [item["id"] for item in queues.lease(client)] == ["T-0"]
    assert event(client, "ANNOTATION_CREATED", 5, ["Autre"], text="Un texte inconnu") == [None]
    assert event(client, "PROJECT_UPDATED") == [None]


def test_calls_recorded_from_label_studio_are_understood(bundle, tmp_path):
    recording = support.SHARED / "label-studio" / "calls.jsonl"
    if not recording.exists():
        pytest.skip("the recording is not part of the repository")
    calls = recording.read_text().replace("refund", "remboursement").splitlines()
    with queues.application(bundle, str(tmp_path / "queue.db")) as client:
        for call in map(json.loads, calls):
            assert client.request(call["method"], call["path"], json=call["body"]).status_code == 200, call["path"]
        assert [row["label"] for row in queues.labelled(client)] == ["remboursement"]
