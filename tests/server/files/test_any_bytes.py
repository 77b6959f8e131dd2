"""Any bytes give rows, or one clear error.

AFFINEUR_TEST_EXAMPLES sets how many files each test tries, and draws a fresh seed.
"""

import csv
import io
import json
import os
import warnings
import zipfile
from contextlib import contextmanager
from datetime import datetime
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from affineur.errors import AffineurError
from affineur.files import open_rows, read_examples, write_rows
from affineur.text.validation import text_problem
from affineur.types import Columns

fuzzed = settings(
    max_examples=int(os.environ.get("AFFINEUR_TEST_EXAMPLES", "20")),
    derandomize="AFFINEUR_TEST_EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

ROWS = [["id", "text", "label"], [7, 'Où est "mon" colis,\nsvp ?', "a"], [8.5, "=1+1", "['a', 'b']"], [9, "", "a#b"]]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
RICH_TEXT = {"type": "doc", "content": [{"type": "date", "attrs": {"timestamp": "1"}}, {"type": "text", "text": "un"}]}
ANNOTATION = {"id": 1, "result": [{"from_name": "sorte", "value": {"choices": ["a"]}}]}
DOCUMENTS = [
    RECORDS,
    ROWS,
    {"columns": ROWS[0], "data": ROWS[1:]},
    {"text": {"0": "un", "1": "deux"}, "label": {"0": 1, "1": [{"value": "a"}]}},
    {"0": RECORDS[0], "1": RECORDS[1]},
    {"issues": [{"key": "A-1", "fields": {"description": RICH_TEXT, "labels": ["a"]}}]},
    [{"id": 1, "data": {"text": "un"}, "annotations": [ANNOTATION]}],
]
FEATURES = {"info": {"features": {"label": {"_type": "List", "feature": {"_type": "ClassLabel", "names": ["a", "b"]}}}}}

SUFFIXES = ["", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx", ".parquet"]
COLUMNS = st.sampled_from(
    [Columns(), Columns(("column 2",), label="column 1"), Columns(("text",), "id", "label.value")]
)
TOKENS = [
    *"\"',;|\t\r\n\0[]{}:#\\<>&/-.0 é\ufeff",
    "\\ud83d",
    "\\u0000",
    "1e999",
    "e" + "9" * 30,
    "9" * 5000,
    "[" * 200,
    "null",
    "NaN",
]
PIECES = st.binary(max_size=4) | st.sampled_from([token.encode() for token in TOKENS])
KEYS = "text label id data columns fields annotations result value choices type content attrs status 0 1 a.b item"
WORDS = st.sampled_from([*KEYS.split(), "", "doc", "date", "ClassLabel", "_type", "names", "\ud83d", "²", "{1, 2}"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


def delimited(delimiter, rows):
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
    return stream.getvalue()


TEXT_FILES = [
    (".csv", delimited(",", ROWS).encode()),
    (".csv", delimited(";", ROWS[1:]).encode("cp1252")),
    (".txt", delimited("\t", [["Export"], *ROWS]).encode("utf-16")),
    (".txt", b"__label__a un\n__label__a __label__b deux\n"),
    (".jsonl", "\n".join(map(json.dumps, RECORDS)).encode()),
    (".jsonl", "\n".join(map(json.dumps, ROWS)).encode()),
    *((".json", json.dumps(document).encode()) for document in DOCUMENTS),
]


@cache
def workbook():
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2027, 1, 2)})
        sheet = book.add_worksheet()
        for number, row in enumerate(ROWS):
            sheet.write_row(number, 0, row)
        sheet.write_datetime("A4", datetime(2027, 1, 2), book.add_format({"num_format": "yyyy-mm-dd"}))
    return file.getvalue()


def parquet(features):
    columns = {
        "id": [datetime(2027, 1, 2), None],
        "text": ["un", "deux"],
        "label": [[0], [1, -1]],
        "x": [{"a": 1}, None],
    }
    table = pa.table(columns).replace_schema_metadata({"huggingface": json.dumps(features)})
    pq.write_table(table, file := io.BytesIO(), compression="none")
    return file.getvalue()


@st.composite
def damaged(draw, content):
    """Overwrite, insert, delete or repeat a few bytes, or cut the end."""
    random = draw(st.randoms(use_true_random=True))  # Hypothesis' integers would favour the first bytes
    for piece in draw(st.lists(PIECES, min_size=1, max_size=3)):
        start = random.randrange(len(content) + 1)
        end = start + random.choice([0, 1, len(piece), len(piece), len(piece), 20, -20, len(content)])
        content = content[:start] + piece + content[max(end, 0) :]
    return content


@st.composite
def altered(draw, value):
    """Replace one part of a JSON value by any other."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 5)) == 5:
        return draw(VALUES)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = draw(altered(value[key]))
    return copy


@contextmanager
def at_most_one_clear_error(path):
    message = None
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
    except AffineurError as error:
        message = str(error)
    assert not [each.message for each in caught if each.category is not ResourceWarning]
    assert message is None or (str(path) in message and "\n" not in message and len(message) < 20_000)


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr("affineur.files.formats.parquet._GROUP_ROWS", 2)

    def read(data, suffix, content):
        (path := tmp_path / f"in{suffix}").write_bytes(content)
        columns = data.draw(COLUMNS)
        with at_most_one_clear_error(path):
            examples = read_examples(path, columns, multi_label=data.draw(st.booleans()))
            assert not any(map(text_problem, examples.texts))
        copy = tmp_path / data.draw(st.sampled_from(["out.jsonl", "out.csv", "out.parquet", "out.xlsx"]))
        with (
            at_most_one_clear_error(path),
            open_rows(path, columns) as rows,
            write_rows(copy, rows.names, rows.layout) as write,
        ):
            for row in rows:
                assert (row.text is None) != (row.problem is None)
                write(row.cells)

    return read


@fuzzed
@given(data=st.data(), suffix=st.sampled_from(SUFFIXES), pieces=st.lists(PIECES | st.binary(), max_size=20))
def test_random_bytes(check, data, suffix, pieces):
    check(data, suffix, b"".join(pieces))


@fuzzed
@given(data=st.data(), file=st.sampled_from(TEXT_FILES), piped=st.booleans())
def test_damaged_text_files(check, data, file, piped):
    suffix, content = file
    check(data, "" if piped else suffix, data.draw(damaged(content)))


@fuzzed
@given(data=st.data(), document=st.sampled_from(DOCUMENTS).flatmap(altered), as_lines=st.booleans())
def test_json_of_any_shape(check, data, document, as_lines):
    if as_lines and isinstance(document, list):
        check(data, ".jsonl", "\n".join(map(json.dumps, document)).encode())
    else:
        check(data, ".json", json.dumps(document).encode())


@fuzzed
@given(data=st.data(), label=VALUES, spell=st.sampled_from([json.dumps, ascii]))
def test_any_label_cell(check, data, label, spell):
    content = delimited(",", [["text", "label"], ["un", spell(label)]]).encode()
    check(data, ".csv", data.draw(st.just(content) | damaged(content)))


@fuzzed
@given(data=st.data(), part=st.sampled_from(["sheet1.xml", "sharedStrings.xml", "styles.xml", "workbook.xml", None]))
def test_damaged_workbooks(check, data, part):
    """Damage to the archive seldom gets past its checksums, so its parts are damaged too."""
    if part is None:
        return check(data, ".xlsx", data.draw(damaged(workbook())))
    with zipfile.ZipFile(io.BytesIO(workbook())) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, data.draw(damaged(source.read(name))) if name.endswith(part) else source.read(name))
    return check(data, ".xlsx", file.getvalue())


@fuzzed
@given(data=st.data())
def test_damaged_parquet(check, data):
    check(data, ".parquet", data.draw(damaged(parquet(FEATURES)) | altered(FEATURES).map(parquet)))
