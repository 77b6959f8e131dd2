import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from affineur import Classifier
from affineur.batch import streaming
from affineur.bundle import read_bundle
from affineur.cli import app
from affineur.engine.guard import Guard
from affineur.errors import InputError, ModelError
from affineur.files import open_rows, read_examples
from affineur.types import Columns
from tests import mails, support


def classify(*arguments):
    outcome = CliRunner().invoke(app, ["classify", *map(str, arguments)], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return [json.loads(line) for line in outcome.stdout.splitlines()]


def cells(path):
    with open_rows(path) as rows:
        return [row.cells for row in rows]


@pytest.mark.parametrize("depth", ["adaptive", "full"])
def test_printed_results_are_the_classifiers_in_order(bundle, classifier, tmp_path, monkeypatch, depth):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 7)
    texts = support.texts(60)
    printed = classify(
        bundle, support.write_csv(tmp_path / "t.csv", enumerate(texts), ["id", "text"]), "--depth", depth
    )
    for index, (line, result) in enumerate(zip(printed, classifier.classify(texts, depth), strict=True)):
        assert (line["index"], line["id"], line["input"]["text"]) == (index, str(index), texts[index])
        assert (line["label"], line["layers"], line["needs_review"]) == (
            result.label,
            result.layers,
            result.needs_review,
        )
        assert line["top"][1]["probability"] == pytest.approx(result.top[1].probability, abs=1e-4)


@pytest.mark.parametrize("extension", ["csv", "tsv", "json", "jsonl", "xlsx", "parquet"])
def test_every_row_keeps_its_place_and_its_columns(bundle, classifier, tmp_path, monkeypatch, extension):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 1)
    rows = [("007", " ", "a"), ("008", "=colis perdu", "b"), ("009", "NA", "c")]
    source = support.write_csv(tmp_path / "in.csv", rows, ["id", "text", "label"])
    out = tmp_path / f"out.{extension}"
    assert classify(bundle, source, "--out", out) == []
    found = cells(out)
    assert [tuple(row.values())[:3] for row in found] == rows
    expected = [result.label for result in classifier.classify(["=colis perdu", "NA"])]
    assert [row["predicted_label"] or row["error"] for row in found] == ["the text is empty", *expected]
    assert read_examples(out).labels == [("b",), ("c",)]


def test_predictions_overwrite_nothing_and_are_never_taken_for_labels(bundle, tmp_path):
    source = support.write_csv(tmp_path / "in.csv", [("colis perdu", "mine")], ["text", "Margin"])
    classify(bundle, source, "--out", once := tmp_path / "once.csv")
    classify(bundle, once, "--out", twice := tmp_path / "twice.csv")
    (before,), (after,) = cells(once), cells(twice)
    assert before["Margin"] == "mine"
    assert before.items() < after.items()
    assert after["predicted_label_3"] == before["predicted_label_2"]
    (printed := tmp_path / "printed.jsonl").write_text(json.dumps(*classify(bundle, source)))
    for path, columns in [(twice, Columns()), (printed, Columns(("input.text",)))]:
        with pytest.raises(InputError, match="no obvious label"):
            read_examples(path, columns, remembered=Columns(("text",), label="label"))


def test_the_model_is_fed_the_columns_that_it_was_trained_on(bundle, tmp_path):
    loaded = read_bundle(bundle)
    joined = replace(loaded, manifest=loaded.manifest.model_copy(update={"columns": Columns(("Objet", "Corps"))}))
    source = support.write_csv(tmp_path / "in.csv", [("Colis", "perdu")], ["objet", "corps"])
    with Classifier(joined) as classifier, streaming.open_files(classifier, source, Columns(), None) as (reader, _):
        assert [each.row.text for chunk in reader.chunks("full") for each in chunk.rows] == ["Colis\nperdu"]


def test_a_multi_label_model_writes_all_the_labels_that_apply(multi_label_bundle, tmp_path):
    source = support.write_csv(tmp_path / "in.csv", support.tickets()[:5])
    classify(multi_label_bundle, source, "--out", out := tmp_path / "out.csv")
    with Classifier(multi_label_bundle) as classifier:
        expected = [result.labels for result in classifier.classify(support.texts(5))]
    assert [json.loads(row["predicted_labels"]) for row in cells(out)] == expected


def test_a_huge_text_and_a_broken_one_harm_no_other_row(bundle, tmp_path):
    texts = ["colis perdu " * 450_000, "\ud83d", "merci"]
    (source := tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    printed = classify(bundle, source)
    assert [line["input"]["text"] for line in printed] == texts
    assert [line["truncated"] for line in printed] == [True, None, False]
    assert "surrogate" in printed[1]["error"]


def test_reading_stays_a_few_chunks_ahead_of_writing(classifier, unseen, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 5)
    submit, sizes = classifier.submit, []
    monkeypatch.setattr(classifier, "submit", lambda texts, *a, **k: sizes.append(len(texts)) or submit(texts, *a, **k))
    with streaming.open_files(classifier, unseen, Columns(), None) as (reader, _):
        next(reader.chunks("full"))
    assert sizes == [5] * (streaming.CHUNKS_AHEAD + 1)


def test_once_the_guard_trips_the_rest_of_the_file_runs_at_full_depth(bundle, unseen, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_ROWS", 50)
    monkeypatch.setattr(Guard, "draw", lambda guard, *_: setattr(guard, "tripped", True))
    layers = [line["layers"] for line in classify(bundle, unseen, "--threads", 1)]
    assert min(layers[:50]) < 3
    assert set(layers[-100:]) == {3}


def test_the_encoding_option_lasts_for_one_command(bundle, tmp_path):
    (source := tmp_path / "in.txt").write_text("déjà reçu", "mac_roman")
    assert classify(bundle, source, "--encoding", "mac_roman")[0]["input"] == {"text": "déjà reçu"}
    with pytest.raises(InputError, match="--encoding"):
        classify(bundle, source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("text,label\n", "has no rows"),
        ("text,foo\n,un\n", r"no text in 'text': the text is empty.*'foo'.*--text-column"),
        ('[{"text": {"fr": "un"}}]', r"holds a list or an object.*'text\.fr'"),
    ],
)
def test_a_run_that_classifies_nothing_fails_and_writes_nothing(bundle, tmp_path, content, message):
    (source := tmp_path / "in").write_text(content)
    with pytest.raises(InputError, match=message):
        classify(bundle, source, "--out", tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == [source]


def test_a_chunk_holds_fewer_rows_when_they_carry_nested_data(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 100_000)
    record = {"text": "un", "history": [{"note": f"{number} " * 50} for number in range(200)]}
    (source := tmp_path / "in.json").write_text(json.dumps([record] * 12))
    with streaming.open_files(classifier, source, Columns(), None) as (reader, _):
        assert max(len(chunk.rows) for chunk in reader.chunks("full")) <= 3


def test_the_input_is_never_replaced(bundle, unseen):
    with pytest.raises(InputError, match="would replace the input"):
        classify(bundle, unseen, "--out", unseen)


def test_a_bundle_without_a_head_is_refused(headless_bundle, unseen):
    with pytest.raises(ModelError, match="no trained head"):
        classify(headless_bundle, unseen)


def test_a_pipe_gives_utf8_results_while_a_terminal_shows_progress(bundle):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "affineur", "classify", bundle, "-"]
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    output = subprocess.check_output(command, input="déjà\n\nmerci\n".encode(), stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as stream, suppress(OSError):  # Linux ends a terminal with an error
        while block := stream.read(4096):
            shown += block
    assert [json.loads(line)["input"]["text"] for line in output.splitlines()] == ["déjà", "", "merci"]
    assert b"Classifying" in shown


@pytest.mark.parametrize("extension", ["csv", "jsonl", "xlsx", "parquet"])
def test_each_row_and_the_summary_say_why_review_is_needed(plain_bundle, tmp_path, extension):
    source = support.write_csv(tmp_path / "in.csv", [("un",), (" ",), ("deux",)], ["text"])
    out = tmp_path / f"out.{extension}"
    outcome = CliRunner().invoke(app, ["classify", str(plain_bundle), str(source), "--out", str(out)])
    reasons = ["uncertified"] if extension == "jsonl" else "uncertified"
    assert [row["review_reasons"] or None for row in cells(out)] == [reasons, None, reasons]
    assert "Reasons for review: 2 uncertified." in outcome.stderr


def test_a_folder_of_mail_fits_a_workbook_and_a_broken_message_stops_no_other(bundle, classifier, tmp_path):
    page = "<p>Mon colis est perdu.</p>" + "<br>\n" * 12_000
    files = {"1.eml": mails.message(), "2.eml": b"", "Colis/3.eml": mails.message(body="", html=page, number=3)}
    classify(bundle, mails.folder(tmp_path / "mail", files), "--out", out := tmp_path / "out.xlsx")
    first, broken, large = cells(out)
    (result,) = classifier.classify(["Commande 41\nOù est mon colis ?"])
    assert (first["id"], first["probability"]) == ("1@example.org", pytest.approx(result.probability, abs=1e-3))
    assert (broken["file"], broken["error"]) == ("2.eml", "the message is empty")
    assert (large["folder"], large["body"]) == ("Colis", page[:32_767])
    assert large["predicted_label"]
