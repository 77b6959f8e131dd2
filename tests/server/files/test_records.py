import tracemalloc

import pytest

from affineur.errors import InputError
from affineur.files import open_rows, read_examples, read_texts, write_rows
from affineur.files.records import MAX_DEPTH


def test_a_key_may_first_appear_in_the_last_record(saved):
    path = saved("t.jsonl", '{"text": "a"}\n' * 2000 + '{"text": "b", "label": "x"}')
    assert read_examples(path).texts == ["b"]


def test_a_row_without_a_usable_text_says_why(saved):
    with open_rows(saved("t.jsonl", '{"text": NaN}\n{}\n{"text": ["a"]}\n{"text": 404}')) as rows:
        found = [row.text or row.problem for row in rows]
    assert found == ["the text is empty", "the text is empty", "'text' holds a list or an object, not a text", "404"]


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
