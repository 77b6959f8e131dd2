"""Calibrating and evaluating with off-topic rows and sensitive labels."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from affineur import Classifier
from affineur.cli import app
from affineur.errors import InputError
from affineur.evaluation.calibration import ReviewSettings
from affineur.evaluation.held_out import calibration_for, outcomes
from affineur.evaluation.metrics import assess
from affineur.types import Columns, Examples
from tests import support
from tests.mail import FOREIGN

UNSEEN = support.tickets()[900:]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def examples(rows):
    return Examples([text for text, _ in rows], [(label,) for _, label in rows], Columns())


def test_off_topic_rows_that_look_familiar_count_as_errors_and_fit_no_temperature(classifier):
    settings = ReviewSettings(0.2, none_label="none")
    tickets = UNSEEN[:300]
    lookalikes = [(text, "none") for text, _ in UNSEEN[300:]]
    without = calibration_for(classifier, examples(tickets), settings)
    with_them = calibration_for(classifier, examples(tickets + lookalikes), settings)
    assert without.review["full"].threshold is not None
    assert with_them.review["full"].threshold is None
    assert with_them.temperatures["layer-3"] == pytest.approx(without.temperatures["layer-3"], rel=1e-3)


def test_off_topic_rows_that_are_flagged_as_unfamiliar_cost_no_automation(classifier):
    settings = ReviewSettings(0.2, none_label="none")
    without = calibration_for(classifier, examples(UNSEEN), settings)
    with_them = calibration_for(classifier, examples(UNSEEN + [(text, "none") for text in FOREIGN]), settings)
    assert with_them.review["full"] == without.review["full"]


def test_evaluate_counts_an_unflagged_off_topic_text_as_an_error(classifier):
    rows = UNSEEN[:100] + [(text, "none") for text, _ in UNSEEN[100:130]]
    results = classifier.classify([text for text, _ in rows])
    automated = np.array([not result.needs_review for result in results])
    right = np.array([result.label == label for result, (_, label) in zip(results, rows, strict=True)])
    evaluation = assess(outcomes(classifier, examples(rows), none_label="none"), ReviewSettings())
    assert evaluation.accuracy == right[:100].mean()
    assert evaluation.automation.error == pytest.approx(1 - right[automated].mean())
    assert evaluation.off_topic.unflagged.share == automated[100:].mean() > 0
    with pytest.raises(InputError, match="Every row is off topic"):
        assess(outcomes(classifier, examples(rows[100:]), none_label="none"), ReviewSettings())


def test_a_sensitive_label_is_never_automated_and_outlives_a_new_calibration(bundle, unseen, checkpoint, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    assert "Never automated: 'resiliation'." in run("calibrate", folder, "--data", unseen, "--sensitive", "Resiliation")
    assert "Never automated: 'resiliation'." in run("calibrate", folder, "--data", unseen)
    with Classifier(folder, guard_share=0) as classifier:
        for depth in ("adaptive", "full"):
            results = classifier.classify(support.texts(), depth)
            sensitive = [result for result in results if "sensitive" in result.review_reasons]
            assert all(result in sensitive for result in results if result.label == "resiliation")
            assert any(result.label != "resiliation" for result in sensitive)
            assert not all(result.needs_review for result in results)
    held_out = checkpoint / "held_out.jsonl"
    assert "too few to show 2%, which takes at least 183" in run("evaluate", folder, "--data", held_out)
    figures = json.loads(run("evaluate", folder, "--data", unseen, "--json"))["sensitive"]["unflagged"]
    assert figures["rows"] == sum(label == "resiliation" for _, label in UNSEEN)
    assert figures["interval"][0] <= figures["share"] <= 0.06
    assert "Never automated" not in run("calibrate", folder, "--data", unseen, "--sensitive", "")


def test_a_sensitive_label_that_the_model_lacks_is_refused():
    with pytest.raises(
        InputError, match=r"--sensitive names 'fraude', which the model lacks\. Its labels are 'a', 'b'"
    ):
        ReviewSettings().changed(["a", "b"], sensitive=["fraude"])


def test_with_every_label_sensitive_calibration_says_why_and_a_report_is_made(bundle, classifier, unseen, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    every_label = [word for label in classifier.labels for word in ("--sensitive", label)]
    assert "leave out 503 texts flagged as" in run("calibrate", folder, "--data", unseen, *every_label)
    run("evaluate", folder, "--data", unseen, "--report", tmp_path / "report.html")
    assert "sensitive 100.0%" in (tmp_path / "report.html").read_text()


def test_a_models_own_class_for_off_topic_texts_is_not_among_the_classes_that_are_judged(bundle, unseen):
    figures = json.loads(run("evaluate", bundle, "--data", unseen, "--none-label", "Compte", "--json"))
    assert (len(figures["per_class"]), "compte" in figures["per_class"]) == (7, False)
    assert figures["macro_f1"] == pytest.approx(figures["accuracy"], abs=0.03)
