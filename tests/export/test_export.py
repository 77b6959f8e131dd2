import shutil

import pytest

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.errors import InputError, ModelError
from affineur_export.export import Options, export
from affineur_export.graph import packed
from tests import support


@pytest.fixture
def model(tmp_path):
    return support.save_random_model(tmp_path / "model")


def test_without_texts_the_bundle_is_fp32_and_flags_everything(plain_bundle):
    with Classifier(plain_bundle) as classifier:
        assert (classifier.model.variant.precision, classifier.calibrated) == ("fp32", False)
        assert all(result.needs_review for result in classifier.classify(support.texts(50)))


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


def test_training_rows_in_the_data_do_not_calibrate(checkpoint, tmp_path):
    everything = support.write_csv(tmp_path / "all.csv", support.tickets()[:900] * 2)
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(data=everything, precision="fp32"))
    assert bundle.variant("cpu").calibration.rows == 135
    with pytest.raises(InputError, match="trained on every text"):
        export(str(checkpoint), tmp_path / "bundle", Options(data=checkpoint / "train.jsonl"))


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
