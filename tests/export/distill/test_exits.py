import json

import numpy as np
import pytest
import torch
from scipy.stats import binom

from affineur import Classifier
from affineur.engine.cpu import CpuGraph
from affineur.files import read_texts
from affineur.tasks import SingleLabel
from affineur_export.distill import policy
from affineur_export.distill.dataset import distillation_set
from affineur_export.distill.models import LayerExit, Student, distill
from affineur_export.distill.perturb import perturb
from affineur_export.export import Options, export
from tests import support

TASK = SingleLabel([])


def noisy_exits(rows, noises, rng, layers=6):
    """Exits that see the full model's logits through more or less noise."""
    full = rng.normal(size=(rows, 5)) * 4
    by_exit = {layer: full + rng.normal(size=full.shape) * noise for layer, noise in noises.items()}
    return policy.ExitLogits(TASK, by_exit, full, np.full(rows, 12), layers, max_tokens=50)


def test_easy_texts_leave_early_and_full_depth_bypasses_the_exits(classifier):
    texts = support.texts()[900:]
    adaptive, full = classifier.classify(texts), classifier.classify(texts, "full")
    assert {result.layers for result in adaptive} == {*classifier.model.exits, 3}
    assert {result.layers for result in full} == {3}
    assert classifier.calibration.temperatures.keys() == classifier.model.variant.answering_stages.keys()
    assert {"student", "layer-3"} <= classifier.calibration.temperatures.keys()


def test_early_answers_agree_with_full_depth_on_texts_that_export_never_saw(classifier, checkpoint):
    texts = read_texts(checkpoint / "held_out.jsonl")  # in neither --data nor --texts
    adaptive, full = classifier.score(texts, "adaptive"), classifier.score(texts, "full")
    differs = (adaptive.logits.argmax(1) != full.logits.argmax(1))[~classifier.task.near_ties(full.logits)]
    assert (adaptive.layers < 3).mean() > 0.15
    assert differs.sum() <= binom.ppf(0.99, len(differs), policy.DISAGREEMENT)


def test_a_text_longer_than_any_in_the_distillation_set_takes_no_exit(classifier):
    easy = next(text for text in support.texts() if classifier.classify([text])[0].layers == 0)
    assert classifier.classify([f"{easy} " * 60])[0].layers == 3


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


def test_the_certificate_holds_on_other_texts():
    rng = np.random.default_rng(0)
    population = noisy_exits(100_000, {0: 2.0}, rng)
    margins = TASK.margins(TASK.probabilities(population.by_exit[0]))
    differs = (population.by_exit[0].argmax(1) != population.full.argmax(1)) & ~TASK.near_ties(population.full)
    routings = [policy.certify(noisy_exits(1000, {0: 2.0}, rng), (0,), lambda _: True) for _ in range(100)]
    rates = np.array([(differs & (margins >= routing.thresholds[0])).mean() for routing in routings])
    assert (rates > policy.DISAGREEMENT).mean() <= 0.05
    assert np.median(rates) > 0.002


def test_thresholds_can_fall_low_when_an_exit_is_unsure_but_right():
    full = np.random.default_rng(0).normal(size=(1000, 2)) * 0.3
    logits = policy.ExitLogits(TASK, {0: full}, full, np.full(1000, 9), layers=6, max_tokens=50)
    routing = policy.certify(logits, (0,), lambda _: True)
    assert (routing.layers == 0).all()


def test_exits_that_save_too_little_are_left_out():
    rng = np.random.default_rng(0)
    assert policy.choose_exits(noisy_exits(5000, {0: 30, 3: 0.01, 4: 0.01, 5: 30}, rng)) == (3,)
    assert policy.choose_exits(noisy_exits(5000, {0: 0.3, 3: 0.01}, rng)) == (0,)
    assert policy.choose_exits(noisy_exits(5000, {0: 30, 3: 30}, rng)) == ()


def test_texts_leave_at_several_exits_whatever_their_batch(checkpoint, unseen, tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "choose_exits", lambda _: (0, 2))
    export(str(checkpoint), tmp_path / "bundle", Options(unseen, checkpoint / "train.jsonl", precision="fp32"))
    manifest = json.loads((tmp_path / "bundle" / "manifest.json").read_text())
    manifest["variants"]["cpu"]["stages"][2]["exit"]["threshold"] = 0.15  # the tiny model's margins are narrow
    (tmp_path / "bundle" / "manifest.json").write_text(json.dumps(manifest))
    with Classifier(tmp_path / "bundle") as classifier:
        texts = support.texts()[900:] + read_texts(checkpoint / "held_out.jsonl")
        together, full = classifier.classify(texts), classifier.classify(texts, "full")
        alone = [classifier.classify([text])[0] for text in texts]
    assert {result.layers for result in together} == {0, 2, 3}
    assert [(result.label, result.layers) for result in alone] == [(result.label, result.layers) for result in together]
    agrees = [a.label == f.label for a, f in zip(together, full, strict=True)]
    assert np.mean(agrees[503:]) >= 0.95  # on the texts that did not certify the exits


def test_with_too_few_texts_export_says_how_many_it_needs(checkpoint, tmp_path):
    texts = support.write_csv(tmp_path / "few.csv", support.tickets()[:50])
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(data=checkpoint / "held_out.jsonl", texts=texts))
    variant = bundle.variant("cpu")
    assert not any(stage.exit for stage in variant.stages)
    assert "500 texts in --texts" in variant.checks.decisions[-1]
    assert "299 rows in --data" in variant.checks.decisions[-1]


def test_perturbed_texts_are_new_never_empty_and_keep_pairs():
    given = [*support.texts(50), "mot", ("une paire", "de textes"), ("seul", " ")]
    made = perturb(given, 2000, np.random.default_rng(0), ["ailleurs"])
    assert all("".join(text).strip() for text in made)
    assert {type(text) for text in made} == {str, tuple}
    assert len(set(made) - set(given)) > 1500
