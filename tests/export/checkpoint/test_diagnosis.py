"""A folder that is not a classifier gets one line, with the cause and the remedy."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from affineur.errors import ModelError
from affineur_export.checkpoint.loading import load_base, load_classifier, load_encoder
from affineur_export.export import export
from tests import support, vocabularies

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 442512345\n"


@pytest.fixture
def model(tmp_path):
    tokenizer = vocabularies.word_piece(transformers.BertTokenizer)
    return support.save_random_model(tmp_path / "model", "bert", tokenizer=tokenizer, num_hidden_layers=1)


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def assert_refused(folder, message):
    with pytest.raises(ModelError, match=message) as raised:
        export(str(folder), folder.with_name("bundle"))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("kind", ["BertForTokenClassification", "BertForMultipleChoice", "MyMultiTaskHead"])
def test_another_architecture_is_refused_though_its_weights_fit(kind, model):
    edit_config(model, architectures=[kind])
    assert_refused(model, f"saved as {kind}, which does not classify whole texts.*affineur train")
    assert load_base(str(model), ["a", "b"], False).config.num_labels == 2


def test_a_head_with_layers_of_its_own_is_refused(model):
    edit_config(model, architectures=["WeightedBertForSequenceClassification"])
    assert load_classifier(str(model)).config.num_labels == 3
    save_file(load_file(model / "model.safetensors") | {"pool.weight": torch.ones(64)}, model / "model.safetensors")
    assert_refused(model, r"weights that BertForSequenceClassification lacks, such as pool\.weight")


@pytest.mark.parametrize("keys", ["123", "025"])
def test_labels_must_be_numbered_from_zero(keys, model):
    edit_config(model, id2label=dict(zip(keys, "abc", strict=True)))
    assert_refused(model, "classes are 0 to 2. Number them from 0")


def test_a_head_of_another_size_than_the_labels(model):
    edit_config(model, id2label={"0": "a", "1": "b"})
    assert_refused(model, "has 3 outputs, but `id2label` in its config.json names 2 labels")


def test_weights_of_another_size_than_the_config(model):
    edit_config(model, intermediate_size=32)
    assert_refused(model, r"do not fit its config.json: .*intermediate.* is \[128\], not \[32\]")
    with pytest.raises(ModelError, match="do not fit"):
        load_encoder(str(model))


def test_a_trainers_folder_names_its_last_checkpoint(model, tmp_path):
    for step in (500, 1000):
        shutil.copytree(model, tmp_path / "results" / f"checkpoint-{step}")
    assert_refused(tmp_path / "results", "Give one of them, such as .*checkpoint-1000")


@pytest.mark.parametrize("with_config", [False, True])
def test_an_adapter_must_be_merged(with_config, model):
    (model / "model.safetensors").rename(model / "adapter_model.safetensors")
    (model / "adapter_config.json").write_text('{"peft_type": "LORA", "base_model_name_or_path": "base"}')
    if not with_config:
        (model / "config.json").unlink()
    assert_refused(model, "LoRA.*merge_and_unload")


def test_a_setfit_model_lends_its_encoder(tmp_path):
    folder = support.save_random_model(tmp_path / "setfit", head=False)
    (folder / "model_head.pkl").write_bytes(b"")
    assert_refused(folder, "SetFit.*affineur train .* --freeze")


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", "model.onnx", "tokenizer.json"])
def test_a_git_lfs_pointer_is_named(name, model):
    if name != "tokenizer.json":
        (model / "model.safetensors").unlink()
    (model / name).write_text(POINTER)
    assert_refused(model, f"{name} is a Git LFS pointer.*git lfs pull")


def test_a_file_is_not_a_folder(model):
    assert_refused(model / "model.safetensors", "is a file. Give the folder")
