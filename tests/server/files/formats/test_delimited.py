import io
import os
import threading
from pathlib import Path

import pytest

from affineur.errors import InputError
from affineur.files import open_rows, read_examples, read_texts
from affineur.types import Columns

TEXTS = ["Je veux être remboursé, s’il vous plaît : 12,50 €", 'Quels "horaires" ?\nMerci', "NA", "null"]
FRENCH = (
    "id;Texte;Catégorie\r\n"
    "007;Je veux être remboursé, s’il vous plaît : 12,50 €;argent\r\n"
    '008;"Quels ""horaires"" ?\nMerci";général\r\n'
    "009;NA;général\r\n"
    "010;null;général\r\n"
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ";"), ("t.TSV", "\t"), ("t.txt", "\t"), ("t", "|")])
def test_every_encoding_and_delimiter_gives_the_same_rows(saved, encoding, name, delimiter):
    with open_rows(saved(name, FRENCH.replace(";", delimiter), encoding)) as rows:
        found = list(rows)
    assert rows.total == 4
    assert [row.text for row in found] == TEXTS
    assert [row.id for row in found] == ["007", "008", "009", "010"]
    assert [row.place for row in found] == ["line 2", "line 3", "line 5", "line 6"]


@pytest.mark.parametrize("title", ["sep=;\n", "Export, janvier;;\n;;\n\n", "Description\nExporté le;02/01/2027\n"])
def test_titles_empty_rows_and_repeated_headers_are_skipped(saved, title):
    assert read_texts(saved("t.csv", f"{title}{FRENCH};;\n\n ; ;\n{FRENCH}")) == TEXTS * 2


@pytest.mark.parametrize(
    "content", ["Janvier\n\nmessage\nun", "Export;2027\ntext;foo\nun;a", "id,text\n\ufeffid,text\n1,un"]
)
def test_what_is_as_wide_as_the_header_may_still_be_no_row(saved, content):
    assert read_texts(saved("t.csv", content)) == ["un"]


def test_an_unknown_format_is_not_read_as_lines(saved):
    with pytest.raises(InputError, match="no known format"):
        read_texts(saved("t.xls", "<html><table></table></html>"))


def test_a_ticket_that_reads_like_a_column_name_is_not_the_header(saved):
    assert read_texts(saved("t.csv", "text,foo\nmessage,label\nb,c\n")) == ["message", "b"]


def test_commas_belong_to_the_text_in_a_file_of_one_column(saved):
    with open_rows(saved("t.csv", 'text\nBonjour, question\n""\n"a\nb"\nun; deux\n')) as rows:
        assert [row.text for row in rows] == ["Bonjour, question", None, "a\nb", "un; deux"]


def test_spaces_after_delimiters_do_not_hide_quotes(saved):
    assert read_texts(saved("t.csv", 'id, text\n1, "a, b"\n')) == ["a, b"]


def test_a_tsv_without_quoting_keeps_its_quotes(saved):
    assert read_texts(saved("t.tsv", 'text\tlabel\n"Urgent" dit-il\ta\n"ouvert\tb\n')) == ['"Urgent" dit-il', '"ouvert']


def test_repeated_headings_lose_no_cell(saved):
    path = saved("jira.csv", "Issue key,Summary,Comment,Comment,Labels,Labels,\nA-1,Panne,un,deux,bug,ui,x\n")
    with open_rows(path) as rows:
        (row,) = rows
    assert (row.id, row.text, list(row.cells.values())) == (
        "A-1",
        "Panne",
        ["A-1", "Panne", "un", "deux", "bug", "ui", "x"],
    )
    examples = read_examples(path, Columns(("Summary", "Comment")), multi_label=True)
    assert (examples.texts, examples.labels) == (["Panne\nun\ndeux"], [("bug", "ui")])


@pytest.mark.parametrize(
    ("body", "message"), [("a,b\nun, deux,c\n", "line 3 has 3 cells"), ('a,b\n"un,c\nd,e\n', "line 3 has an unmatched")]
)
def test_a_broken_line_is_refused_before_any_row_is_given(saved, body, message):
    with pytest.raises(InputError, match=message), open_rows(saved("t.csv", "text,label\n" + body)):
        pass


@pytest.mark.parametrize("content", ["text\nun".encode("utf-16-le"), b"\xd0\xcf\x11\xe0\xa1\xb1", b"\x1f\x8b\x08"])
def test_what_is_not_text_is_refused(saved, content):
    with pytest.raises(InputError, match="Save it as"):
        read_texts(saved("t.csv", content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.csv"):
        read_texts(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (FRENCH, TEXTS),
        ("text\nun\n", ["un"]),
        ('{"text": "un"}\n{"text": "deux"}', ["un", "deux"]),
        ('[{"text": "un"}]', ["un"]),
        ("Bonjour, question\nMerci, adieu\n", ["Bonjour, question", "Merci, adieu"]),
    ],
)
def test_the_format_of_standard_input_is_recognised(monkeypatch, content, texts):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert read_texts(Path("-")) == texts


def test_a_piped_table_with_unknown_columns_is_not_read_as_lines(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"foo,bar\nun,a\ndeux,b\n")))
    with pytest.raises(InputError, match="'foo', 'bar'"):
        read_texts(Path("-"))


def test_a_named_pipe_is_read(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[FRENCH.encode()], daemon=True).start()
    assert read_texts(path) == TEXTS
