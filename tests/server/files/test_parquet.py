from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq

from affineur.files import open_rows, parquet, write_rows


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
