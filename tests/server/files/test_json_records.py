import pytest

from affineur.errors import InputError
from affineur.files import open_rows, read_examples, read_texts
from affineur.texts import Columns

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
    with pytest.raises(InputError, match=r"'fields\.summary'"):
        read_texts(path)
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
