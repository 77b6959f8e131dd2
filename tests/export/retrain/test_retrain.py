import json
import random
import re
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from affineur.bundle import read_bundle
from affineur.cli import app
from affineur.errors import ConflictError, InputError, NotFoundError
from affineur_export.retrain.store import BundleStore
from tests import queues, support
from tests.mail import OFF_TOPIC
from tests.queues import add, labelled, lease, post, stats

TRUTH = dict(support.tickets())
QUICK = ("--freeze", "--precision", "fp32", "--no-exits")


@pytest.fixture(autouse=True)
def _seeded():
    random.seed(0)


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "queue.db")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_whole_loop_over_http_from_no_labels_to_a_better_model(headless_bundle, base, db, tmp_path):
    """Tickets about half of the topics come first. The tiny encoder needs so few labels that more would add little."""
    served, test = shutil.copytree(headless_bundle, tmp_path / "served"), support.tickets()[1000:]
    file = support.write_csv(tmp_path / "test.csv", test)

    def label_then_retrain(count, *options):
        for _ in range(count // 20):
            answers = [{"id": item["id"], "label": TRUTH[item["text"]]} for item in lease(client, k=20)]
            post(client, "labels", annotator="ana", labels=answers)
        result = run("retrain", served, "--db", db, *QUICK, *options)
        assert result.exit_code == 0, result.output
        version = read_bundle(served).version
        support.until(lambda: stats(client)["model"] == version, seconds=60)  # the server notices by itself
        return result.stdout

    def accuracy():
        results = client.post("/v1/classify", json={"texts": [text for text, _ in test]}).json()["results"]
        return np.mean([result["label"] == label for result, (_, label) in zip(results, test, strict=True)])

    with support.serving(served, "--db", db, scratch=tmp_path) as client:
        early = stats(client)["labels"][:4]
        add(client, [text for text in support.texts(1000) if TRUTH[text] in early][:60], "early")
        assert client.post("/v1/classify", json={"texts": ["merci"]}).status_code == 409
        assert "with the commonest label" in label_then_retrain(40, "--data", file, "--base", base)
        first = accuracy()
        add(client, support.texts(1000))
        report = label_then_retrain(200, "--data", file)
        second = accuracy()
        assert 0.25 < first < second - 0.15
        assert f"{second:.1%} right with the new model, {first:.1%} with the current one" in report
        audited = {row["text"] for row in labelled(client, origin="audit")}
    promoted = read_bundle(served)
    assert (len(audited) > 15, promoted.manifest.provenance.learnt.holds(audited).any()) == (True, False)
    assert promoted.manifest.provenance.learnt.holds(TRUTH).sum() == 240 - len(audited)
    kept = b"".join(file.read_bytes() for file in BundleStore(served).folder.rglob("*") if file.is_file())
    assert not [text for text in TRUTH if len(text) > 20 and text.encode() in kept]
    with queues.application(served, db) as client:
        assert (accuracy(), stats(client)["labelled"]) == (second, 240)


def test_a_worse_model_needs_force_and_can_be_rolled_back(bundle, base, db, tmp_path):
    served = shutil.copytree(bundle, tmp_path / "served")
    with queues.application(served, db) as client:
        add(client, support.texts()[900:])
        names = stats(client)["labels"]
        while items := lease(client, k=100):  # the audit labels are right, and the others are drawn by lot
            said = [TRUTH[item["text"]] if item["top"] is None else random.choice(names) for item in items]
            answers = [{"id": item["id"], "label": value} for item, value in zip(items, said, strict=True)]
            post(client, "labels", annotator="ana", labels=answers)
    run("calibrate", served, "--audit", "--db", db)
    before = read_bundle(served).version
    command = ("retrain", served, "--base", base, "--db", db, *QUICK)
    refused = run(*command)
    assert (refused.exit_code, read_bundle(served).version) == (1, before)
    assert all(words in refused.stdout for words in ("seems worse", "--force"))
    forced = run(*command, "--force")
    assert (forced.exit_code, "Training on" in forced.stderr) == (0, False)
    after = read_bundle(served).version
    assert after != before
    for version in (before, after):
        assert version in run("retrain", served, "--rollback").stdout
        assert read_bundle(served).version == version
    shutil.rmtree(served)
    run("retrain", served, "--rollback")
    assert read_bundle(served).version == before


def test_it_follows_the_labels_changes(bundle, base, db, tmp_path):
    served = shutil.copytree(bundle, tmp_path / "served")
    original = support.write_csv(tmp_path / "original.csv", support.tickets()[:400])
    with queues.application(served, db) as client:
        add(client, support.texts()[900:1100])
        queues.work_through(client, TRUTH.get)
        other = next(name for name in stats(client)["labels"] if name not in ("compte", "livraison"))
        changes = ("--add", "spam", "--add", "unused", "--rename", "compte", "profil", "--merge", other, "livraison")
        run("queue", "labels", "--db", db, *changes)
        post(client, "items", items=[{"id": "S", "text": "Gagnez un téléphone"}])
        queues.label(client, "S", "spam")
        labels, chosen = stats(client)["labels"], {row["text"] for row in labelled(client, origin="active")}
    result = run("retrain", served, "--train", original, "--base", base, "--db", db, "--force", *QUICK)
    assert "will not know 'unused'" in result.stderr
    manifest = read_bundle(served).manifest
    assert set(manifest.labels) == set(labels) - {"unused"}
    calibration = manifest.variants["cpu"].calibration
    assert (bool(calibration.temperatures), calibration.target_error) == (True, 0.15)
    earlier = read_bundle(bundle).variant("cpu").calibration.texts
    assert not (calibration.texts.holds(chosen) & ~earlier.holds(chosen)).any()
    for _ in range(2):  # the new bundle finds the queue, and so does the old one
        with queues.application(served, db) as client:
            assert (stats(client)["labels"], stats(client)["labelled"]) == (labels, 201)
        run("retrain", served, "--rollback")


def test_the_base_and_the_calibration_labels_are_remembered(bundle, base, db, tmp_path):
    served = shutil.copytree(bundle, tmp_path / "served")
    original = support.write_csv(tmp_path / "original.csv", support.tickets()[:400] + support.tickets()[1200:])
    with queues.application(served, db) as client:
        add(client, support.texts(1))
    run("retrain", served, "--train", original, "--db", db, "--force", "--freeze")
    old, new = (read_bundle(path) for path in (bundle, served))
    calibration = new.variant("cpu").calibration
    assert new.manifest.provenance.base == str(base)
    assert old.weights in new.lineage
    assert calibration.texts.holds(support.texts()[900:1200]).all()
    assert not new.manifest.provenance.learnt.holds(support.texts()[900:1200]).any()
    assert calibration.rows == 400 + len(support.texts()[900:])  # those of --train, by cross-validation
    assert calibration.review["adaptive"].threshold is not None
    assert calibration.source == old.variant("cpu").calibration.source


def test_none_of_these_teaches_and_calibrates_and_a_renamed_sensitive_label_stays_so(bundle, unseen, db, tmp_path):
    served = shutil.copytree(bundle, tmp_path / "served")
    run("calibrate", served, "--data", unseen, "--sensitive", "resiliation")
    original = support.write_csv(tmp_path / "original.csv", support.tickets()[:300])
    with queues.application(served, db) as client:
        add(client, OFF_TOPIC)
        queues.work_through(client, lambda _: [])  # "none of these"
        audited = [row["text"] for row in labelled(client, origin="audit")]
    run("queue", "labels", "--db", db, "--rename", "resiliation", "departs")
    result = run("retrain", served, "--train", original, "--db", db, "--force", *QUICK)
    new = read_bundle(served)
    calibration = new.variant("cpu").calibration
    assert re.search(r"and which are not from 1\d\d off-topic texts", result.stderr)
    assert (len(new.manifest.labels), calibration.sensitive.labels) == (8, ["departs"])
    assert calibration.texts.holds(audited).any()
    assert not new.manifest.provenance.learnt.holds(audited).any()


def test_a_model_that_automates_nothing_is_not_promoted(bundle, db, tmp_path):
    served = shutil.copytree(bundle, tmp_path / "served")
    run("calibrate", served, "--data", gone := support.write_csv(tmp_path / "gone.csv", support.tickets()[900:1100]))
    gone.unlink()
    before = read_bundle(served).version
    with queues.application(served, db) as client:
        add(client, support.texts(1))
    original = support.write_csv(tmp_path / "original.csv", support.tickets()[:28])
    test = support.write_csv(tmp_path / "test.csv", support.tickets()[1099:])
    refused = run("retrain", served, "--train", original, "--data", test, "--db", db, *QUICK)
    assert (refused.exit_code, read_bundle(served).version) == (1, before)
    assert all(words in refused.stdout for words in ("On 303 comparison", "automates nothing", "texts a second"))
    assert "Found only 0 of the 200 labels" in refused.stderr


def test_an_unknown_base_is_asked_for(multi_label_bundle, db, tmp_path):
    served = shutil.copytree(multi_label_bundle, tmp_path / "served")
    with queues.application(served, db) as client:
        add(client, support.texts(1))
    with pytest.raises(InputError, match="Name it once with --base"):
        run("retrain", served, "--db", db)


def test_a_multi_label_task_learns_from_texts_with_no_label(multi_label_bundle, base, db, tmp_path):
    served = shutil.copytree(multi_label_bundle, tmp_path / "served")
    with queues.application(served, db) as client:
        add(client, support.texts(400))
        queues.work_through(client, lambda text: {"compte": ["a", "b"], "livraison": ["c"]}.get(TRUTH[text], []))
    assert "Promoted" in run("retrain", served, "--base", base, "--db", db, *QUICK).stdout
    manifest = read_bundle(served).manifest
    assert (manifest.task, manifest.labels) == ("multi-label", ["a", "b", "c"])


def test_what_cannot_succeed_is_refused_before_training(bundle, plain_bundle, unseen, db, tmp_path):
    served = shutil.copytree(bundle, tmp_path / "served")
    original = support.write_csv(tmp_path / "original.csv", support.tickets()[:200])

    def refused(error, words, *options, path=served):
        with pytest.raises(error, match=words):
            run("retrain", path, "--base", tmp_path / "no-such-encoder", "--db", db, *options)

    with queues.application(served, db) as client:
        add(client, support.texts(2))
        refused(InputError, "two labels")
        queues.label(client, "T-0", "compte")
        queues.label(client, "T-1", "livraison")
    refused(InputError, "as --train")
    refused(InputError, "no held-out row", "--train", original)
    refused(InputError, "no held-out row", "--train", original, "--data", original)
    refused(InputError, "calibrated the current bundle", "--train", original, "--data", unseen)
    refused(NotFoundError, "no earlier bundle", "--rollback")
    refused(NotFoundError, "has served", path=plain_bundle)
    with BundleStore(served).locked():
        refused(ConflictError, "Another")
    assert read_bundle(served).version == read_bundle(bundle).version


def test_calibrate_uses_the_audit_labels_alone(plain_bundle, db, tmp_path):
    served = shutil.copytree(plain_bundle, tmp_path / "served")
    with queues.application(served, db) as client:
        add(client, support.texts()[900:])
        with pytest.raises(InputError, match="at least 30"):
            run("calibrate", served, "--audit", "--db", db)
        queues.work_through(client, TRUTH.get)
    audit = json.loads(run("queue", "status", "--json", "--db", db).stdout)["by_origin"]["audit"]
    run("queue", "labels", "--db", db, "--rename", "compte", "profil")
    assert f"Calibrated on {audit} texts" in run("calibrate", served, "--audit", "--db", db).stdout
    with queues.application(served, db) as client:
        assert client.post("/v1/classify", json={"texts": ["merci"]}).json()["calibrated"]
        assert stats(client)["by_origin"]["audit"] == audit
    with pytest.raises(InputError, match="either"):
        run("calibrate", served)


def test_a_multi_label_task_can_start_with_no_model(headless_bundle, base, db, tmp_path):
    served = shutil.copytree(headless_bundle, tmp_path / "served")
    with queues.application(served, db) as client:
        add(client, support.texts(60))
        run("queue", "labels", "--db", db, "--multi-label")
        queues.work_through(client, lambda text: sorted({TRUTH[text], "compte"}))
    run("retrain", served, "--base", base, "--db", db, "--force", *QUICK)
    assert read_bundle(served).manifest.task == "multi-label"
