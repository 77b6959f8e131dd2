"""Requests in the shapes that Label Studio 1.23 sends. `make label-studio` runs the real one."""

import json

import pytest

from affineur.annotation.records import Answer, Item
from affineur.api.adapters.label_studio.config import find_control
from affineur.types import Columns
from tests import queues, support

CONFIG = """<View><Text name="ticket" value="$body"/>
<Choices name="mood" toName="ticket"><Choice value="calme"/></Choices>
<Choices name="intent" toName="ticket">{}<Choice value="Autre"/></Choices></View>"""
CHOICES = """<Choice value="Colis" alias="livraison"/><Choice value="Facturation"/><Choice value="compte" alias="c"/>"""


@pytest.fixture(params=queues.KINDS)
def client(request, bundle, tmp_path):
    with queues.empty_database(request.param, tmp_path) as db, queues.application(bundle, db) as opened:
        yield opened


def annotation(number, choices, **fields):
    regions = [{"from_name": "mood", "value": {"choices": ["calme"]}}]
    regions += [{"from_name": "intent", "value": {"choices": choices}}] * bool(choices)
    return {"id": number, "completed_by": number, "result": regions, **fields}


def send(client, action, project=4, **payload):
    body = {"action": action, "project": {"id": project, "label_config": CONFIG.format(CHOICES)}}
    return client.post("/label-studio/webhook", json=body | payload)


def event(client, action, number=1, choices=(), text="Où est mon colis ?", task=9, project=4, **fields):
    """Send an event about one annotation or one task, and return the queue's labels."""
    if action == "ANNOTATIONS_DELETED":
        payload = {"annotations": [{"id": number}]}
    elif action == "TASKS_DELETED":
        payload = {"tasks": [{"id": task}]}
    else:
        payload = {"annotation": annotation(number, choices, **fields), "task": {"id": task, "data": {"body": text}}}
    response = send(client, action, project, **payload)
    assert response.status_code == 200, response.text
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


def test_predictions_are_neither_collected_nor_counted_as_traffic(bundle, tmp_path):
    tasks = [{"data": {"body": text}} for text in support.texts(200)]
    with queues.application(bundle, str(tmp_path / "queue.db"), collect=True) as client:
        request = {"tasks": tasks, "label_config": CONFIG.format(CHOICES)}
        assert len(client.post("/label-studio/predict", json=request).json()["results"]) == 200
        client.post("/v1/classify", json={"texts": support.texts(3)})
        queues.queue_service(client).store_collected()
        assert queues.stats(client)["collected"]["seen"] == 3
        assert "affineur_margin_count 3.0" in client.get("/metrics").text


@pytest.mark.parametrize(
    "config",
    [
        CONFIG.format(""),
        CONFIG.format(CHOICES).replace("$body", "Choisissez un motif"),
        CONFIG.format(CHOICES).replace('"$body"', '"$body" valueType="url"'),
        "<View>",
        '<!DOCTYPE v [<!ENTITY a "b">]><View>&a;</View>',
    ],
)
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


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("Objet : $objet", "Un"),
        ("$objet, puis $ticket.corps.", "Un\ndeux"),
        ("Premier : $messages[0].corps", "trois"),
        ("$messages[1]", "quatre"),
        ("$messages[2].corps", None),
        ("$Corps du message", "cinq"),
    ],
)
def test_the_text_is_the_fields_that_a_template_shows(value, expected):
    data = {"objet": "Un", "ticket": {"corps": "deux"}, "messages": [{"corps": "trois"}, "quatre"]}
    control = find_control(CONFIG.format(CHOICES).replace("$body", value), ["compte"], Columns())
    assert control.text(data | {"Corps du message": "cinq"}) == expected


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


def test_deleting_a_task_withdraws_its_labels_and_no_others(client):
    queues.add(client, ["Où est mon colis ?"])
    queues.label(client, "T-0", "compte")
    event(client, "ANNOTATION_CREATED", 1, ["Facturation"], task=1)
    event(client, "ANNOTATION_CREATED", 2, ["livraison"], task=11)  # another task, with the same text
    assert event(client, "ANNOTATION_CREATED", 11, ["Autre"], task=11) == [None]
    assert event(client, "TASKS_DELETED", task=11, project=5) == [None]
    assert event(client, "TASKS_DELETED", task=11) == ["facturation"]
    assert event(client, "TASKS_DELETED", task=1) == ["compte"]


def test_labels_whose_source_names_no_task_are_withdrawn_too(client):
    for number in (1, 2, 3):  # as version 0.1.0 stored them
        item = Item(f"Texte {number}", f"T-{number}", {"label_studio": {"project": 4, "task": 10 + number}})
        answer = Answer(item.id, "label", ("compte",), f"label-studio/4//{number}")
        queues.queue_service(client).mirror(f"label-studio:{number}", item, answer)
    event(client, "TASKS_DELETED", task=11)
    event(client, "ANNOTATIONS_DELETED", 2)
    assert [row["id"] for row in queues.labelled(client)] == ["T-3"]
    assert event(client, "ANNOTATION_UPDATED", 3, ["livraison"], text="Texte 3", task=13) == ["livraison"]
    assert event(client, "ANNOTATIONS_DELETED", 3) == []


def test_annotations_made_together_are_stored_though_one_has_no_text(client):
    tasks = [{"id": at, "data": {"body": text}} for at, text in enumerate(["Un", " ", "Trois", "Quatre"])]
    annotations = [annotation(at, [choice]) for at, choice in enumerate(["livraison", "c", "Facturation", "c"])]
    annotations[3]["result"] = None
    response = send(client, "ANNOTATIONS_CREATED", annotation=annotations, task=tasks)
    assert (response.status_code, "task 1 is missing" in response.text) == (422, True)
    assert {row["text"]: row["label"] for row in queues.labelled(client)} == {"Un": "livraison", "Trois": "facturation"}
    more = {"annotation": [annotation(5, ["c"]), annotation(6, ["c"])], "task": tasks[2:]}
    assert send(client, "ANNOTATIONS_CREATED", **more).json() == {"recorded": 2}


def test_an_annotation_follows_its_task_to_a_new_text(client):
    event(client, "ANNOTATION_CREATED", 1, ["livraison"], text="Avant")
    event(client, "ANNOTATION_UPDATED", 1, ["c"], text="Après")
    assert [(row["text"], row["label"]) for row in queues.labelled(client)] == [("Après", "compte")]


def test_other_events_are_accepted_whatever_they_hold_and_a_missing_payload_is_not(server):
    created = {"action": "PROJECT_CREATED", "project": {"id": 4, "label_config": None}}
    assert server.post("/label-studio/webhook", json=created).json() == {"recorded": 0}
    response = server.post("/label-studio/webhook", json={"action": "TASKS_DELETED", "tasks": [{"id": 1}]})
    assert (response.status_code, "Send payload" in response.text) == (422, True)


def test_calls_recorded_from_label_studio_are_understood(bundle, tmp_path):
    recording = support.SHARED / "label-studio" / "calls.jsonl"
    if not recording.exists():
        pytest.skip("the recording is not part of the repository")
    calls = recording.read_text().replace("refund", "remboursement").splitlines()
    with queues.application(bundle, str(tmp_path / "queue.db")) as client:
        for call in map(json.loads, calls):
            assert client.request(call["method"], call["path"], json=call["body"]).status_code == 200, call["path"]
        assert [row["label"] for row in queues.labelled(client)] == ["remboursement"]
