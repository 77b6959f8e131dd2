import tracemalloc

import pytest

from affineur.errors import InputError
from affineur.files import open_rows, read_examples, read_texts, write_rows
from affineur.files.formats.json_values import MAX_DEPTH
from affineur.types import Columns

TICKETS = [{"id": "007", "text": "déjà", "notes": [{"by": "a"}]}, {"id": 10**25, "text": "null"}]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        TICKETS,
        {"count": 2, "description": "export", "tags": ["x"], "demandes": TICKETS},
        {"users": [{"name": "a"}], "tickets": TICKETS},
        {"response": {"items": TICKETS}},
        f'{{"id": "007", "text": "déjà"}}\n\n{{"id": {10**25}, "text": "null"}}\n',
    ],
)
def test_records_are_found_wherever_the_list_is(saved, content, encoding):
    with open_rows(saved("t.json", content, encoding)) as rows:
        assert [(row.id, row.text) for row in rows] == [("007", "déjà"), (str(10**25), "null")]


@pytest.mark.parametrize("content", [["un", None, "deux"], {"texts": ["un", "deux"]}])
def test_a_list_of_strings_is_a_list_of_texts(saved, content):
    assert read_texts(saved("t.json", content)) == ["un", "deux"]


def test_a_key_may_first_appear_in_the_last_record(saved):
    path = saved("t.jsonl", '{"text": "a"}\n' * 2000 + '{"text": "b", "label": "x"}')
    assert read_examples(path).texts == ["b"]


def test_nested_fields_are_named_by_their_path(saved):
    path = saved("t.json", {"issues": [{"key": "A-1", "fields": {"summary": "un", "type": {"name": "Bug"}}}]})
    with pytest.raises(InputError, match=r"no obvious label.*'fields\.type\.name'"):
        read_examples(path)
    examples = read_examples(path, Columns(("fields.summary",), label="fields.type.name"))
    assert (examples.texts, examples.labels) == (["un"], [("Bug",)])


def test_a_row_without_a_usable_text_says_why(saved):
    with open_rows(saved("t.jsonl", '{"text": NaN}\n{}\n{"text": ["a"]}\n{"text": 404}')) as rows:
        found = [row.text or row.problem for row in rows]
    assert found == ["the text is empty", "the text is empty", "'text' holds a list or an object, not a text", "404"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"text": "a"}\n{"text": ', "line 2 is not JSON"),
        ("t.json", '[{"text": "a"}, {"text": ', "not valid JSON at record 2"),
        ("t.json", [{"text": "a"}, 3], "record 2 should be an object"),
        ("t.json", {"train": TICKETS, "test": TICKETS}, "several lists: 'train', 'test'"),
    ],
)
def test_bad_json_is_refused_with_its_place(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        read_texts(saved(name, content))


@pytest.mark.parametrize("number", ["9" * 5000, "1e" + "9" * 50], ids=len)
def test_a_huge_number_is_refused_unless_it_is_text(saved, number):
    with pytest.raises(InputError, match="huge"):
        read_texts(saved("t.json", f'[{{"text": {number}}}]'))
    assert read_texts(saved("t.json", [{"text": number}])) == [number]


ROWS = [["un", "a", [{"by": "x"}]], ["deux", "b", []]]
NAMES = ["text", "label", "notes"]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def by_column(*index):
    return {name: {key: record[name] for key, record in zip(index, RECORDS, strict=True)} for name in NAMES}


@pytest.mark.parametrize(
    "frame",
    [
        pytest.param(by_column("5", "3"), id="columns"),
        pytest.param(by_column("T-5", "T-3"), id="columns, by id"),
        pytest.param(by_column("5", "3") | {"notes": {"3": "x"}}, id="columns, with a cell missing"),
        pytest.param(dict(zip(["5", "3"], RECORDS, strict=True)), id="index"),
        pytest.param(dict(zip(["T-5", "T-3"], RECORDS, strict=True)), id="index, by id"),
        pytest.param({"columns": NAMES, "index": [5, 3], "data": ROWS}, id="split"),
        pytest.param({"schema": {"fields": [{"name": "text"}], "primaryKey": ["i"]}, "data": RECORDS}, id="table"),
        pytest.param({name: [record[name] for record in RECORDS] for name in NAMES}, id="list"),
        pytest.param({"texts": ["un", "deux"], "labels": ["a", "b"]}, id="two lists"),
        pytest.param([NAMES, *ROWS], id="values under a header"),
        pytest.param({"range": "A1:C3", "values": [NAMES, *ROWS]}, id="Google Sheets"),
    ],
)
def test_a_data_frame_gives_its_rows_in_any_layout(saved, frame):
    examples = read_examples(saved("t.json", frame))
    assert (examples.texts, examples.labels) == (["un", "deux"], [("a",), ("b",)])


@pytest.mark.parametrize(
    "series",
    [
        {"5": "un", "3": "deux"},
        {"text": {"5": "un", "3": "deux"}},
        {"name": "text", "index": [5, 3], "data": ["un", "deux"]},
        {"texts": ["un", "deux"], "labels": ["a", "b", "c"]},
    ],
)
def test_one_column_gives_its_texts(saved, series):
    assert read_texts(saved("t.json", series)) == ["un", "deux"]


@pytest.mark.parametrize("others", [{}, {"audit": {"by": "x"}}, {"count": 1}])
def test_one_nested_record_is_no_data_frame(saved, others):
    path = saved("t.json", {"ticket": {"subject": "un", "description": "deux"}, **others})
    assert read_texts(path, Columns(("ticket.description",))) == ["deux"]


def node(kind, *content, **attributes):
    children = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    return {"type": kind, "content": children, "attrs": attributes}


def test_jiras_rich_text_reads_as_it_is_shown(saved):
    greeting = ["Bonjour ", node("mention", id="7", text="@Léa"), node("hardBreak"), "co", "lis "]
    inline = [node("emoji", shortName=":box:"), node("status", text=" PERDU "), node("date", timestamp="1798761600000")]
    description = node(
        "doc",
        node("paragraph", *greeting, *inline),
        node("bulletList", node("listItem", node("paragraph", "un")), node("listItem", node("paragraph", "deux"))),
        node("table", node("tableRow", node("tableCell", node("paragraph", node("inlineCard", url="a.example"))))),
        node("mediaSingle", node("media", url="b.example")),
        node("expand", node("codeBlock", "x = 1"), title="Trace"),
        node("taskList", node("taskItem", "rappeler"), node("taskList", node("taskItem", "demain"))),
    )
    issues = [{"fields": {"description": each}} for each in (description, node("doc"), None)]
    with open_rows(saved("t.json", {"issues": issues})) as rows:
        assert [row.text for row in rows] == [
            "Bonjour @Léa\ncolis :box: PERDU 2027-01-01\nun\ndeux\na.example\nTrace\nx = 1\nrappeler\ndemain",
            None,
            None,
        ]


def nested(depth):
    return '{"text": "un", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 990, 30_000])
@pytest.mark.parametrize(("name", "shape"), [("t.json", "[%s]"), ("t.json", '{"data": [%s]}'), ("t.jsonl", "%s")])
def test_deep_nesting_is_refused_in_little_memory(saved, name, shape, depth):
    path = saved(name, shape % nested(depth))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="nested over 100 levels"):
            read_texts(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("extension", ["csv", "jsonl", "xlsx", "parquet"])
def test_the_deepest_record_can_be_copied(saved, tmp_path, extension):
    copy = tmp_path / f"copy.{extension}"
    with open_rows(saved("t.jsonl", nested(MAX_DEPTH))) as rows, write_rows(copy, rows.names) as write:
        write(next(iter(rows)).cells)
    assert read_texts(copy) == ["un"]
