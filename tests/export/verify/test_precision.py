"""Each precision gives the checkpoint's answers, or is not kept."""

import numpy as np

from affineur import Classifier
from affineur.files import read_texts
from affineur.tasks import softmax
from affineur_export.checkpoint.loading import load_classifier
from affineur_export.distill.perturb import perturb
from affineur_export.export import Options, export
from affineur_export.verify import precision
from affineur_export.verify.budget import Reference
from tests import support


def test_int8_agrees_with_pytorch_on_texts_that_export_never_saw(classifier, checkpoint):
    held_out = read_texts(checkpoint / "held_out.jsonl")  # in neither --data nor --texts
    texts = held_out + perturb(held_out, 1000, np.random.default_rng(1))
    reference = Reference(classifier.task, load_classifier(str(checkpoint)).predict(texts), np.empty(0, int))
    assert classifier.model.variant.precision == "int8"
    assert reference.compare(classifier.score(texts).logits).agreement >= 0.995


def test_fp16_gives_the_same_numbers_on_the_cpu(checkpoint, unseen, plain_bundle, tmp_path):
    bundle = export(str(checkpoint), tmp_path / "half", Options(data=unseen, precision="fp16"))
    assert list(bundle.manifest.variants) == ["cuda"]
    with Classifier(tmp_path / "half") as half, Classifier(plain_bundle) as full:
        ours, exact = (softmax(each.score(support.texts(200)).logits) for each in (half, full))
    assert 0 < np.abs(ours - exact).max() < 5e-3


def test_int8_that_misses_the_budget_gives_way_to_fp32(checkpoint, unseen, tmp_path, monkeypatch):
    real = precision.quantise

    def broken(*arguments):
        quantised = real(*arguments)
        for layer in quantised.values():
            for matmul in layer.values():
                matmul.scales[:] *= -50
        return quantised

    monkeypatch.setattr(precision, "quantise", broken)
    variant = export(str(checkpoint), tmp_path / "bundle", Options(data=unseen)).variant("cpu")
    assert variant.precision == "fp32"
    assert variant.calibration.rows == 503
    assert variant.checks.decisions[0].startswith("Rejected int8: it agrees")
