"""A bundle, and training, tokenise as the checkpoint was trained to; and export notices when a bundle does not."""

import json

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from tokenizers import normalizers, pre_tokenizers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from affineur import Classifier
from affineur.engine import tokenizer as engine
from affineur.errors import ModelError
from affineur.types import Columns, Examples, characters, halves
from affineur_export.checkpoint import description
from affineur_export.checkpoint import loading as checkpoints
from affineur_export.checkpoint.loading import Checkpoint, load_base, load_classifier
from affineur_export.export import Options, export
from affineur_export.training.train import train
from tests import support, vocabularies

TEXTS = [*support.texts(8), "Écrivez à [EMAIL], pas à[IBAN].", ("Mon Colis", "est perdu"), " ".join(support.texts(90))]


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def save(folder, tokenizer=None, family="camembert", **settings):
    """Save a model, and then change its tokenizer_config.json."""
    support.save_random_model(folder / "model", family, tokenizer=tokenizer, num_hidden_layers=1)
    edit(folder / "model" / "tokenizer_config.json", **settings)
    return folder / "model"


def word_piece_named(name, folder):
    return save(folder, vocabularies.word_piece(transformers.BertTokenizer), "roberta", tokenizer_class=name)


def with_own_tokens(folder, tokenizer=None, family="camembert"):
    tokenizer = tokenizer or support.tiny_tokenizer.__wrapped__()
    tokenizer.add_special_tokens({"extra_special_tokens": ["[EMAIL]"]}, replace_extra_special_tokens=False)
    tokenizer.add_tokens(["[IBAN]"])
    return save(folder, tokenizer, family)


def served_ids(bundle, texts):
    batch = engine.Tokenizer(bundle).encode(texts).batch
    return [ids.tolist() for ids in np.split(batch.tokens[:, 0], batch.lengths.cumsum()[:-1])]


def trained_ids(source, texts):
    return [row["input_ids"] for row in load_base(str(source), ["a", "b"], False).encode(texts)]


def ids_of_file(source, texts):
    tokenizer = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
    tokenizer.enable_truncation(512)
    tokenizer.no_padding()  # the file keeps whatever padding the tokenizer was last called with
    return [encoding.ids for encoding in tokenizer.encode_batch(texts)]


def default_ids(source, texts):
    tokenizer = AutoTokenizer.from_pretrained(source)
    limit = min(tokenizer.model_max_length, 512)
    return [tokenizer(*halves(text), truncation=True, max_length=limit).input_ids for text in texts]


def assert_gives(expected, source):
    bundle = export(str(source), source.with_name("bundle"), Options(windows=1))
    assert served_ids(bundle, TEXTS) == trained_ids(source, TEXTS) == expected
    return bundle


@pytest.mark.parametrize("name", ["RobertaTokenizer", "CamembertTokenizer", "XLMRobertaTokenizer"])
def test_a_word_piece_file_is_read_as_it_is_whatever_class_the_folder_names(name, tmp_path):
    source = word_piece_named(name, tmp_path)
    assert_gives(ids_of_file(source, TEXTS), source)


def test_a_normaliser_that_the_class_would_drop_is_kept(tmp_path):
    source = save(tmp_path)
    file = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
    file.normalizer = normalizers.Lowercase()
    file.save(str(source / "tokenizer.json"))
    assert ids_of_file(source, TEXTS) != default_ids(source, TEXTS)
    assert_gives(ids_of_file(source, TEXTS), source)


def test_the_class_is_right_about_a_no_break_space(tmp_path):
    source = save(tmp_path)
    file = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
    file.pre_tokenizer = pre_tokenizers.Metaspace()  # as transformers 5.0 saved it
    file.save(str(source / "tokenizer.json"))
    ids = served_ids(export(str(source), tmp_path / "bundle"), ["Quoi\u00a0?"])
    assert ids == default_ids(source, ["Quoi ?"]) != ids_of_file(source, ["Quoi\u00a0?"])


def test_a_setting_of_the_folder_overrides_its_file(tmp_path):
    source = save(tmp_path, vocabularies.word_piece(transformers.BertTokenizer), "bert", do_lower_case=True)
    assert ids_of_file(source, TEXTS) != default_ids(source, TEXTS)
    assert_gives(default_ids(source, TEXTS), source)


def test_a_trained_checkpoint_reloads_with_the_tokenizer_that_trained_it(tmp_path):
    source = word_piece_named("RobertaTokenizer", tmp_path)
    edit(source / "tokenizer_config.json", model_max_length=32, truncation_side="left")
    texts, labels = zip(*support.tickets()[:60], strict=True)
    train(Examples(list(texts), [(label,) for label in labels], Columns()), str(source), tmp_path / "out", epochs=1)
    file = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
    file.enable_truncation(32, direction="left")
    assert default_ids(tmp_path / "out", TEXTS) == [encoding.ids for encoding in file.encode_batch(TEXTS)]
    assert trained_ids(tmp_path / "out", TEXTS) == default_ids(tmp_path / "out", TEXTS)


def test_a_models_own_tokens_stay_whole_and_structural_ones_are_text(tmp_path):
    source = with_own_tokens(tmp_path, vocabularies.word_piece(transformers.BertTokenizer), "bert")
    bundle = assert_gives(default_ids(source, TEXTS), source)
    assert served_ids(bundle, ["[SEP] [EMAIL] [MASK]"]) == default_ids(source, ["[ SEP ] [EMAIL] [ MASK ]"])


def test_flauberts_own_tokens_stay_whole(tmp_path):
    source = with_own_tokens(tmp_path, vocabularies.flaubert(tmp_path), "flaubert")
    assert trained_ids(source, TEXTS) == default_ids(source, TEXTS)


def test_a_special_token_with_no_embedding_is_text(tmp_path):
    tokenizer, source = support.tiny_tokenizer.__wrapped__(), save(tmp_path)
    expected = default_ids(source, TEXTS)
    tokenizer.add_special_tokens({"extra_special_tokens": ["[EMAIL]"]})
    tokenizer.save_pretrained(source)
    assert_gives(expected, source)


@pytest.mark.parametrize("settings", [{"model_max_length": 128}, {"truncation_side": "left"}])
def test_the_tokenizers_limit_and_side_are_followed(settings, tmp_path):
    source = save(tmp_path, **settings)
    expected = default_ids(source, TEXTS)
    bundle = assert_gives(expected, source)
    assert bundle.manifest.max_tokens == len(expected[-1]) == settings.get("model_max_length", 512)
    logits = AutoModelForSequenceClassification.from_pretrained(source)(torch.tensor(expected[-1:])).logits
    with Classifier(bundle) as classifier:
        np.testing.assert_allclose(classifier.score(TEXTS[-1:]).logits, logits.detach(), atol=1e-4)


def test_a_limit_that_leaves_no_room_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"`model_max_length` is 2 .* such as 512"):
        load_classifier(str(save(tmp_path, model_max_length=2)))


def assert_refused(source, message):
    with pytest.raises(ModelError, match=f"would not tokenise as {message}"):
        export(str(source), source.with_name("bundle"))
    assert not source.with_name("bundle").exists()


def test_export_notices_a_tokenizer_that_misreads_the_folders_file(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "load_tokenizer", AutoTokenizer.from_pretrained)
    assert_refused(word_piece_named("RobertaTokenizer", tmp_path), "the tokenizer.json")


def test_export_notices_own_tokens_that_are_split(tmp_path, monkeypatch):
    monkeypatch.setattr(description, "engine_tokenizer", lambda loaded, _: loaded.backend_tokenizer)
    assert_refused(with_own_tokens(tmp_path), "transformers")


def test_export_notices_a_limit_that_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "max_tokens", 512)
    assert_refused(save(tmp_path, model_max_length=128), "transformers")


def test_export_notices_an_engine_that_cuts_the_wrong_side(tmp_path, monkeypatch):
    real = engine.TextEncoder
    monkeypatch.setattr(engine, "TextEncoder", lambda backend, limit, *_, **__: real(backend, limit, "right", None))
    assert_refused(save(tmp_path, truncation_side="left"), "transformers")


def test_export_gives_transformers_no_huge_text(tmp_path, monkeypatch):
    huge = [(" " * 33_000 + "colis " * 40_000,) * 2, ("é" * 8000, "à" * 8000), ("x" * 300_000, "perdu")]
    texts = huge + [(text, "merci") for text in support.texts(100)]
    source = save(tmp_path)
    real, sizes, windows = transformers.TokenizersBackend._encode_plus, [], []

    def counting(self, text, text_pair=None, **options):
        sizes.extend(map(characters, [text] if isinstance(text, str) else text))
        rows = real(self, text, text_pair, **options)
        windows.extend(len(encoding.overflowing) for encoding in rows.encodings)
        return rows

    monkeypatch.setattr(transformers.TokenizersBackend, "_encode_plus", counting)
    data = Examples(texts, [("LABEL_0",), ("LABEL_1",), ("LABEL_2",)] * 34 + [("LABEL_0",)], Columns())
    export(str(source), tmp_path / "bundle", Options(data=data, precision="fp32"))
    assert 4000 < max(sizes) <= 8192
    assert max(windows) <= 81
