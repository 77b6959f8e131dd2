"""`affineur build`, from a file to a served bundle."""

import random
import re
import shutil

import numpy as np
import pytest
from scipy.stats import binom
from typer.testing import CliRunner

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.cli import app
from affineur.errors import InputError
from affineur.evaluation.cross_validation import CrossValidation
from affineur.types import Columns, Examples
from affineur_export.build import folds
from affineur_export.build.recipe import Recipe
from affineur_export.build.run import build
from affineur_export.checkpoint.history import read_record
from tests import support
from tests.mail import FOREIGN, OFF_TOPIC, as_mail

LABELLED = support.tickets()[:400]
TEST = support.tickets()[1100:]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def examples(rows, **fields):
    return Examples([text for text, _ in rows], [(label,) for _, label in rows], Columns(("text",)), **fields)


@pytest.fixture(scope="module")
def made(built, base):
    """A folder with a bundle from 400 labels and 700 other texts, its checkpoint, and what the command printed."""

    def make(folder):
        folder.mkdir()
        labelled = support.write_csv(folder / "labelled.csv", LABELLED)
        others = support.write_csv(folder / "others.csv", [[text] for text in support.texts()[400:1100]], ["text"])
        options = ["--base", base, "--target-error", 0.15, "--epochs", 1, "--checkpoint", folder / "checkpoint"]
        result = run("build", labelled, "--unlabelled", others, "--out", folder / "bundle", *options)
        (folder / "printed").write_text(result.stdout)

    return built("build", make)


def test_every_label_both_trains_and_calibrates(made):
    bundle = read_bundle(made / "bundle")
    calibration = bundle.variant("cpu").calibration
    assert bundle.manifest.provenance.learnt.holds(text for text, _ in LABELLED).all()
    assert not bundle.manifest.provenance.learnt.holds(support.texts()[400:]).any()
    assert (calibration.rows, calibration.cross_validated) == (400, True)


@pytest.mark.parametrize("depth", ["adaptive", "full"])
def test_the_promise_holds_on_other_tickets_and_off_topic_texts_are_flagged(made, depth):
    with Classifier(made / "bundle") as classifier:
        results = classifier.classify([text for text, _ in TEST], depth)
        foreign = classifier.classify(FOREIGN, depth)
    wrong = [result.label != label for result, (_, label) in zip(results, TEST, strict=True) if not result.needs_review]
    assert len(wrong) > 0.4 * len(TEST)
    assert sum(wrong) <= binom.ppf(0.99, len(wrong), 0.15)
    assert np.mean(["unfamiliar" in result.review_reasons for result in foreign]) > 0.9
    assert 0.01 < np.mean(["unfamiliar" in result.review_reasons for result in results]) < 0.1


def test_texts_that_training_never_read_certify_a_student(made):
    bundle = read_bundle(made / "bundle")
    variant = bundle.variant("cpu")
    assert read_record(str(made / "checkpoint")).unlabelled.holds(support.texts()[400:1100]).sum() == 350
    assert variant.calibration.temperatures.keys() == {"student", "layer-3"}
    checked = int(re.search(r"change the label of \d+ of (\d+) texts", " ".join(variant.checks.decisions))[1])
    assert 299 <= checked <= 350


def test_the_summary_gives_the_share_that_the_bundle_automates(made):
    printed = (made / "printed").read_text()
    shares = re.search(r"target error: (\d+)% at 2%, (\d+)% at 5%, (\d+)% at 10%, (\d+)% at 15%\.", printed).groups()
    review_rate = read_bundle(made / "bundle").variant("cpu").calibration.profiles["adaptive"].review_rate
    assert list(map(int, shares)) == sorted(map(int, shares))
    assert shares[-1] == f"{100 * (1 - review_rate):.0f}"
    assert all(words in printed for words in ("on 400 texts, by cross-validation", "texts a second", "More labels"))


def test_the_target_changes_with_no_new_label(made, tmp_path):
    served = shutil.copytree(made / "bundle", tmp_path / "bundle")
    before = read_bundle(served).variant("cpu").calibration
    run("calibrate", served, "--target-error", 0.05)
    stricter = read_bundle(served).variant("cpu").calibration
    assert stricter.review["full"].threshold > before.review["full"].threshold
    run("calibrate", served, "--target-error", 0.15)
    assert read_bundle(served).variant("cpu").calibration == before


def test_other_labels_replace_the_folds_until_they_are_asked_for_again(made, tmp_path):
    served = shutil.copytree(made / "bundle", tmp_path / "bundle")
    rows = [(*row, "active" if number % 2 else "audit") for number, row in enumerate(TEST[:80])]
    file = support.write_csv(tmp_path / "queue.csv", rows, ["text", "label", "origin"])
    assert "Calibrated on 40 texts:" in run("calibrate", served, "--data", file).stdout
    with pytest.raises(InputError, match="--folds"):
        run("calibrate", served, "--target-error", 0.1)
    run("calibrate", served, "--folds")
    assert read_bundle(served).version == read_bundle(made / "bundle").version


def test_no_text_is_kept(made):
    kept = b"".join(file.read_bytes() for name in ("bundle", "checkpoint") for file in (made / name).iterdir())
    assert not [text for text in support.texts(1100)[::10] if len(text) > 20 and text.encode() in kept]


@pytest.mark.parametrize(
    ("option", "calibrated"), [("--portable", True), ("--no-clean", False), ("--windows=1", False)]
)
def test_the_checkpoint_exports_again_and_its_folds_only_calibrate_a_bundle_that_reads_as_they_did(
    option, calibrated, made, tmp_path
):
    run("export", made / "checkpoint", "--out", tmp_path / "again", "--no-gpu", option)
    with Classifier(tmp_path / "again") as again, Classifier(made / "bundle") as first:
        assert again.calibrated == calibrated
        texts = support.texts()[1100:]
        assert first.task.agree(again.score(texts).logits, first.score(texts).logits).mean() > 0.97


def test_a_fold_never_learns_what_judges_it(base, tmp_path):
    """The labels are drawn by lot, and each text comes thrice: a leak through any copy would show as accuracy."""
    lot = random.Random(0)
    rows = [(text, lot.choice("ab")) for text in support.texts(200)]
    rows += [(text.upper(), label) for text, label in rows] + [(as_mail(text), label) for text, label in rows]
    built = build(examples(rows), tmp_path / "bundle", support.texts(300), Recipe(str(base), freeze=True))
    assert built.summary.texts < 210
    assert built.summary.correct / built.summary.texts < 0.6
    assert set(built.summary.automated.values()) == {0}
    assert built.bundle.variant("cpu").calibration.review["adaptive"].labels_missing > 890


def test_a_queues_choices_train_but_do_not_calibrate(base, tmp_path):
    rows = [(*row, "audit" if number % 4 == 0 else "active") for number, row in enumerate(LABELLED[:160])]
    rows += [(text, "Autre", "audit") for text in OFF_TOPIC[:12]]
    file = support.write_csv(tmp_path / "queue.csv", rows, ["text", "label", "origin"])
    run("build", file, "--out", tmp_path / "bundle", "--base", base, "--freeze", "--none-label", "autre")
    bundle = read_bundle(tmp_path / "bundle")
    assert bundle.manifest.provenance.learnt.holds(text for text, *_ in rows).all()
    assert len(bundle.manifest.labels) == 8
    truth = CrossValidation.read(bundle.path).truth
    assert (len(truth), (truth < 0).sum()) == (52, 12)
    assert [entry.name for entry in sorted(tmp_path.iterdir())] == ["bundle", "queue.csv"]


def test_with_no_random_label_nothing_is_promised(base, tmp_path):
    chosen = examples(LABELLED[:40], chosen=tuple(support.texts(40)))
    built = build(chosen, tmp_path / "bundle", recipe=Recipe(str(base), freeze=True))
    assert built.summary is None
    assert "drawn at random" in built.bundle.variant("cpu").calibration.review["adaptive"].reason


def test_a_large_file_holds_rows_out_instead(base, tmp_path, monkeypatch):
    monkeypatch.setattr(folds, "MOST_TEXTS", 199)
    built = build(examples(LABELLED[:200]), tmp_path / "bundle", recipe=Recipe(str(base), freeze=True))
    calibration = built.bundle.variant("cpu").calibration
    learnt = built.bundle.manifest.provenance.learnt.holds(support.texts(200))
    assert (calibration.cross_validated, built.summary.texts, learnt.sum()) == (False, 40, 160)
    assert (calibration.texts.holds(support.texts(200)) == ~learnt).all()


def test_pairs_and_several_labels(base, tmp_path):
    names = {"compte": ("a", "b"), "livraison": ("c",)}
    rows = Examples(
        [("Objet", text) for text, _ in LABELLED], [names.get(label, ()) for _, label in LABELLED], Columns(("text",))
    )
    others = [("Objet", text) for text in support.texts()[400:500]]
    built = build(rows, tmp_path / "bundle", others, Recipe(str(base), freeze=True, multi_label=True))
    with Classifier(built.bundle) as classifier:
        results = classifier.classify([("Objet", text) for text, _ in TEST])
    right = [tuple(sorted(got.labels)) == names.get(label, ()) for got, (_, label) in zip(results, TEST, strict=True)]
    assert np.mean(right) > 0.85  # always answering no label would be right 75 % of the time


def test_what_cannot_succeed_is_refused_before_training(tmp_path):
    recipe = Recipe(str(tmp_path / "no-such-encoder"))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").touch()

    def refused(words, rows=LABELLED, out="bundle", **options):
        with pytest.raises(InputError, match=words):
            build(examples(rows), tmp_path / out, recipe=recipe, **options)

    refused("which the model lacks", sensitive=["fraude"])
    refused("was not written by this command", out="mine")
    refused("neither may be inside", checkpoint=tmp_path / "bundle" / "checkpoint")
    refused("pairs", unlabelled=[("Objet", "Corps")])
    refused("at least 10 different", LABELLED[:9] * 3)
    refused("two different labels", [(text, "a") for text in support.texts(20)])
    assert [entry.name for entry in tmp_path.iterdir()] == ["mine"]
