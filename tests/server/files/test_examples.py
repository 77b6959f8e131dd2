import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from affineur.errors import InputError
from affineur.files import read_examples, write_examples
from affineur.types import Columns, Examples


@pytest.fixture
def labels_of(saved):
    def read(cells, **options):
        return read_examples(saved("t.json", [{"text": "un", "label": cell} for cell in cells]), **options).labels

    return read


def test_spellings_merge_into_the_commonest(labels_of):
    found = labels_of(["carte  VOLÉE", "Carte volée ", "Carte volée", "carte\xa0vole\u0301e", "NA"])
    assert found == [("Carte volée",)] * 4 + [("NA",)]


def test_a_full_stop_makes_no_new_label(labels_of):
    assert labels_of(["retour", "retour", "Retour.", "ｒｅｔｏｕｒ"]) == [("retour",)] * 4
    assert labels_of(["Retour.", "A.", "A"], labels=["retour", "a", "a."]) == [("retour",), ("a.",), ("a",)]


def test_labels_take_the_models_spelling(labels_of):
    assert labels_of([" refund", "IT", "it"], labels=["Refund", "IT", "it"]) == [("Refund",), ("IT",), ("it",)]
    assert labels_of([0, 1.0, "1", "label_0"], labels=["LABEL_0", "LABEL_1"]) == [(f"LABEL_{n}",) for n in "0110"]
    assert labels_of(["0.0", "1.0"], labels=["0", "1"]) == [("0",), ("1",)]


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


LISTS = [["a", "b"], '["a", "b"]', "['a', 'b']", "['a' 'b']", "('a', 'b')", "{'a', 'b'}", "{a,b}", "[a, b]"]
LISTS += ["[np.str_('a'), np.str_('b')]", "(np.str_('a'), np.str_('b'))"]
SEPARATED = ["a|b", "a, B", "a;b;a", "a#b", "a;#b", "a\nb", "a\tb"]
OBJECTS = [
    [{"value": "a", "user_id": "x"}, {"value": "b", "status": "submitted"}, {"value": "c", "status": "discarded"}],
    [{"value": ["a", "b"]}],
    '[{"id": 4, "name": "a"}, {"id": 5, "name": "b"}]',
    {"a": 1.0, "b": True, "c": 0},
]


@pytest.mark.parametrize("cell", [*LISTS, *SEPARATED, *OBJECTS], ids=str)
def test_several_labels_need_a_multi_label_task(labels_of, cell):
    assert labels_of(["a", "b", cell], multi_label=True) == [("a",), ("b",), ("a", "b")]
    with pytest.raises(InputError, match=r"record 3 has several labels.*--multi-label"):
        labels_of(["a", "b", cell])


def test_a_blank_cell_is_unlabelled_and_an_empty_list_is_no_label(saved):
    examples = read_examples(saved("t.csv", "text,label\nun,a|b\ndeux,\ntrois, \nquatre,[]\n"), multi_label=True)
    assert (examples.texts, examples.labels) == (["un", "quatre"], [("a", "b"), ()])


def test_doccanos_separator_is_told_from_a_sign_in_a_name(labels_of):
    cells = ["compte", "compte#urgent", "C#", "C##urgent", "bug #2", "Lent, autre#compte", "Lent, autre"]
    assert labels_of(cells, multi_label=True) == [
        ("compte",),
        ("compte", "urgent"),
        ("C#",),
        ("C#", "urgent"),
        ("bug #2",),
        ("Lent, autre", "compte"),
        ("Lent, autre",),
    ]
    assert labels_of(["compte", "niveau#1"]) == [("compte",), ("niveau#1",)]
    with pytest.raises(InputError, match="several labels"):
        labels_of(["compte", "compte#urgent"])


@pytest.mark.parametrize("separator", [" ", "/", " + ", " & "])
def test_a_doubtful_separator_splits_only_into_labels_that_stand_alone(labels_of, separator, capsys):
    both, other = f"a{separator}b", f"a{separator}z"
    assert labels_of(["a", "b", both, other], multi_label=True)[2:] == [("a", "b"), (other,)]
    assert labels_of(["a", "b", both])[2] == (both,)
    assert not capsys.readouterr().err
    labels_of(["a", other], multi_label=True)
    assert "no row has several labels" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cell",
    [
        {"id": 1},
        {"name": "Sorte", "value": "a"},
        [{"label": "a", "score": 0.9}, {"label": "b", "score": 0.1}],
        [{"label": "PER", "start": 0, "end": 2}],
        [[0, 2, "PER"]],
        {"value": {"a": "b"}},
        [0, 1, 0],
        "[0 1 0]",
    ],
    ids=str,
)
def test_what_is_not_plainly_a_label_is_refused(labels_of, cell):
    with pytest.raises(InputError, match="record 2: 'label' holds"):
        labels_of(["a", cell], multi_label=True)


def test_the_key_of_a_label_can_be_named(saved):
    path = saved("t.json", [{"text": "un", "tags": [{"name": "Sorte", "value": "a"}, {"name": "Aire", "value": "b"}]}])
    assert read_examples(path, Columns(label="tags.value"), multi_label=True).labels == [("a", "b")]


def test_argillas_records_need_no_options(saved):
    records = [{"fields": {"text": "un"}, "responses": {"label": [{"value": "a", "user_id": who} for who in "xy"]}}]
    examples = read_examples(saved("t.json", [*records, {"fields": {"text": "deux"}, "responses": {}}]))
    assert (examples.texts, examples.labels) == (["un"], [("a",)])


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
    label = st.sampled_from(["a", "b", "a,b", "c|d", "007", "=x", "[1]", "NA", "a b", "a#b", "('a',)"])
    labels = st.lists(label, max_size=3, unique=True).map(tuple) if multi_label else st.tuples(label)
    rows = data.draw(st.lists(st.tuples(TEXT | st.tuples(TEXT, TEXT) if columns.pair else TEXT, labels), min_size=1))
    examples = Examples([text for text, _ in rows], [each for _, each in rows], columns)
    write_examples(path := tmp_path / f"t.{extension}", examples)
    assert read_examples(path, multi_label=multi_label, remembered=columns) == examples
    unaided = read_examples(path, multi_label=multi_label)
    assert (unaided.texts, unaided.labels) == (examples.texts, examples.labels)
