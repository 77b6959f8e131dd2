"""`affineur distill`, and students that had no label."""

import re
import shutil

import numpy as np
import pytest
from scipy.stats import binom
from typer.testing import CliRunner

from affineur import Classifier, clean
from affineur.annotation.offline import open_queue
from affineur.bundle import read_bundle
from affineur.cli import app
from affineur.engine.guard import DISAGREEMENT_BUDGET
from affineur.errors import InputError
from affineur.files import read_texts
from affineur_export import redistill
from affineur_export.distill.perturb import perturb
from affineur_export.export import Options, export
from tests import support
from tests.mail import FOREIGN, as_mail

TOKENS = 40_000
NEW = support.texts()[900:]
TEST = NEW[400:]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def studentless(built, checkpoint, unseen):
    options = Options(data=unseen, texts=checkpoint / "train.jsonl", exits=False, target_error=0.15)
    return built("studentless", lambda folder: export(str(checkpoint), folder, options))


@pytest.fixture
def copy(studentless, tmp_path):
    return shutil.copytree(studentless, tmp_path / "bundle")


def test_a_running_server_gets_a_student_and_keeps_its_full_depth_and_its_queue(copy, tmp_path):
    before = read_bundle(copy)
    (copy / "notes.txt").write_text("mine")
    drifted = perturb(support.texts(), 1500, np.random.default_rng(0))
    file = support.write_csv(tmp_path / "recent.csv", [[text] for text in drifted[:1200]], ["text"])
    later = drifted[1200:]

    with support.serving(copy, scratch=tmp_path) as client:

        def classify(depth):
            return client.post("/v1/classify", json={"texts": later, "depth": depth}).json()

        full = classify("full")["results"]
        printed = run("distill", copy, "--texts", file)
        after = read_bundle(copy)
        support.until(lambda: classify("full")["model"] == after.version)
        assert classify("full")["results"] == full
        adaptive = classify("adaptive")["results"]

    assert re.search(r"answers \d+%.*of 3\d\d texts.*is now version", printed, re.DOTALL)
    assert np.mean([result["layers"] == 0 for result in adaptive]) > 0.15
    differs = sum(one["label"] != other["label"] for one, other in zip(adaptive, full, strict=True))
    assert differs <= binom.ppf(0.99, len(later), DISAGREEMENT_BUDGET)
    assert after.weights == before.weights  # by which a queue knows its scores
    assert after.manifest.provenance.read.holds(drifted[:1200]).mean() == pytest.approx(2 / 3, abs=0.05)
    assert (copy / "notes.txt").read_text() == "mine"
    for variant in after.manifest.variants.values():
        calibration = variant.calibration
        assert variant.student.novelty_band
        assert "student" in calibration.temperatures
        assert calibration.review["adaptive"].threshold >= calibration.review["full"].threshold


def test_from_a_queue_the_pool_teaches_and_only_the_audit_sample_certifies(copy, tmp_path, monkeypatch):
    db = str(tmp_path / "queue.db")
    with open_queue(db, None, "create") as queue:
        queue.add_texts(NEW)
    given = []
    monkeypatch.setattr(redistill, "distill", lambda *arguments: given.extend(arguments) or read_bundle(copy))
    run("distill", copy, "--db", db, "--queue", "task-1")
    _, pool, sample = given
    assert sorted(pool + sample) == sorted(NEW)
    assert 0.05 * len(NEW) < len(sample) < 0.15 * len(NEW)


def test_texts_that_trained_the_model_cannot_certify_and_nothing_changes(copy, checkpoint):
    before = read_bundle(copy).manifest
    trained_on = read_texts(checkpoint / "train.jsonl")
    with pytest.raises(InputError, match=r"299 that training never read, near-ties apart \(there are 0\)"):
        redistill.distill(copy, [*trained_on, *(as_mail(text) for text in trained_on if clean(as_mail(text)) == text)])
    assert read_bundle(copy).manifest == before
    assert [entry.name for entry in copy.parent.iterdir()] == ["bundle"]


def test_a_checkpoint_from_elsewhere_is_taken_to_have_read_its_texts(checkpoint, tmp_path):
    foreign = shutil.copytree(checkpoint, tmp_path / "c", ignore=shutil.ignore_patterns("affineur.json", "*.jsonl"))
    options = Options(texts=support.texts(900), precision="fp32", exits=False)
    bundle = export(str(foreign), tmp_path / "bundle", options)
    with pytest.raises(InputError, match=r"never read, near-ties apart \(there are 0\)"):
        redistill.distill(bundle.path, support.texts(900))


def test_a_student_that_still_agrees_is_not_replaced_by_a_weaker_one(bundle, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    with pytest.raises(InputError, match="The present student still agrees"):
        redistill.distill(folder, support.texts(900), traffic=NEW, tokens=TOKENS // 4)
    assert read_bundle(folder).version == read_bundle(bundle).version


def test_models_that_can_have_no_student_are_refused(plain_bundle, multi_label_bundle):
    with pytest.raises(InputError, match="has no novelty score"):
        run("distill", plain_bundle)
    with pytest.raises(InputError, match="only for single-label models"):
        run("distill", multi_label_bundle)


def test_export_needs_no_label_for_a_student_which_flags_off_topic_texts_once_calibrated(checkpoint, unseen, tmp_path):
    options = Options(texts=support.texts(1300), gpu=False, distillation_tokens=2 * TOKENS)
    folder = export(str(checkpoint), tmp_path / "bundle", options).path
    with Classifier(folder, guard_share=0) as classifier:
        results = classifier.classify(TEST)
    assert {(result.layers, *result.review_reasons) for result in results} == {(0, "uncertified"), (3, "uncertified")}

    run("calibrate", folder, "--data", unseen, "--target-error", 0.15)
    with Classifier(folder, guard_share=0) as classifier:
        familiar, foreign = classifier.classify(TEST), classifier.classify(FOREIGN)
        assert classifier.model.variant.student.novelty_band
    assert any(result.layers == 0 and not result.needs_review for result in familiar)
    assert np.mean(["unfamiliar" in result.review_reasons for result in foreign]) > 0.9
