"""Hugging Face's real client, and Text Embeddings Inference's shapes."""

import pytest
from huggingface_hub import InferenceClient, constants

TEXT = "Mon colis est perdu"


def test_the_real_inference_client_works_unchanged(server, classifier, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    client = InferenceClient(str(server.base_url.join("/hf")), token="unused")
    (expected,), got = classifier.classify([TEXT], top_k=2), client.text_classification(TEXT, top_k=2)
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


def test_left_truncation_keeps_the_end(server, classifier):
    body = {"inputs": "facture " * 600 + "colis " * 600, "truncation_direction": "Left", "raw_scores": True}
    score = server.post("/predict", json=body).json()[0]["score"]
    assert score == pytest.approx(classifier.score(["colis " * 600]).logits.max(), abs=0.02)


@pytest.mark.parametrize(
    ("body", "status", "kind"),
    [
        ({"inputs": ""}, 400, "Empty"),
        ({"inputs": ["a", "b", "c"]}, 422, "Validation"),
        ({"inputs": [["a"]] * 10_001}, 413, "Validation"),
        ({"inputs": "colis " * 600, "truncate": False}, 413, "Validation"),
    ],
)
def test_predict_fails_as_its_original_does(server, body, status, kind):
    answer = server.post("/predict", json=body)
    assert (answer.status_code, answer.json()["error_type"]) == (status, kind)
