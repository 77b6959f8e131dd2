"""What release 0.1.0 stored opens whole. Never write these fixtures again: mend the code that fails to read them."""

import json
import shutil
import tarfile
from pathlib import Path

import psycopg
import pytest

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.errors import InputError
from affineur.evaluation.calibration import ReviewSettings
from affineur.evaluation.held_out import outcomes, read_labelled
from affineur.evaluation.recalibration import recalibrate
from affineur.types import Columns
from tests import queues, support
from tests.mail import as_mail

ROUNDING = 0.01  # another CPU may round int8 differently
COUNTS = ("queue", "model", "labels", "pending", "labelled", "none_of_these", "by_origin", "by_label", "by_annotator")


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


@pytest.fixture
def expected(released):
    return json.loads((released / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture(params=queues.KINDS)
def stored(request, released, expected, tmp_path):
    """A value for --db, and what the release read in that database."""
    with queues.empty_database(request.param, tmp_path) as db:
        if request.param == "sqlite":
            shutil.copyfile(released / "queue.db", db)
        else:
            with psycopg.connect(db) as connection:
                connection.execute((released / "queue.sql").read_text(encoding="utf-8"))
        yield db, expected[request.param]


def same_fields(found, wanted):
    """A later release may add fields, and must keep these."""
    return [{name: row[name] for name in model} for row, model in zip(found, wanted, strict=True)] == wanted


@pytest.mark.parametrize("depth", ["adaptive", "full"])
def test_a_bundle_keeps_its_version_and_its_answers(depth, released, expected):
    texts = [text if isinstance(text, str) else tuple(text) for text in expected["texts"]]
    with Classifier(released / "bundle") as classifier:
        assert (classifier.manifest.format, classifier.version) == (1, expected["version"])
        results = classifier.classify(texts, depth)
    assert {result.layers for result in results} == ({0, 3} if depth == "adaptive" else {3})
    for result, old in zip(results, expected["results"][depth], strict=True):
        for field in ("label", "needs_review", "truncated", "layers"):
            assert getattr(result, field) == old[field]
        assert (result.probability, result.margin) == pytest.approx((old["probability"], old["margin"]), abs=ROUNDING)


def test_a_bundle_cleans_nothing_and_refuses_what_its_release_would_ignore(released, unseen):
    with Classifier(released / "bundle") as classifier:
        bare, dressed = classifier.classify(["Mon colis est perdu.", as_mail("Mon colis est perdu.")], "full")
        assert bare.probability != pytest.approx(dressed.probability, abs=1e-3)
        examples = read_labelled(unseen, Columns(), classifier.manifest)
        with pytest.raises(InputError, match="has format 1"):
            recalibrate(classifier, examples, ReviewSettings(sensitive=("livraison",)))


def test_a_bundle_knows_its_calibration_file_and_can_be_calibrated_again(released, unseen, expected):
    with Classifier(released / "bundle") as classifier:
        examples = read_labelled(unseen, Columns(), classifier.manifest)
        assert outcomes(classifier, examples).cross_fitted
        recalibrate(classifier, examples, ReviewSettings(0.1))
        weights = classifier.bundle.weights
    bundle = read_bundle(released / "bundle")
    assert (bundle.manifest.format, bundle.weights, bundle.version != expected["version"]) == (1, weights, True)


def test_a_queue_keeps_its_bundle_its_labels_their_history_and_its_audit_sample(released, stored):
    db, old = stored
    with queues.application(released / "bundle", db) as client:
        stats = queues.stats(client)
        assert {name: stats[name] for name in COUNTS} == {name: old["stats"][name] for name in COUNTS}
        for name in ("draws", "texts", "unanswered", "accuracy"):
            assert stats["audit"][name] == old["stats"]["audit"][name]
        assert stats["unscored"] == 0
        assert same_fields(queues.labelled(client), old["labelled"])
        for id_, history in old["history"].items():
            assert same_fields(
                client.get("/v1/queue/history", params={"id": id_}).json()["answers"], history["answers"]
            )

        queues.post(client, "releases", annotator="ana", ids=list(old["history"]))
        queues.work_through(client, lambda _: "compte", annotator="eve")  # the name from before the rename
        later = queues.stats(client)
        assert (later["pending"], later["labelled"]) == (0, stats["labelled"] + stats["pending"])
        assert later["by_label"]["profil"] == stats["by_label"]["profil"] + stats["pending"]


def test_a_queue_is_exported_before_any_server_has_opened_it(stored):
    db, old = stored
    done = support.affineur("queue", "export", "--origin", "all", "--db", db)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(row["id"], row["label"]) for row in rows] == [(r["id"], r["label"]) for r in old["labelled"] if r["label"]]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_fp16_bundle_keeps_its_version_and_its_answers(device, tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.0-fp16.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text(encoding="utf-8"))
    with Classifier(tmp_path / "bundle", device) as classifier:
        assert (classifier.manifest.format, classifier.version) == (1, expected["version"])
        together = classifier.classify(expected["texts"])
        alone = [classifier.classify([text])[0] for text in expected["texts"]]
    for results in (together, alone):
        assert [result.probability for result in results] == pytest.approx(expected["probabilities"], abs=1e-3)
