"""Every kind of checkpoint gives transformers' probabilities from the raw text."""

import json
import shutil
import subprocess

import numpy as np
import onnxruntime as ort
import pytest
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from affineur import Classifier
from affineur.errors import InputError, ModelError
from affineur.types import halves
from affineur_export.export import Options, export
from tests import support
from tests.vocabularies import flaubert, trained, unigram, word_piece

TEXTS = [
    *support.texts(12),
    "Quoi\u00a0? Déjà\u202f! L’été… e\u0301te\u0301 😡👍🏽",
    "avant <s>barré</s> <pad> milieu <unk>NOTUSED <mask> [SEP] après",
    "  espaces\t\n et\x00 contrôle « cité » ，。 ",
    ("Le colis est arrivé ouvert.", "Je voudrais un échange."),
    ("court", "très long " * 400),
    "Cela fait trois semaines que j’attends. " * 500,
]
CAMEMBERT = support.SHARED / "camembert"
OPTIMUM = support.ROOT / ".venv-optimum" / "bin" / "optimum-cli"


def transformers_probabilities(folder, texts=TEXTS):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    options = {"truncation": True, "max_length": 512, "split_special_tokens": True, "return_tensors": "pt"}
    with torch.no_grad():
        logits = torch.cat([model(**tokenizer(*halves(text), **options)).logits for text in texts])
    if logits.shape[1] == 1:
        return torch.cat([1 - logits.sigmoid(), logits.sigmoid()], 1).numpy()
    multi_label = model.config.problem_type == "multi_label_classification"
    return (logits.sigmoid() if multi_label else logits.softmax(1)).numpy()


def assert_matches(source, out, reference=None, route="packed", **options):
    bundle = export(str(source), out, Options(clean=False, windows=1, **options))
    assert bundle.manifest.route == route
    with Classifier(out) as classifier:
        results = classifier.classify(TEXTS, top_k=99)
    ours = [[{c.label: c.probability for c in r.top}[label] for label in classifier.labels] for r in results]
    expected = transformers_probabilities(reference or source)
    assert expected.std(0).max() > 3e-4, "this model ignores its input"
    np.testing.assert_allclose(ours, expected, atol=1e-4)
    assert [result.truncated for result in results[-3:]] == [False, True, True]
    return bundle


FAMILIES = {
    "camembert": ("packed", lambda _: support.tiny_tokenizer(), {"type_vocab_size": 1}),
    "roberta": ("packed", lambda _: trained(transformers.RobertaTokenizer()), {"type_vocab_size": 1}),
    "xlm-roberta": (
        "packed",
        lambda _: unigram(transformers.XLMRobertaTokenizer, ["<s>", "<pad>", "</s>", "<unk>"]),
        {},
    ),
    "bert": ("packed", lambda _: word_piece(transformers.BertTokenizer), {}),
    "distilbert": ("packed", lambda _: word_piece(transformers.DistilBertTokenizer), {"hidden_dim": 128}),
    "flaubert": ("padded", flaubert, {"num_hidden_layers": 1}),
    "deberta-v2": (
        "padded",
        lambda _: unigram(transformers.DebertaV2Tokenizer, ["[PAD]", "[CLS]", "[SEP]", "[UNK]"]),
        {  # as in DeBERTa-v3 and CamemBERTa
            "num_hidden_layers": 1,
            "pooler_hidden_size": 64,
            "relative_attention": True,
            "position_buckets": 256,
            "pos_att_type": ["p2c", "c2p"],
            "position_biased_input": False,
            "share_att_key": True,
            "norm_rel_ebd": "layer_norm",
        },
    ),
    "modernbert": (
        "padded",
        lambda _: word_piece(transformers.DistilBertTokenizer),
        {"num_hidden_layers": 2, "local_attention": 16, "cls_token_id": 2, "sep_token_id": 3},
    ),
}


def save_family(folder, family, **changes):
    _, tokenizer, settings = FAMILIES[family]
    return support.save_random_model(folder / family, family, tokenizer=tokenizer(folder), **settings | changes)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches_transformers(family, tmp_path):
    assert_matches(save_family(tmp_path, family), tmp_path / "bundle", route=FAMILIES[family][0])
    with Classifier(tmp_path / "bundle") as classifier:
        assert classifier.embed(TEXTS[:2]).shape == (2, 64)


def real_camembert(name, folder):
    """A real checkpoint's small files, over random weights of a smaller width."""
    if not CAMEMBERT.is_dir():  # in CI too, as nothing can install them
        pytest.skip("the real CamemBERT files are not beside the checkout")
    folder.mkdir()
    for source in ("saved-by-5.0", name) if name != "saved-by-4.47" else (name,):
        for file in (CAMEMBERT / source).iterdir():
            shutil.copyfile(file, folder / file.name)
    config = json.loads((folder / "config.json").read_text()) | support.TINY | {"initializer_range": 0.15}
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    return AutoModelForSequenceClassification.from_config(transformers.AutoConfig.from_pretrained(folder))


SAVERS = {
    "safetensors": lambda model, folder: model.save_pretrained(folder),
    "shards": lambda model, folder: model.save_pretrained(folder, max_shard_size="200kB"),
    "bin": lambda model, folder: torch.save(model.state_dict(), folder / "pytorch_model.bin"),
    "fp16": lambda model, folder: model.half().save_pretrained(folder),
    "bf16": lambda model, folder: model.bfloat16().save_pretrained(folder),
}


@pytest.mark.parametrize(
    ("name", "saver"),
    [
        ("saved-by-4.47", "bin"),
        ("saved-by-5.0", "safetensors"),
        ("saved-by-5.0", "shards"),
        ("six-layers-no-label-names", "fp16"),
        ("multi-label", "bf16"),
    ],
)
def test_real_camembert_folders_match_transformers(name, saver, tmp_path):
    SAVERS[saver](real_camembert(name, tmp_path / "model"), tmp_path / "model")
    bundle = assert_matches(tmp_path / "model", tmp_path / "bundle")
    if name == "multi-label":
        assert bundle.manifest.label_thresholds == pytest.approx([0.45, 0.47, 0.74])


def test_an_unusual_activation_takes_the_padded_route(tmp_path):
    source = save_family(tmp_path, "camembert", hidden_act="relu", num_hidden_layers=1, num_labels=1)
    assert_matches(source, tmp_path / "bundle", route="padded")
    with pytest.raises(InputError, match="padded route"):
        export(str(source), tmp_path / "other", Options(precision="int8"))


def test_a_single_logit_becomes_two_classes(tmp_path):
    source = save_family(tmp_path, "camembert", id2label={0: "urgent"}, num_labels=1)
    assert assert_matches(source, tmp_path / "bundle").manifest.labels == ["not urgent", "urgent"]


def test_a_portable_model_runs_without_affineur(tmp_path):
    source = save_family(tmp_path, "bert", num_hidden_layers=1)
    assert_matches(source, tmp_path / "portable", route="padded", portable=True)
    session = ort.InferenceSession(tmp_path / "portable" / "model.onnx")
    assert [value.name for value in session.get_inputs()] == ["input_ids", "attention_mask"]
    batch = AutoTokenizer.from_pretrained(source)(TEXTS[:5], padding=True, return_tensors="np")
    (logits,) = session.run(None, {name: batch[name] for name in ("input_ids", "attention_mask")})
    np.testing.assert_allclose(
        torch.tensor(logits).softmax(1), transformers_probabilities(source, TEXTS[:5]), atol=1e-4
    )
    assert str(support.ROOT).encode() not in (tmp_path / "portable" / "model.onnx").read_bytes()


def test_a_folder_from_optimum_is_an_input(tmp_path):
    support.require(OPTIMUM.exists(), "Optimum's environment is absent: make optimum")
    source, folder = save_family(tmp_path, "bert"), tmp_path / "onnx"
    command = [OPTIMUM, "export", "onnx", "--task", "text-classification", "--model", source, folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_matches(folder, tmp_path / "bundle", reference=source, route="padded")
    export(str(source), tmp_path / "packed", Options(clean=False, windows=1))
    with Classifier(tmp_path / "bundle") as adopted, Classifier(tmp_path / "packed") as packed:
        np.testing.assert_allclose(adopted.embed(TEXTS), packed.embed(TEXTS), atol=1e-4)

    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"architectures": ["BertForMaskedLM"]}))
    with pytest.raises(ModelError, match="no trained classification head"):
        export(str(folder), tmp_path / "refused")
