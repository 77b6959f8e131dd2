"""Loading refuses an incomplete checkpoint, and runs none of its code."""

import json
from pathlib import Path

import pytest
import torch

from affineur.errors import ModelError
from affineur_export.export import export
from tests import support


@pytest.fixture
def model(tmp_path):
    return support.save_random_model(tmp_path / "model")


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_a_checkpoint_with_no_head_is_refused(base, tmp_path):
    with pytest.raises(ModelError, match=r"no trained classification head.*affineur train"):
        export(str(base), tmp_path / "bundle")


def test_a_checkpoint_with_no_tokenizer_is_refused(model, tmp_path):
    for file in model.glob("token*"):
        file.unlink()
    with pytest.raises(ModelError, match="tokenizer"):
        export(str(model), tmp_path / "bundle")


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
