"""An exit's ONNX graph and its PyTorch model are the same function."""

import numpy as np
import pytest
import torch

from affineur.engine.cpu import CpuGraph
from affineur_export.distill.dataset import distillation_set
from affineur_export.distill.models import LayerExit, Student, distill
from tests import support


@pytest.mark.parametrize("layer", [0, 2])
def test_an_exits_graph_computes_what_it_learnt(layer, classifier, tmp_path):
    data = distillation_set(classifier.model, support.texts(20), extra_words=["mot"], layers=[2], threads=1)
    words = np.random.default_rng(0).normal(size=(len(support.tiny_tokenizer()), 64)).astype(np.float32)
    model = LayerExit(data, layer) if layer else Student(data, words)
    batch = data.batch
    rows = np.arange(len(batch))
    distill(model, rows)
    model.write(tmp_path / "exit.onnx")
    for stage in range(layer + 1):
        batch = classifier.model.step(batch, stage, adaptive=False, all_cores=True).rest
    served = CpuGraph(tmp_path / "exit.onnx").run(batch)
    with torch.no_grad():
        learnt = model(rows)
    best = learnt.softmax(1).topk(2).values
    np.testing.assert_allclose(served["logits"], learnt, atol=0.02)
    np.testing.assert_allclose(served["margins"], best[:, 0] - best[:, 1], atol=0.02)
