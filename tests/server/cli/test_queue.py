"""`affineur queue`"""
# ruff: noqa: F811 (the tests take the imported fixtures as arguments)

import json

import pytest

from affineur.errors import InputError, NotFoundError
from affineur.files import read_examples
from tests import mails, queues, support
from tests.queues import command as queue
from tests.server.annotation.conftest import db, seeded, unrecorded  # noqa: F401

TRUTH = dict(support.tickets())


def test_from_a_file_to_what_train_reads_with_audit_rows_apart(unrecorded, db, tmp_path):
    texts = support.texts(400)
    file = support.write_csv(tmp_path / "tickets.csv", [[text] for text in [*texts, texts[0], " "]], ["message"])
    assert "Added 400 texts" in queue(db, "add", file).stderr
    assert "Added 0 texts" in (again := queue(db, "add", file).stderr)
    assert "Already there: 401" in again
    with queues.application(unrecorded, db) as client:
        items = queues.work_through(client, TRUTH.get)
        unfit = next(item for item in items if item["top"])
        queues.post(client, "labels", annotator="bob", labels=[{"id": unfit["id"], "none": True}])
        figures = queues.stats(client)
    audited = {item["text"] for item in items if item["top"] is None}
    for name, options, expected in [
        ("train.csv", [], set(texts) - audited - {unfit["text"]}),
        ("audit.jsonl", ["--origin", "audit"], audited),
    ]:
        queue(db, "export", "--out", tmp_path / name, *options)
        examples = read_examples(tmp_path / name)
        assert dict(zip(examples.texts, examples.labels, strict=True)) == {text: (TRUTH[text],) for text in expected}
    assert json.loads(queue(db, "export", "--unmatched").stdout)["text"] == unfit["text"]
    assert json.loads(queue(db, "status", "--json").stdout) == figures
    report = queue(db, "status").stdout
    assert f"Accuracy:    {figures['audit']['accuracy']:.1%} (95% interval" in report
    assert "Calibration: ECE" in report


def test_pairs_and_lists_of_labels_are_exported_as_train_reads_them(multi_label_bundle, db, tmp_path):
    file = support.write_csv(tmp_path / "pairs.csv", [("un", "deux"), ("trois", "")], ["text", "text_pair"])
    queue(db, "add", file)
    with queues.application(multi_label_bundle, db) as client:
        queues.work_through(client, {"un": ["c", "a"], "trois": []}.get)
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        queue(db, "export", "--out", tmp_path / name, "--origin", "all")
        examples = read_examples(tmp_path / name, multi_label=True)
        assert (examples.texts, examples.labels) == ([("un", "deux"), "trois"], [("a", "c"), ()])


def test_add_reports_what_it_refused_and_keeps_the_rest(db, tmp_path):
    rows = [("a", "un"), ("a", "autre"), ("b", "deux"), ("x" * 201, "long"), ("c", "trois"), ("d", "quatre")]
    file = support.write_csv(tmp_path / "t.csv", rows, ["id", "text"])
    result = queue(db, "add", file, "--capacity", 2)
    assert result.exit_code == 1
    assert "Refused 1 row, at line 3: the id has another text" in result.stderr
    assert "Refused 1 row, at line 5: an id must" in result.stderr
    assert "Refused 2 rows, the first at line 6: the pool is at its --capacity of 2" in result.stderr
    assert "Added 2 texts" in queue(db, "add", file, "--capacity", 10).stderr


def test_add_reads_a_file_in_the_encoding_that_it_is_told(plain_bundle, tmp_path):
    (tmp_path / "mac.csv").write_bytes("text\nColis abîmé\n".encode("mac_roman"))
    queue(db := str(tmp_path / "q.db"), "add", tmp_path / "mac.csv", "--encoding", "mac_roman")
    with queues.application(plain_bundle, db) as client:
        assert queues.stored_texts(client) == {"Colis abîmé"}


def test_each_repeated_change_of_the_labels_applies(tmp_path):
    queue(db := str(tmp_path / "q.db"), "add", support.write_csv(tmp_path / "t.csv", [["un"]], ["text"]))
    changes = "--add a --add b --add c --add d --rename a x --rename b y --merge c x --merge d y"
    assert queue(db, "labels", *changes.split()).stdout == "x\t(also a, c)\ny\t(also b, d)\n"
    assert queue(db, "labels", "--restore", "c", "--restore", "d").stdout == "x\t(also a)\ny\t(also b)\nc\nd\n"


def test_erase_by_id_or_by_text(db, tmp_path):
    queue(db, "add", support.write_csv(tmp_path / "t.csv", [("a", "un"), ("b", "deux"), ("c", "3")], ["id", "text"]))
    assert "Erased 2" in queue(db, "erase", "a", "--text", "deux").stderr
    assert json.loads(queue(db, "status", "--json").stdout)["pending"] == 1
    with pytest.raises(NotFoundError, match="no text to erase"):
        queue(db, "erase", "a")


@pytest.mark.parametrize("arguments", [["caf\udce9"], ["--text", "caf\udce9"]])
def test_erase_refuses_an_argument_that_is_not_utf_8(arguments, tmp_path):
    queue(path := str(tmp_path / "q.db"), "add", support.write_csv(tmp_path / "t.csv", [["café"]], ["text"]))
    with pytest.raises(InputError, match="Nothing was erased"):
        queue(path, "erase", *arguments)


def test_a_command_never_guesses_among_several_queues(db, tmp_path):
    file = support.write_csv(tmp_path / "t.csv", [["un"]], ["text"])
    for name in ("spam", "tickets"):
        queue(db, "add", file, "--queue", name)
    with pytest.raises(InputError, match=r"(?s)--queue.*spam.*tickets"):
        queue(db, "add", file)


@pytest.mark.parametrize("arguments", [["status"], ["export"], ["erase", "a"]])
def test_only_add_creates_a_database(arguments, tmp_path):
    with pytest.raises(NotFoundError):
        queue(str(tmp_path / "typo.db"), *arguments)
    assert list(tmp_path.iterdir()) == []


def test_mail_is_added_under_its_message_id_and_erased_by_its_file(db, tmp_path):
    messages = {f"{number}.eml": mails.message(f"Commande {number}", number=number) for number in range(3)}
    root = mails.folder(tmp_path / "mail", messages | {"vide.eml": b""})
    added = queue(db, "add", root).stderr
    assert "Added 3 texts" in added
    assert "Refused 1 row, at message 4 (vide.eml): the message is empty." in added
    assert "Erased 2 texts" in queue(db, "erase", "0@example.org", "--file", root / "1.eml").stderr
    assert json.loads(queue(db, "status", "--json").stdout)["pending"] == 1
