"""`unfamiliar`, from training to evaluation."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from affineur import Classifier
from affineur.cli import app
from affineur.errors import InputError
from affineur.files import read_examples, read_texts
from affineur.files.off_topic import read_texts_by_topic
from affineur.stats.intervals import auroc
from affineur.types import Columns
from affineur_export.export import Options, export
from affineur_export.training.train import train
from tests import support
from tests.mail import FOREIGN, OFF_TOPIC


def share(reason, results):
    return np.mean([reason in result.review_reasons for result in results])


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize("depth", ["adaptive", "full"])
def test_off_topic_texts_are_unfamiliar_with_no_example_and_few_tickets_are(depth, classifier, checkpoint):
    assert share("unfamiliar", classifier.classify(FOREIGN, depth)) > 0.9
    assert share("unfamiliar", classifier.classify(read_texts(checkpoint / "held_out.jsonl"), depth)) < 0.12


def test_a_student_that_is_sure_of_everything_leaves_no_off_topic_text_unflagged(bundle, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["variants"]["cpu"]["stages"][0]["exit"]["threshold"] = 0
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with Classifier(folder, guard_share=0) as classifier:
        assert (classifier.score(support.texts()[900:], "adaptive").layers == 0).mean() > 0.75
        results = classifier.classify(FOREIGN)
    assert any(result.layers == 0 for result in results)
    assert share("unfamiliar", results) == 1


def test_a_texts_novelty_does_not_depend_on_its_batch(classifier):
    texts = [*support.texts(20), *FOREIGN[:5], ("Un objet", "et un corps")]
    alone = [classifier.score([text]).novelty[0] for text in texts]
    assert classifier.score(texts).novelty == pytest.approx(alone, abs=1e-3)


def test_without_texts_export_says_that_nothing_will_be_unfamiliar(plain_bundle):
    with Classifier(plain_bundle) as classifier:
        assert "will not be flagged as unfamiliar" in classifier.model.variant.checks.decisions[-1]
        assert classifier.score(FOREIGN[:1]).novelty is None


def test_off_topic_mail_among_unlabelled_texts_does_not_become_familiar(checkpoint, unseen, tmp_path):
    texts = read_texts(checkpoint / "train.jsonl") + FOREIGN
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(unseen, texts, precision="fp32", exits=False))
    with Classifier(bundle) as classifier:
        assert share("unfamiliar", classifier.classify(FOREIGN)) > 0.9


@pytest.mark.parametrize("options", [{"precision": "fp16"}, {"portable": True}])
def test_other_kinds_of_graph_have_a_novelty_score_too(options, checkpoint, tmp_path):
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(texts=support.texts(900), exits=False, **options))
    with Classifier(bundle) as classifier:
        assert auroc(classifier.score(FOREIGN).novelty, classifier.score(support.texts()[900:1100]).novelty) > 0.8


def test_rows_of_the_none_label_teach_are_no_class_and_are_reported(base, tmp_path):
    rows = [*support.tickets()[:300], *((text, "Autre") for text in OFF_TOPIC[::2])]
    model, bundle = tmp_path / "model", tmp_path / "bundle"
    run("train", support.write_csv(tmp_path / "all.csv", rows), "--base", base, "--out", model, "--epochs", 2,
        "--none-label", "autre")  # fmt: skip
    data = ["--data", model / "held_out.jsonl", "--texts", model / "train.jsonl"]
    said = run("export", model, "--out", bundle, *data, "--precision", "fp32")
    assert "8 labels" in said
    assert "and which are not from 68 off-topic texts" in said
    test = [*support.tickets()[900:1000], *((text, "autre") for text in OFF_TOPIC[1::2])]
    figures = json.loads(run("evaluate", bundle, "--data", support.write_csv(tmp_path / "test.csv", test), "--json"))
    assert (figures["rows"], figures["off_topic"]["unflagged"]["rows"]) == (180, 80)
    assert figures["off_topic"]["novelty_auroc"] > 0.95
    assert sum(label["support"] for label in figures["per_class"].values()) == 100


def test_a_none_label_that_no_row_has_is_refused_before_training(base, unseen, tmp_path):
    with pytest.raises(InputError, match=r"--none-label is 'autre', but no row has it\. .*livraison"):
        train(read_examples(unseen), str(base), tmp_path / "model", none_label="autre")


def test_export_refuses_a_none_label_that_matches_nothing(checkpoint, tmp_path):
    texts = support.write_csv(
        tmp_path / "texts.csv", [*support.tickets()[:5], ("Un yak", "hors-sujet"), ("Un lynx", "-1.0")]
    )
    with pytest.raises(InputError, match="no row of --data or --texts has it"):
        export(str(checkpoint), tmp_path / "bundle", Options(texts=texts, none_label="hors sujet"))
    assert read_texts_by_topic(texts, Columns(), "-1", remembered=Columns())[1] == ["Un lynx"]
