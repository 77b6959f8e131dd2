"""Finding messages in files and folders, and what a model is given of them."""

import io
import os
import sys
import tracemalloc
from pathlib import Path

import pytest

from affineur.errors import InputError
from affineur.files import open_rows, read_examples, read_texts
from affineur.types import Columns
from tests.mails import SEPARATOR, folder, mbox, message

TEXT = "Commande 41\nOù est mon colis ?"


def rows_of(path):
    with open_rows(path) as rows:
        return list(rows)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("name", ["a.mbox", "Inbox", "-"])
def test_an_mbox_is_cut_at_its_separators_only(saved, monkeypatch, name, ending):
    tricky = b"Subject: deux\n\n>From Paris\n>>From Lyon\n\nFrom 10:30 to 11:00 on Monday\n"
    content = mbox(message(), tricky, b"", b"\x00\x01") + b"From - Mon Jan 04 09:30:00 2027\nSubject: cinq\n\nFrom \n"
    content = (content + b"Subject: six\n").replace(b"\n", ending)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert [row.text or row.problem for row in rows_of(Path("-") if name == "-" else saved(name, content))] == [
        TEXT,
        "deux\nFrom Paris\n>From Lyon\n\nFrom 10:30 to 11:00 on Monday",
        "the message is empty",
        "the message has no mail headers",
        "cinq",
        "six",
    ]


def test_memory_does_not_grow_with_an_mbox(saved):
    path = saved("big.mbox", mbox(b"Subject: a\n\n" + (b"x" * 999 + b"\n") * 30) * 150)
    tracemalloc.start()
    with open_rows(path) as rows:
        count = sum(1 for _ in rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == rows.total == 150
    assert peak < path.stat().st_size / 4


def test_each_program_s_folders_give_the_labels(tmp_path, capsys):
    moved = b"X-Mozilla-Status: 0009\n" + bytes(message("déplacé"))
    files = {
        "2026/Colis/1.eml": message("eml"),
        "2026/Colis/._1.eml": b"\0\5\26\7",
        "2026/Colis/.DS_Store": b"\0\0\0\1Bud1",
        "2026/Colis/liste.csv": b"text\nun\n",
        "Apple/Re\u0301siliation.mbox/mbox": mbox(message("apple")),
        "Apple/Re\u0301siliation.mbox/table_of_contents": b"\0\1",
        "Compte.mbox": mbox(message("mbox")),
        "Inbox.sbd/Facture": mbox(b"X-Mozilla-Status: 0001\n" + bytes(message("thunderbird")), moved),
        "Inbox.sbd/Facture.msf": b"// <!-- <mdb:mork",
        "Inbox.sbd/Facture.mozmsgs/1.wdseml": message("copie"),
        "Inbox.sbd/Vide": b"",
        "Maildir/.INBOX.R&AOk-clamation/cur/1.M2.host:2,S": message("maildir"),
        "Maildir/.INBOX.R&AOk-clamation/cur/2.M2.host:2,ST": message("supprimé"),
        "Maildir/.INBOX.R&AOk-clamation/tmp/3.M2.host": message("en cours"),
        "Site/cur/4.M2.host:2,": message("lu"),
        "Site/new/5.M2.host": message("nouveau"),
        "subscriptions/1.eml": message("nom d'un index"),
        "Maildir/subscriptions": b"INBOX\n",
        "non trié.eml": message("sans dossier"),
    }
    root = folder(tmp_path, files)
    (root / "2026" / "loop").symlink_to(root)
    examples = read_examples(root, remembered=Columns(("Objet", "Corps"), label="id"))
    assert [(text.split("\n")[0], *labels) for text, labels in zip(examples.texts, examples.labels, strict=True)] == [
        ("eml", "Colis"),
        ("apple", "Résiliation"),
        ("mbox", "Compte"),
        ("thunderbird", "Facture"),
        ("maildir", "Réclamation"),
        ("lu", "Site"),
        ("nouveau", "Site"),
        ("nom d'un index", "subscriptions"),
    ]
    assert examples.columns == Columns(("subject", "body"), label="folder")
    notes = capsys.readouterr().err
    assert "left out 1 file with no mail, such as 2026/Colis/liste.csv" in notes
    assert "1 with no label" in notes


def test_a_file_that_goes_away_or_has_an_odd_name_stops_nothing(tmp_path):
    root = folder(tmp_path, {"cur/1": message(), "cur/2": b"", os.fsdecode(b"caf\xe9.eml"): message()})
    os.mkfifo(root / "pipe")
    assert [(row.cells["file"], row.problem) for row in rows_of(root)] == [
        ("caf\ufffd.eml", None),
        ("cur/1", None),
        ("cur/2", "the message is empty"),
    ]
    with open_rows(root) as rows:
        reading = iter(rows)
        next(reading), next(reading)
        (root / "cur" / "2").unlink()
        assert all(row.problem for row in reading)


@pytest.mark.parametrize(
    ("asked", "remembered", "expected"),
    [
        (Columns(), Columns(("body",)), TEXT),
        (Columns(), Columns(("Objet",), "Corps"), ("Commande 41", "Où est mon colis ?")),
        (Columns(), Columns(("Corps",), "Objet"), ("Où est mon colis ?", "Commande 41")),
        (Columns(pair="body"), Columns(), ("Commande 41", "Où est mon colis ?")),
        (Columns(("body",)), Columns(("subject", "body")), "Où est mon colis ?"),
    ],
)
def test_the_subject_is_read_as_the_model_expects(saved, asked, remembered, expected):
    path = saved("a.mbox", mbox(message(), message("", "Sans objet")))
    assert read_texts(path, asked, remembered=remembered) == [expected, "Sans objet"]


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("a.txt", bytes(message(body="un")), 9),
        ("a.csv", b'text\n"' + SEPARATOR + b'From: a\nTo: b\nSubject: c\n"\n', 1),
        ("tickets", b"Subject: colis perdu\nSubject: facture\nDate: quand ?\n", 3),
        ("tickets", SEPARATOR + b"the shop was closed\n", 2),
    ],
    ids=range(4),
)
def test_tables_and_plain_text_are_never_taken_for_mail(saved, name, content, count):
    rows = rows_of(saved(name, content))
    assert [list(row.cells) for row in rows] == [["text"]] * count


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("a.msg", b"\xd0\xcf\x11\xe0\xa1\xb1", "msgconvert"),
        ("a.pst", b"!BDN\0\0", "readpst"),
        ("a.mbox", b"un\ndeux\n", "not an mbox"),
        ("a.mbox", mbox(message()).replace(b"\n", b"\r"), "mac2unix"),
        ("a.eml", bytes(message()), "a sub-folder, or an mbox, named after each label"),
    ],
    ids=range(5),
)
def test_refusals_say_what_to_do(saved, name, content, remedy):
    with pytest.raises(InputError, match=remedy):
        read_examples(saved(name, content))


def test_a_folder_of_outlook_files_or_of_no_mail_is_refused(tmp_path):
    with pytest.raises(InputError, match="a folder with no mail"):
        read_texts(folder(tmp_path, {"a.csv": b"text\nun\n"}))
    with pytest.raises(InputError, match=r"b\.msg is in Outlook's own format"):
        read_texts(folder(tmp_path, {"a.eml": message(), "b.msg": b"\xd0\xcf\x11\xe0"}))
