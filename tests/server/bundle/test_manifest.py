import json
import shutil

import pytest

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.errors import ModelError
from affineur_export.export import export
from tests import support


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_folder_that_is_no_bundle_says_how_to_make_one(checkpoint):
    with pytest.raises(ModelError, match="affineur export"):
        Classifier(checkpoint)


@pytest.mark.parametrize("name", ["layer-1.weights", "tokenizer.json", "manifest.json"])
def test_a_damaged_file_is_named(name, copy):
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(ModelError, match=f"{name} is.* damaged"):
        Classifier(copy)


def test_a_newer_format_is_refused(copy):
    edit(copy, lambda manifest: manifest.update(format=99))
    with pytest.raises(ModelError, match="Upgrade"):
        Classifier(copy)


def test_a_manifest_cannot_point_outside_its_folder(copy):
    edit(copy, lambda manifest: manifest["variants"]["cpu"]["stages"][0].update(file="../other.onnx"))
    with pytest.raises(ModelError, match="damaged"):
        Classifier(copy)


def test_a_machine_that_gives_other_answers_is_refused(copy):
    edit(copy, lambda manifest: manifest["variants"]["cpu"]["probes"].reverse())
    with pytest.raises(ModelError, match="stored answers"):
        Classifier(copy)


def test_the_version_follows_what_changes_answers_and_nothing_else(bundle, copy):
    edit(copy, lambda manifest: manifest["variants"]["cpu"]["checks"].update(decisions=[]))
    assert read_bundle(copy).version == read_bundle(bundle).version
    edit(copy, lambda manifest: manifest["variants"]["cpu"]["calibration"]["temperatures"].update({"layer-3": [9]}))
    assert read_bundle(copy).version != read_bundle(bundle).version


def test_a_field_that_this_version_does_not_know_is_refused(copy):
    edit(copy, lambda manifest: manifest.update(lowercase=True))
    with pytest.raises(ModelError, match="lowercase"):
        Classifier(copy)


def test_bundles_are_related_by_their_checkpoint_or_by_replacement(bundle, plain_bundle, tmp_path):
    def related(first, second):
        return bool(set(read_bundle(first).lineage) & set(read_bundle(second).lineage))

    labels = dict(enumerate(read_bundle(bundle).manifest.labels))
    other = str(support.save_random_model(tmp_path / "other", id2label=labels, num_labels=len(labels)))
    export(other, tmp_path / "apart")
    export(other, shutil.copytree(plain_bundle, tmp_path / "replaced"))
    assert [related(bundle, path) for path in (plain_bundle, tmp_path / "apart", tmp_path / "replaced")] == [1, 0, 1]


@pytest.mark.parametrize("damaged", [False, True])
def test_exporting_again_replaces_the_bundles_files_and_no_other(damaged, checkpoint, plain_bundle, copy):
    mine = {"tickets.data", "my-adapter.safetensors", "mine.onnx"}
    for name in mine:
        (copy / name).write_text("mine")
    if damaged:
        (copy / "manifest.json").write_bytes((copy / "manifest.json").read_bytes()[:-9])
    export(str(checkpoint), copy)
    assert {file.name for file in copy.iterdir()} == {file.name for file in plain_bundle.iterdir()} | mine
