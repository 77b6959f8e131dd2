"""Answers that are too large to give, or to build in one piece."""

from dataclasses import asdict

import pytest

from affineur.api import encoding
from tests import queues, support


@pytest.fixture(scope="module")
def wide(built, tmp_path_factory):
    """A client of a multi-label model with 1,000 labels, about half of which apply to any text."""
    from affineur_export.export import Options, export

    def build(folder):
        settings = {"num_labels": 1000, "num_hidden_layers": 1, "problem_type": "multi_label_classification"}
        export(str(support.save_random_model(tmp_path_factory.mktemp("m"), **settings)), folder, Options())

    with queues.application(built("wide", build), str(tmp_path_factory.mktemp("queue") / "q.db")) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/classify", {"texts": ["a"] * 1001, "top_k": 1000}),
        ("/v1/uncertainty", {"texts": ["a"] * 4000, "k": 1001, "top_k": 1000}),
        ("/hf", {"inputs": ["a"] * 1001}),
        ("/predict", {"inputs": [["a"]] * 1001}),
    ],
)
def test_over_a_million_scores_are_refused_before_any_work(wide, path, body):
    batches = wide.service.classifier.pipeline.batch_sizes()
    answer = wide.post(path, json=body)
    assert (answer.status_code, "1,000,000 scores" in answer.text) == (413, True)
    assert wide.service.classifier.pipeline.batch_sizes() == batches


def test_only_the_scores_that_are_listed_count(wide, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_SCORES", 2000)
    assert wide.post("/v1/classify", json={"texts": ["a"] * 2, "top_k": 5000}).status_code == 200
    assert wide.post("/v1/uncertainty", json={"texts": ["a"] * 9, "k": 2, "top_k": 1000}).status_code == 200
    assert wide.post("/hf", json={"inputs": ["a"] * 20, "parameters": {"top_k": 100}}).status_code == 200


@pytest.mark.parametrize("path", ["/v1/classify", "/v1/uncertainty", "/v1/embed"])
def test_an_answer_with_few_scores_can_still_be_too_long(wide, path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_RESPONSE_BYTES", 2**17)
    assert wide.post(path, json={"texts": ["a"] * 10}).status_code == 200
    answer = wide.post(path, json={"texts": ["a"] * 300})
    assert (answer.status_code, "several requests" in answer.text) == (413, True)


def test_an_answer_built_in_parts_is_the_same_answer(wide):
    texts = support.texts(150)
    classifier = wide.service.classifier
    results = [asdict(result) for result in classifier.classify(texts)]
    assert wide.post("/v1/classify", json={"texts": texts}).json()["results"] == results
    ranked = wide.post("/v1/uncertainty", json={"texts": texts, "k": 99}).json()["ranked"]
    assert [each["index"] for each in ranked] == sorted(range(150), key=lambda row: results[row]["margin"])[:99]
    assert all(results[each["index"]].items() < each.items() for each in ranked)
    listed = wide.post("/hf", json={"inputs": texts, "parameters": {"top_k": 1}}).json()
    assert listed == [[{"label": result["label"], "score": result["probability"]}] for result in results]
