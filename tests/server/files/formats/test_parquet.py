import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from affineur.errors import InputError
from affineur.files import open_rows, read_examples, write_rows
from affineur.files.class_order import class_names
from affineur.files.formats import parquet
from affineur.types import Columns

CLASS_LABEL = {"names": ["retour", "compte", "panne"], "_type": "ClassLabel"}


@pytest.fixture
def dataset(tmp_path):
    """Save labels as the `datasets` library does, with their feature in the metadata."""

    def save(feature, labels):
        table = pa.table({"text": [f"texte {row}" for row in range(len(labels))], "sorte": labels})
        features = {"text": {"dtype": "string", "_type": "Value"}, "sorte": feature}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "t.parquet")
        return tmp_path / "t.parquet"

    return save


def test_class_numbers_take_their_names_and_keep_their_order(dataset):
    examples = read_examples(dataset(CLASS_LABEL, [2, -1, 0, 1, None]))
    assert examples.texts == ["texte 0", "texte 2", "texte 3"]
    assert examples.labels == [("panne",), ("retour",), ("compte",)]
    assert class_names(examples) == CLASS_LABEL["names"]


@pytest.mark.parametrize(
    "feature", [[CLASS_LABEL], *({"feature": CLASS_LABEL, "_type": kind} for kind in ("List", "LargeList", "Sequence"))]
)
def test_class_numbers_are_named_inside_lists(dataset, feature):
    examples = read_examples(dataset(feature, [[0, 2], [], [-1], None]), multi_label=True)
    assert examples.labels == [("retour", "panne"), ()]


def test_class_numbers_are_named_inside_objects(dataset):
    path = dataset({"feature": {"k": CLASS_LABEL}, "_type": "List"}, [[{"k": 1}]])
    assert read_examples(path, Columns(label="sorte.k")).labels == [("compte",)]


@pytest.mark.parametrize("labels", [["0", "1", "2"], ["LABEL_0", "LABEL_1", "LABEL_2"]])
def test_a_model_with_numbered_classes_is_given_the_numbers(dataset, labels):
    assert read_examples(dataset(CLASS_LABEL, [2, -1, 0]), labels=labels).labels == [(labels[2],), (labels[0],)]


def test_a_number_with_no_name_is_refused(dataset):
    with pytest.raises(InputError, match="row 2: 'sorte' holds the class '3', but the file names 3"):
        read_examples(dataset(CLASS_LABEL, [0, 3]))


def test_a_copy_keeps_values_and_their_kinds(tmp_path):
    day = datetime(2027, 1, 2)
    columns = {"id": [7, None], "text": ["un", ""], "tags": [["a"], []], "by": [{"name": "a"}, None]}
    table = pa.table({**columns, "at": pa.array([day, day], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "in.parquet")
    with open_rows(tmp_path / "in.parquet") as rows, write_rows(tmp_path / "out.parquet", rows.names) as write:
        for row in rows:
            write(row.cells)
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {**columns, "at": [day, day]}


def test_a_column_may_change_type_in_its_last_row(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_ROWS", 1)
    first = {"id": 7, "late": None, "score": 1, "meta": {"b": 1}, "tags": [], "empty": {}}
    last = {"id": "T-8", "late": True, "score": 0.5, "meta": {"a": "x", "b": 2}, "tags": ["a"], "empty": {}}
    with write_rows(tmp_path / "t.parquet", list(first)) as write:
        write(first)
        write(last)
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == [
        {**first, "id": "7", "meta": {"a": None, "b": 1}, "empty": "{}"},
        {**last, "empty": "{}"},
    ]


@pytest.mark.parametrize("group_rows", [1, 2])
def test_a_list_of_objects_may_have_a_field_that_is_always_null(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr(parquet, "_GROUP_ROWS", group_rows)
    rows = [{"notes": [{"by": None, "size": 1}] * 3}, {"notes": [{"by": None, "size": 0.5}] * 3}]
    with write_rows(tmp_path / "t.parquet", ["notes"]) as write:
        for row in rows:
            write(row)
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == rows


def test_a_wider_type_loses_no_earlier_value(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_ROWS", 1)
    with write_rows(tmp_path / "t.parquet", ["id", "price"]) as write:
        write({"id": 2**60 + 1, "price": 1})
        write({"id": 0.5, "price": Decimal("1.25")})
    assert pq.read_table(tmp_path / "t.parquet").to_pydict() == {"id": [str(2**60 + 1), "0.5"], "price": [1, 1.25]}
