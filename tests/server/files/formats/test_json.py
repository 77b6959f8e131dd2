import pytest

from affineur.errors import InputError
from affineur.files import open_rows, read_examples, read_texts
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


def test_nested_fields_are_named_by_their_path(saved):
    path = saved("t.json", {"issues": [{"key": "A-1", "fields": {"summary": "un", "type": {"name": "Bug"}}}]})
    with pytest.raises(InputError, match=r"no obvious label.*'fields\.type\.name'"):
        read_examples(path)
    examples = read_examples(path, Columns(("fields.summary",), label="fields.type.name"))
    assert (examples.texts, examples.labels) == (["un"], [("Bug",)])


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
