import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.errors import InputError, ModelError
from affineur.files import read_texts
from affineur.tasks import softmax
from affineur_export.checkpoint.loading import load_classifier
from affineur_export.distill.perturb import perturb
from affineur_export.export import Options, export
from affineur_export.graph import packed
from affineur_export.verify import precision
from affineur_export.verify.budget import Reference
from tests import support


@pytest.fixture
def model(tmp_path):
    return support.save_random_model(tmp_path / "model")


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_without_texts_the_bundle_is_fp32_and_flags_everything(plain_bundle):
    with Classifier(plain_bundle) as classifier:
        assert (classifier.model.variant.precision, classifier.calibrated) == ("fp32", False)
        assert all(result.needs_review for result in classifier.classify(support.texts(50)))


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


def test_a_bundle_holds_none_of_the_texts(bundle):
    content = b"".join(file.read_bytes() for file in bundle.iterdir())
    assert not [text for text in support.texts() if len(text) > 25 and text.encode() in content]


def test_a_graph_that_departs_from_pytorch_is_refused_and_the_old_bundle_stays(model, tmp_path, monkeypatch):
    before = export(str(model), tmp_path / "bundle").version
    monkeypatch.setattr(packed, "normalise", lambda graph, rows, norm: rows)
    with pytest.raises(ModelError, match="away from the checkpoint's"):
        export(str(model), tmp_path / "bundle")
    assert read_bundle(tmp_path / "bundle").version == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle", "model"]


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


def test_training_rows_in_the_data_do_not_calibrate(checkpoint, tmp_path):
    everything = support.write_csv(tmp_path / "all.csv", support.tickets()[:900] * 2)
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(data=everything, precision="fp32"))
    assert bundle.variant("cpu").calibration.rows == 135
    with pytest.raises(InputError, match="trained on every text"):
        export(str(checkpoint), tmp_path / "bundle", Options(data=checkpoint / "train.jsonl"))


def test_a_checkpoint_with_no_head_is_refused(base, tmp_path):
    with pytest.raises(ModelError, match=r"no trained classification head.*affineur train"):
        export(str(base), tmp_path / "bundle")


def test_a_regression_model_is_refused(tmp_path):
    source = support.save_random_model(tmp_path / "model", num_labels=1, problem_type="regression")
    with pytest.raises(ModelError, match="regression"):
        export(str(source), tmp_path / "bundle")


def test_a_checkpoint_with_no_tokenizer_is_refused(model, tmp_path):
    for file in model.glob("token*"):
        file.unlink()
    with pytest.raises(ModelError, match="tokenizer"):
        export(str(model), tmp_path / "bundle")


def test_a_tokenizer_larger_than_the_embeddings_is_refused(tmp_path):
    with pytest.raises(ModelError, match="100 embeddings"):
        export(str(support.save_random_model(tmp_path / "model", vocab_size=100)), tmp_path / "bundle")


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickled_object_is_never_run(model, tmp_path):
    (model / "model.safetensors").unlink()
    torch.save({"weight": Touches(tmp_path / "ran")}, model / "pytorch_model.bin")
    with pytest.raises(ModelError, match="pickled"):
        export(str(model), tmp_path / "bundle")
    assert not (tmp_path / "ran").exists()


def test_remote_code_is_never_run(model, tmp_path):
    (model / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_config(model, model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with pytest.raises(ModelError, match="own Python code"):
        export(str(model), tmp_path / "bundle")
    assert not (tmp_path / "ran").exists()


def test_labels_name_the_classes(model, tmp_path):
    assert export(str(model), tmp_path / "b", Options(labels=["x", " y", "z"])).manifest.labels == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["x", "y"], "3 classes"), (["x", "X", "y"], "distinct"), (["LABEL_1", "LABEL_0", "LABEL_2"], "swap")],
)
def test_labels_that_cannot_be_right_are_refused(labels, message, model, tmp_path):
    with pytest.raises(InputError, match=message):
        export(str(model), tmp_path / "bundle", Options(labels=labels))


@pytest.mark.parametrize("thresholds", [[0.4, 0.6], [0.4, 0.6, 1.0], ["0.4", "0.5", "0.6"], [0.4, None, 0.6]])
def test_label_thresholds_that_cannot_be_right_are_refused(thresholds, model, tmp_path):
    edit_config(model, problem_type="multi_label_classification", thresholds=thresholds)
    with pytest.raises(ModelError, match="must be 3 numbers between 0 and 1"):
        export(str(model), tmp_path / "bundle")


def test_data_with_other_labels_is_an_error_that_lists_both(model, unseen, tmp_path):
    with pytest.raises(InputError) as raised:
        export(str(model), tmp_path / "bundle", Options(data=unseen))
    assert all(word in str(raised.value) for word in ("LABEL_0", "livraison", "--labels"))


def test_export_never_replaces_a_folder_that_is_not_a_bundle(model):
    with pytest.raises(InputError, match="not written by this command"):
        export(str(model), model)
    assert (model / "model.safetensors").exists()


def test_another_programs_manifest_does_not_make_a_folder_a_bundle(model):
    (model / "manifest.json").write_text('{"name": "an app"}')
    with pytest.raises(InputError, match="not written by this command"):
        export(str(model), model)


def test_exporting_again_keeps_a_users_files_and_drops_old_graphs(model, bundle, tmp_path):
    out = shutil.copytree(bundle, tmp_path / "bundle")
    (out / "notes.txt").write_text("mine")
    written = export(str(model), out)
    assert {file.name for file in out.iterdir()} == {*written.manifest.files, "manifest.json", "notes.txt"}
