import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoModelForSequenceClassification, pipeline

from affineur import Classifier
from affineur.errors import InputError
from affineur.files import read_examples
from affineur.types import Columns, Examples, duplicate_key
from affineur_export.checkpoint.history import read_record
from affineur_export.checkpoint.loading import Checkpoint, load_classifier
from affineur_export.export import Options, export
from affineur_export.training import fitting, steps
from affineur_export.training.train import hold_out, train
from tests import support


def examples(rows, columns=Columns(("text",))):
    return Examples([text for text, _ in rows], [(label,) for _, label in rows], columns)


def held_out_accuracy(folder):
    held_out, model = read_examples(folder / "held_out.jsonl"), load_classifier(str(folder))
    names = [model.config.id2label[at] for at in model.predict(held_out.texts).argmax(1).tolist()]
    return np.mean([(name,) == truth for name, truth in zip(names, held_out.labels, strict=True)])


def test_the_result_is_an_ordinary_checkpoint(checkpoint):
    held_out = read_examples(checkpoint / "held_out.jsonl")
    answers = pipeline("text-classification", str(checkpoint))(held_out.texts)
    assert len(answers) == 0.15 * 900
    assert np.mean([(a["label"],) == truth for a, truth in zip(answers, held_out.labels, strict=True)]) > 0.8
    assert not set(held_out.texts) & set(read_examples(checkpoint / "train.jsonl").texts)


def test_texts_that_the_base_has_learnt_are_not_held_out(checkpoint, tmp_path):
    train(examples(support.tickets()[700:1100]), str(checkpoint), tmp_path / "out", freeze=True, epochs=1)
    held_out = set(read_examples(tmp_path / "out" / "held_out.jsonl").texts)
    assert len(held_out) > 30
    assert not held_out & set(read_examples(checkpoint / "train.jsonl").texts)


def test_a_folder_of_the_users_own_data_is_not_replaced(base, tmp_path):
    (tmp_path / "held_out.jsonl").write_text("mine")
    with pytest.raises(InputError, match="not written by this command"):
        train(examples(support.tickets()[:100]), str(base), tmp_path)


@pytest.mark.parametrize("recorded", [True, False])
def test_training_again_replaces_its_own_files_and_no_other(recorded, base, checkpoint, tmp_path):
    out = shutil.copytree(checkpoint, tmp_path / "out")
    (out / "vocab.txt").write_text("of an earlier base")
    record = json.loads((out / "affineur.json").read_text())
    (out / "affineur.json").write_text(json.dumps(record | {"files": [*record["files"], "vocab.txt"]}))
    if not recorded:  # as version 0.1 wrote it
        (out / "affineur.json").unlink()
    mine = ("tickets.data", "my-adapter.safetensors", "model.onnx")
    for name in mine:
        (out / name).write_text("mine")
    train(examples(support.tickets()[:100]), str(base), out, freeze=True, epochs=1)
    assert {file.name for file in out.iterdir()} == {*record["files"], *mine}


def test_a_checkpoint_knows_what_it_learnt_without_its_texts(checkpoint, tmp_path):
    texts = read_examples(checkpoint / "train.jsonl").texts
    for absent in ("*.jsonl", "affineur.json"):
        copy = shutil.copytree(checkpoint, tmp_path / absent[-4:], ignore=shutil.ignore_patterns(absent))
        assert read_record(str(copy)).learnt.holds(support.texts()).tolist() == [t in texts for t in support.texts()]


def test_freeze_trains_the_head_alone(base, tmp_path):
    best = train(examples(support.tickets()[:400]), str(base), tmp_path / "out", freeze=True, epochs=8)
    before = AutoModel.from_pretrained(base).state_dict()
    after = AutoModelForSequenceClassification.from_pretrained(tmp_path / "out").base_model.state_dict()
    assert all(torch.equal(weight, before[name]) for name, weight in after.items())
    assert held_out_accuracy(tmp_path / "out") == pytest.approx(best.accuracy)
    assert best.accuracy > 0.8


def test_the_best_epoch_is_the_one_saved(base, tmp_path, monkeypatch):
    real = fitting._assess
    logits_by_epoch = []

    def second_is_best(number, trainable, data):
        with torch.no_grad():
            logits_by_epoch.append(trainable.forward([0]).numpy())
        return fitting.Epoch(number, float(number == 2), real(number, trainable, data).loss)

    monkeypatch.setattr(fitting, "_assess", second_is_best)
    assert train(examples(support.tickets()[:120]), str(base), tmp_path / "out", epochs=4).number == 2
    saved = load_classifier(str(tmp_path / "out")).predict(support.texts(1))
    assert np.argmin([np.abs(saved - logits).max() for logits in logits_by_epoch]) == 1


def test_long_texts_train_in_small_passes_and_the_heap_is_trimmed(base, tmp_path, monkeypatch):
    real_pad = Checkpoint.pad
    padded_tokens = []
    trims = []

    def pad(self, texts):
        inputs = real_pad(self, texts)
        padded_tokens.append(inputs["input_ids"].numel())
        return inputs

    monkeypatch.setattr(Checkpoint, "pad", pad)
    monkeypatch.setattr(steps, "trim_heap", lambda: trims.append(len(padded_tokens)))
    rows = [(f"{text} " * 12, label) for text, label in support.tickets()[:80]]
    train(examples(rows), str(base), tmp_path / "out", epochs=1)
    assert 512 < max(padded_tokens) <= (4096 if torch.cuda.is_available() else 1024)
    assert trims


def test_multi_label_pairs_train_export_and_calibrate(base, tmp_path):
    rows = support.tickets()[:800]
    pairs = list(zip(rows[::2], rows[1::2], strict=True))
    given = Examples(
        [(a, b) for (a, _), (b, _) in pairs],
        [tuple({x, y}) for (_, x), (_, y) in pairs],
        Columns(("first",), "second", "tags"),
    )
    train(given, str(base), tmp_path / "out", multi_label=True, freeze=True, epochs=20)
    export(str(tmp_path / "out"), tmp_path / "bundle", Options(data=tmp_path / "out" / "held_out.jsonl"))
    with Classifier(tmp_path / "bundle") as classifier:
        assert classifier.manifest.columns == given.columns
        assert len(set(classifier.calibration.temperatures["layer-3"])) == 8
        results = classifier.classify(given.texts)
    found = [label in truth for result, truth in zip(results, given.labels, strict=True) for label in result.labels]
    assert len(found) > 100
    assert np.mean(found) > 0.6


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(f"t{n}", "same") for n in range(50)], "two different labels"),
        ([(f"t{n}", f"{n}") for n in range(50)], "column"),
    ],
)
def test_a_file_that_cannot_train_a_model_is_refused(rows, message, base, tmp_path):
    with pytest.raises(InputError, match=message):
        train(examples(rows), str(base), tmp_path / "out")
    assert not list(tmp_path.iterdir())


@given(st.lists(st.tuples(st.sampled_from("abcdefghijABCDE"), st.integers(0, 9)), min_size=1, max_size=200))
def test_copies_stay_on_one_side_and_each_label_is_trained(drawn):
    rows = [(f"{letter} {number}", str(number % 3)) for letter, number in drawn]
    split = hold_out(examples(rows), seed=0)
    trained, held_out = ({duplicate_key(rows[row][0]) for row in side} for side in (split.train, split.held_out))
    assert sorted(split.train + split.held_out) == list(range(len(rows)))
    assert not trained & held_out
    assert Counter(rows[row][1] for row in split.train).keys() == {label for _, label in rows}
