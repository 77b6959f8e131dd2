import json
import shutil

import pytest

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.errors import ModelError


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


@pytest.mark.parametrize("name", ["stage-1.weights", "tokenizer.json", "manifest.json"])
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
    edit(copy, lambda manifest: manifest["variants"]["cpu"]["calibration"]["temperatures"].update({"3": [9]}))
    assert read_bundle(copy).version != read_bundle(bundle).version
