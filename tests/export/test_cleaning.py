"""Cleaning, from training to serving."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from affineur import Classifier, clean
from affineur.bundle import read_bundle, write_manifest
from affineur.cli import app
from affineur.errors import ModelError
from affineur.evaluation.held_out import among
from affineur.files import read_texts
from affineur.text.cleaning import RULES_VERSION
from affineur.types import Columns, Examples
from affineur_export.checkpoint.history import read_record
from affineur_export.export import Options, export
from affineur_export.training.train import hold_out, train
from tests import support
from tests.mail import as_mail

REQUESTS = [(text, label) for text, label in support.tickets() if clean(as_mail(text)) == text]
UNSEEN = [row for row in support.tickets()[900:] if row in REQUESTS]


def examples(rows):
    return Examples([text for text, _ in rows], [(label,) for _, label in rows], Columns(("text",)))


@pytest.mark.parametrize("depth", ["adaptive", "full"])
def test_an_e_mail_gets_the_answer_of_its_request_in_python_and_over_http(depth, classifier, server):
    requests = [text for text, _ in UNSEEN[:60]]
    mails = [as_mail(text) for text in requests]
    expected = classifier.classify(requests, depth)
    served = server.post("/v1/classify", json={"texts": mails, "depth": depth}).json()["results"]
    assert classifier.manifest.cleaning == RULES_VERSION
    assert classifier.classify(mails, depth) == expected
    assert [result["probability"] for result in served] == pytest.approx([r.probability for r in expected], abs=1e-4)


def test_an_e_mail_in_a_file_gets_the_answer_of_its_request_and_stays_as_it_came(bundle, classifier, tmp_path):
    requests = [text for text, _ in UNSEEN[:20]]
    file = support.write_csv(tmp_path / "mails.csv", [[as_mail(text)] for text in requests], ["text"])
    CliRunner().invoke(app, ["classify", str(bundle), str(file), "--out", str(tmp_path / "out.jsonl")])
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    expected = [result.probability for result in classifier.classify(requests)]
    assert [row["probability"] for row in rows] == pytest.approx(expected, abs=1e-4)
    assert [row["text"] for row in rows] == list(map(as_mail, requests))


def test_without_cleaning_the_dressing_is_read(checkpoint, tmp_path):
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(clean=False))
    request = UNSEEN[0][0]
    with Classifier(bundle) as classifier:
        bare, dressed = classifier.score([request, as_mail(request)]).logits
    assert (bundle.manifest.cleaning, np.allclose(bare, dressed, atol=0.01)) == (0, False)


def test_export_keeps_cleaning_where_it_helps_and_turns_it_off_where_it_harms(checkpoint, tmp_path):
    helps = [(as_mail(text), label) for text, label in UNSEEN[:150]]
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(examples(helps), precision="fp32"))
    assert bundle.manifest.cleaning == RULES_VERSION
    assert bundle.variant("cpu").checks.decisions[0].startswith("Kept cleaning: on 150 texts")

    harms = [(f"Voir {number}.\n-- \n{text}", label) for number, (text, label) in enumerate(UNSEEN[:150])]
    bundle = export(str(checkpoint), tmp_path / "bundle", Options(examples(harms), precision="fp32"))
    assert bundle.manifest.cleaning == 0
    assert bundle.variant("cpu").checks.decisions[0].startswith("Turned off cleaning")


def test_a_checkpoint_that_was_trained_without_cleaning_is_exported_without(base, tmp_path):
    train(examples(REQUESTS[:40]), str(base), tmp_path / "model", freeze=True, epochs=1, clean=False)
    assert export(str(tmp_path / "model"), tmp_path / "bundle").manifest.cleaning == 0


def test_one_request_in_two_dressings_is_never_on_both_sides():
    rows = [(as_mail(text, quoted), label) for quoted in ("Un.", "Deux.") for text, label in REQUESTS[:200]]
    split = hold_out(examples(rows), seed=0, cleaning=RULES_VERSION)
    assert split.held_out
    assert not {row % 200 for row in split.held_out} & {row % 200 for row in split.train}


def test_a_learnt_request_is_known_in_any_dressing_and_the_written_rows_stay_as_they_came(base, tmp_path):
    rows = [(as_mail(text), label) for text, label in REQUESTS[:40]]
    train(examples(rows), str(base), tmp_path / "model", freeze=True, epochs=1)
    written = read_texts(tmp_path / "model" / "train.jsonl")
    assert set(written) < {text for text, _ in rows}
    redressed = [as_mail(clean(text), "Autre chose.") for text in written]
    assert among(read_record(str(tmp_path / "model")).learnt, redressed, RULES_VERSION).all()


def test_a_bundle_with_newer_rules_is_refused(plain_bundle, tmp_path):
    bundle = read_bundle(shutil.copytree(plain_bundle, tmp_path / "bundle"))
    write_manifest(replace(bundle, manifest=bundle.manifest.model_copy(update={"cleaning": RULES_VERSION + 1})))
    with pytest.raises(ModelError, match="Upgrade it"):
        Classifier(bundle.path)
