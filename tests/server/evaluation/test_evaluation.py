import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from typer.testing import CliRunner

from affineur import Classifier
from affineur.bundle import read_bundle, write_manifest
from affineur.cli import app
from affineur.errors import ConflictError, InputError
from affineur.evaluation.calibration import ReviewSettings
from affineur.evaluation.held_out import outcomes, read_labelled
from affineur.evaluation.metrics import assess, calibration_error, reliability
from affineur.evaluation.recalibration import recalibrate
from affineur.evaluation.report import headline, render
from affineur.tasks import SingleLabel
from affineur.types import Columns, Examples
from tests import support

SETTINGS = ReviewSettings(target_error=0.15)


@pytest.fixture(scope="module")
def examples(classifier, unseen):
    return read_labelled(unseen, Columns(), classifier.manifest)


def test_figures_match_scikit_learn_and_the_served_results(classifier, examples):
    part = examples.subset(range(300))
    found, results = outcomes(classifier, part), classifier.classify(part.texts)
    evaluation, predicted = assess(found, SETTINGS), [classifier.labels.index(result.label) for result in results]
    assert evaluation.accuracy == pytest.approx(metrics.accuracy_score(found.truth, predicted))
    assert evaluation.macro_f1 == pytest.approx(metrics.f1_score(found.truth, predicted, average="macro"))
    assert evaluation.nll == pytest.approx(metrics.log_loss(found.truth, found.probabilities))
    assert evaluation.brier == pytest.approx(metrics.brier_score_loss(found.truth, found.probabilities))
    assert evaluation.automation.share == pytest.approx(np.mean([not result.needs_review for result in results]))
    assert evaluation.ece < evaluation.ece_uncalibrated


def test_ece_weighs_each_bin_by_its_texts():
    bins = reliability(np.array([1.0, 1.0, 1.0, 0.5]), np.array([True, True, False, True]))
    assert calibration_error(bins) == pytest.approx(3 / 4 * 1 / 3 + 1 / 4 * 0.5)


@pytest.mark.parametrize("first", [0, 1, 300])
def test_rows_that_calibrated_are_found_one_by_one_and_flagged_as_served(first, classifier, examples):
    part = examples.subset(range(first, 503))
    fresh = Examples([f"{text} Merci." for text in examples.texts[:20]], examples.labels[:20], Columns())
    both = Examples(part.texts + fresh.texts, part.labels + fresh.labels, Columns())
    found, results = outcomes(classifier, both), classifier.classify(both.texts)
    evaluation = assess(found, SETTINGS)
    assert (evaluation.cross_fitted, evaluation.calibration_rows) == (True, 503 - first)
    assert found.flagged.tolist() == [result.needs_review for result in results]
    as_served = np.isclose(found.probabilities.max(1), [result.probability for result in results], rtol=1e-7, atol=0)
    assert (as_served[:-20].mean() < 0.05, as_served[-20:].all()) == (True, True)


def test_too_few_rows_to_cross_fit_keep_the_served_probabilities(classifier, examples):
    found, results = outcomes(classifier, examples.subset(range(20))), classifier.classify(examples.texts[:20])
    assert not found.cross_fitted
    assert found.probabilities.max(1) == pytest.approx([result.probability for result in results])
    remark = headline(assess(found, SETTINGS))["Seen in calibration"]
    assert remark == "20 texts, so the error without review is optimistic, as are the probabilities"


def test_training_rows_are_counted_apart_and_never_calibrate(classifier, checkpoint, examples):
    learnt = read_labelled(checkpoint / "train.jsonl", Columns(), classifier.manifest)
    both = Examples(learnt.texts + examples.texts, learnt.labels + examples.labels, Columns())
    evaluation = assess(outcomes(classifier, both), SETTINGS)
    assert evaluation.training_rows == len(learnt.texts)
    assert evaluation.accuracy_unseen == assess(outcomes(classifier, examples), SETTINGS).accuracy
    with pytest.raises(InputError, match="not chosen by a queue, and there are 0"):
        recalibrate(classifier, learnt)


def test_multi_label_rows_are_right_when_all_their_labels_are(multi_label_bundle):
    with Classifier(multi_label_bundle) as classifier:
        said = [tuple(result.labels) for result in classifier.classify(support.texts(40))]
        truth = said[:30] + [tuple({*labels} ^ {"a"}) for labels in said[30:]]
        evaluation = assess(outcomes(classifier, Examples(support.texts(40), truth, Columns())), SETTINGS)
    assert evaluation.accuracy == 0.75


def test_the_report_is_self_contained_and_labels_stay_text(classifier, examples):
    found = outcomes(classifier, examples)
    task = SingleLabel([f"<script>{label}" for label in classifier.labels])
    page = render(assess(replace(found, task=task), SETTINGS), "<b>")
    assert page.count("<svg") == 3
    assert "&lt;script&gt;livraison" in page
    assert not any(markup in page for markup in ("<script", "<b>", "http", "src="))


def test_copies_of_a_few_rows_do_not_calibrate(classifier, examples):
    with pytest.raises(InputError, match="there are 10"):
        recalibrate(classifier, examples.subset([*range(10)] * 100))


def test_calibrating_does_not_overwrite_a_bundle_that_was_replaced_meanwhile(bundle, plain_bundle, examples, tmp_path):
    with Classifier(shutil.copytree(plain_bundle, tmp_path / "bundle")) as loaded:
        (tmp_path / "bundle").rename(tmp_path / "old")
        shutil.copytree(bundle, tmp_path / "bundle")
        with pytest.raises(ConflictError):
            recalibrate(loaded, examples)
    assert Classifier(tmp_path / "bundle").version == Classifier(bundle).version


def test_calibrate_then_evaluate_from_the_command_line(plain_bundle, unseen, tmp_path):
    bundle = shutil.copytree(plain_bundle, tmp_path / "bundle")
    before = Classifier(bundle)
    done = support.affineur("calibrate", bundle, "--data", unseen, "--target-error", "0.1")
    assert "At most 10.0% of the others are wrong, with 90% confidence." in done.stdout
    after = Classifier(bundle)
    assert (after.calibrated, after.version != before.version) == (True, True)
    assert {result.needs_review for result in after.classify(support.texts(300))} == {True, False}

    done = support.affineur("evaluate", bundle, "--data", unseen, "--json", "--report", tmp_path / "report.html")
    figures = json.loads(done.stdout)
    assert figures.keys() >= {"accuracy", "macro_f1", "ece", "nll", "brier", "per_class"}
    assert (figures["cross_fitted"], figures["rows"]) == (True, 503)
    assert "Reliability" in (tmp_path / "report.html").read_text()


def test_figures_are_printed_as_utf8_whatever_the_locale(plain_bundle, tmp_path):
    bundle = read_bundle(shutil.copytree(plain_bundle, tmp_path / "bundle"))
    labels = [f"{label} é" for label in bundle.manifest.labels]
    write_manifest(replace(bundle, manifest=bundle.manifest.model_copy(update={"labels": labels})))
    data = support.write_csv(tmp_path / "t.csv", [("Mon colis est perdu.", labels[0])])
    arguments = ["evaluate", str(bundle.path), "--data", str(data), "--json"]
    printed = CliRunner(charset="ascii").invoke(app, arguments, catch_exceptions=False).stdout_bytes
    assert labels[0] in json.loads(printed)["per_class"]
