"""Hugging Face's real client, and Text Embeddings Inference's shapes."""

import shutil

import pytest
from huggingface_hub import InferenceClient, constants

from affineur.api.limits import MAX_BODY_BYTES
from affineur.bundle import Bundle, read_bundle, write_manifest
from tests import queues

TEXT = "Mon colis est perdu"


def test_the_real_inference_client_works_unchanged(server, classifier, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    client = InferenceClient(str(server.base_url.join("/hf")), token="unused")
    (expected,) = classifier.classify([TEXT], top_k=2)
    got = client.text_classification(TEXT, top_k=2)
    assert [(each.label, each.score) for each in got] == [(c.label, pytest.approx(c.probability)) for c in expected.top]
    raw = client.text_classification(TEXT, function_to_apply="none")
    assert [each.score for each in raw] == pytest.approx(sorted(classifier.score([TEXT]).logits[0])[::-1], abs=1e-4)


def test_predict_tells_a_pair_from_a_batch(server, classifier):
    one, pair, batch = (
        server.post("/predict", json={"inputs": inputs}).json() for inputs in (TEXT, [TEXT, "b"], [[TEXT], [TEXT, "b"]])
    )
    expected = pytest.approx([each.probability for each in classifier.classify([TEXT, (TEXT, "b")])], abs=1e-5)
    assert [one[0]["score"], pair[0]["score"]] == expected
    assert [row[0]["score"] for row in batch] == expected
    assert len(one) == len(classifier.labels)


@pytest.mark.parametrize("own_side", ["right", "left"])
def test_truncation_follows_the_request_or_else_the_bundle(bundle, classifier, own_side, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "b")
    one_window = {"truncation_side": own_side, "windows": 1}
    write_manifest(Bundle(folder, read_bundle(folder).manifest.model_copy(update=one_window)))
    kept = {"right": "facture " * 600, "left": "colis " * 600}
    with queues.application(folder, str(tmp_path / "q.db")) as client:
        for direction in ("Left", "Right", None):
            body = {"inputs": kept["right"] + kept["left"], "truncation_direction": direction, "raw_scores": True}
            best = client.post("/predict", json=body).json()[0]
            (logits,) = classifier.score([kept[(direction or own_side).lower()]]).logits
            assert best == {"label": classifier.labels[logits.argmax()], "score": pytest.approx(logits.max(), abs=0.02)}


@pytest.mark.parametrize(
    ("body", "status", "kind"),
    [
        ({"inputs": ""}, 400, "Empty"),
        ({"inputs": ["a", "b", "c"]}, 422, "Validation"),
        ({"inputs": [["a"]] * 10_001}, 422, "Validation"),
        ({"inputs": "colis " * 2100, "truncate": False}, 422, "Validation"),
        ({"inputs": "colis " * 600, "truncate": False, "truncation_direction": "Right"}, 422, "Validation"),
        ({"inputs": "a" * MAX_BODY_BYTES}, 413, "Validation"),
    ],
)
def test_predict_fails_as_its_original_does(server, body, status, kind):
    answer = server.post("/predict", json=body)
    assert (answer.status_code, answer.json()["error_type"]) == (status, kind)
