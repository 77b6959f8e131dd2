import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from affineur.errors import InputError
from affineur.files import read_examples, write_examples
from affineur.texts import Columns, Examples


@pytest.fixture
def labels_of(saved):
    def read(cells, **options):
        return read_examples(saved("t.json", [{"text": "un", "label": cell} for cell in cells]), **options).labels

    return read


def test_spellings_merge_into_the_commonest(labels_of):
    found = labels_of(["carte  VOLÉE", "Carte volée ", "Carte volée", "carte\xa0vole\u0301e", "NA"])
    assert found == [("Carte volée",)] * 4 + [("NA",)]


def test_labels_take_the_models_spelling(labels_of):
    assert labels_of([" refund", "IT", "it"], labels=["Refund", "IT", "it"]) == [("Refund",), ("IT",), ("it",)]
    assert labels_of([0, 1.0, "1", "label_0"], labels=["LABEL_0", "LABEL_1"]) == [(f"LABEL_{n}",) for n in "0110"]


def test_unknown_labels_are_an_error_that_lists_both_sets(labels_of):
    with pytest.raises(InputError, match=r"record 2: 'autre'.*'0', 'autre'.*'LABEL_0', 'LABEL_1'.*--labels"):
        labels_of([0, "autre"], labels=["LABEL_0", "LABEL_1"])


def test_incomplete_rows_are_counted_in_one_note(saved, capsys):
    assert read_examples(saved("t.csv", "text,label\nun,a\n ,a\ndeux,\ntrois, \n")).texts == ["un"]
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("left out 3 of 4 rows, 1 with no text and 2 with no label.")


@pytest.mark.parametrize("content", ["", "text,label\n", "text,label\nun,\n"])
def test_a_file_without_examples_is_an_error(saved, content):
    with pytest.raises(InputError, match=r"is empty|no row"):
        read_examples(saved("t.csv", content))


@pytest.mark.parametrize("cell", [["a", "b"], '["a", "b"]', "['a', 'b']", "a|b", "a, B", "a;b;a"])
def test_several_labels_need_a_multi_label_task(labels_of, cell):
    assert labels_of(["a", "b", "", [], None, cell], multi_label=True) == [("a",), ("b",), (), (), ("a", "b")]
    with pytest.raises(InputError, match=r"record 3 has several labels.*--multi-label"):
        labels_of(["a", "b", cell])


def test_a_comma_may_be_part_of_one_label(labels_of):
    assert labels_of(["Compte", "Compte, autre", "[VIP]"]) == [("Compte",), ("Compte, autre",), ("[VIP]",)]
    assert labels_of(["a, b", "a, b|c"], labels=["a, b", "c"], multi_label=True) == [("a, b",), ("a, b", "c")]


TEXT = st.text("aé😡 \n\r\t\x01\"',;|=+-@[{\\0", min_size=1, max_size=8).filter(str.strip)
COLUMNS = [
    Columns(("text",), label="label"),
    Columns(("Objet", "Corps"), label="Catégorie"),
    Columns(("subject", "text"), label="foo"),
    Columns(("foo",), "bar", "baz"),
    Columns(("fields.summary", "fields.description"), label="fields.type.name"),
]


@pytest.mark.parametrize("extension", ["csv", "tsv", "json", "jsonl", "xlsx", "parquet"])
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), columns=st.sampled_from(COLUMNS), multi_label=st.booleans())
def test_written_examples_read_back_the_same(tmp_path, extension, data, columns, multi_label):
    label = st.sampled_from(["a", "b", "a,b", "c|d", "007", "=x", "[1]", "NA"])
    labels = st.lists(label, max_size=3, unique=True).map(tuple) if multi_label else st.tuples(label)
    rows = data.draw(st.lists(st.tuples(TEXT | st.tuples(TEXT, TEXT) if columns.pair else TEXT, labels), min_size=1))
    examples = Examples([text for text, _ in rows], [each for _, each in rows], columns)
    write_examples(path := tmp_path / f"t.{extension}", examples)
    assert read_examples(path, multi_label=multi_label, remembered=columns) == examples
    unaided = read_examples(path, multi_label=multi_label)
    assert (unaided.texts, unaided.labels) == (examples.texts, examples.labels)
