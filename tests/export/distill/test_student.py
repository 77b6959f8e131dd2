"""The student's ONNX graph and its PyTorch model are the same function."""

from dataclasses import replace

import numpy as np
import torch

from affineur.engine.cpu import CpuGraph
from affineur_export.distill.dataset import distillation_set
from affineur_export.distill.student import distill
from affineur_export.novelty.score import Rarity
from tests import support

VOCABULARY = len(support.tiny_tokenizer())


def small_set(classifier, dressed):
    rarity = Rarity.fit(classifier.model.tokenizer.encode(support.texts(900)).batch, VOCABULARY)
    return rarity, distillation_set(classifier, support.texts(20), extra_words=["mot"], rarity=rarity, dressed=dressed)


def test_the_graph_computes_what_the_student_learnt(classifier, tmp_path):
    rarity, data = small_set(classifier, dressed=False)
    student = distill(data, np.random.default_rng(0).normal(size=(VOCABULARY, 64)).astype(np.float32))
    student.write(tmp_path / "student.onnx", rarity)
    served = CpuGraph(tmp_path / "student.onnx").run(data.batch)
    with torch.no_grad():
        logits, novelty = student(data.batch)
    best = logits.softmax(1).topk(2).values
    np.testing.assert_allclose(served["logits"], logits, atol=0.02)
    np.testing.assert_allclose(served["margins"], best[:, 0] - best[:, 1], atol=0.02)
    line = student.novelty_from_logit
    from_logit = logits.numpy().max(1) * line.weight[0] + line.bias
    np.testing.assert_allclose(served["novelty"], (novelty.numpy() + rarity.of(data.batch) + from_logit) / 2, atol=0.05)


def test_the_student_of_an_overconfident_model_tells_its_sure_answers_apart(classifier):
    _, data = small_set(classifier, dressed=False)
    embeddings = np.random.default_rng(0).normal(size=(VOCABULARY, 64)).astype(np.float32)
    surest = data.batch.lengths > np.median(data.batch.lengths)
    logits = np.zeros_like(data.logits)
    logits[:, 0] = np.where(surest, 60, 20)
    logits[::3] = 10 * np.random.default_rng(0).normal(
        size=logits[::3].shape
    )  # hard texts, which take most of the loss

    def learnt_difference(temperature):
        student = distill(replace(data, logits=logits), embeddings, temperature)
        learnt = student(data.batch)[0].detach().numpy()
        leads = learnt[:, 0] - learnt[:, 1]
        return leads[surest].mean() - leads[~surest].mean()

    assert learnt_difference(10) > 10  # of 40
    assert learnt_difference(1) < 5


def test_a_dressed_copy_gets_the_answer_of_its_bare_text(classifier):
    _, data = small_set(classifier, dressed=True)
    bare, dressed = slice(0, 14), slice(140, None)
    assert len(data.batch) == 154
    assert data.batch.lengths[dressed].sum() > 1.5 * data.batch.lengths[bare].sum()
    np.testing.assert_array_equal(data.logits[dressed], data.logits[bare])
    assert data.max_tokens == data.batch.lengths[:140].max()
