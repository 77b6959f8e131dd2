import json
import shutil

import numpy as np

from affineur import Classifier
from affineur_export.graph import packed
from affineur_export.graph.onnx_writer import Graph
from tests import support


def test_an_exit_after_a_layer_still_runs_as_format_1_may_hold_one(plain_bundle, tmp_path):
    """This one reads layer 2's [CLS] vector through random weights, and takes the first logit for its margin."""
    folder = shutil.copytree(plain_bundle, tmp_path / "bundle")
    weights = np.random.default_rng(0).normal(size=(64, 8)).astype(np.float32)
    graph = Graph()
    logits = graph.op("MatMul", packed.first_tokens(graph, packed.hidden_input(graph, 64)), weights)
    graph.output("logits", logits, "B", 8)
    graph.output("margins", graph.op("Gather", logits, 0, axis=1), "B")
    graph.save(folder / "exit-2.onnx")
    texts = support.texts(100)
    with Classifier(plain_bundle) as plain:
        *_, after_layer_2, _ = plain.model.steps(plain.model.tokenizer.encode(texts).batch)
        full = plain.score(texts).logits
    early = after_layer_2.rest.hidden[after_layer_2.rest.feeds(["slots"])["slots"][:, 0]] @ weights
    threshold = float(np.median(early[:, 0]))
    manifest = json.loads((folder / "manifest.json").read_text())
    exit_ = {"id": "exit-2", "file": "exit-2.onnx", "threshold": threshold, "max_tokens": 512}
    manifest["variants"]["cpu"]["stages"][2]["exit"] = exit_
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with Classifier(folder, guard_share=0) as classifier:
        together = classifier.score(texts, "adaptive")
        alone = [classifier.score([text], "adaptive").layers[0] for text in texts]
    leaves = early[:, 0] >= threshold
    assert together.layers.tolist() == alone == np.where(leaves, 2, 3).tolist()
    np.testing.assert_allclose(together.logits, np.where(leaves[:, None], early, full), atol=1e-3)
