import pytest

from affineur.files import open_rows, read_examples, read_texts
from affineur.types import Columns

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
        {"text": {"T-5": "un", "T-3": "deux"}},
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


@pytest.mark.parametrize(
    "frame",
    [
        by_column("T-5", "T-3"),
        dict(zip(["T-5", "T-3"], RECORDS, strict=True)),
        {"columns": NAMES, "index": ["T-5", "T-3"], "data": ROWS},
    ],
    ids=["columns", "index", "split"],
)
def test_a_frame_keeps_its_index(saved, frame):
    with open_rows(saved("t.json", frame)) as rows:
        assert [row.cells["index"] for row in rows] == ["T-5", "T-3"]
