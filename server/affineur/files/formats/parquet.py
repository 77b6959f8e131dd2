"""Parquet, a batch at a time, with the class names that Hugging Face's `datasets` stores in its metadata."""

import json
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, BinaryIO

from affineur.errors import InputError
from affineur.files.header import unique_names
from affineur.files.input_file import InputFile
from affineur.files.names import first_line
from affineur.files.table import Cells, Table, WriteRow, as_text, row_size

_READ_ROWS = 256
_MAX_DEPTH = 48  # a list takes two of the 100 levels that Arrow reads
_GROUP_ROWS = 16_384
_GROUP_BYTES = 1 << 24


def read_parquet(file: InputFile) -> Table:
    """Stream every column. Cells keep their types, lists and objects included."""
    import pyarrow.parquet as pq

    with _explaining_damage(file):
        # Without a buffer size, a whole row group is loaded at once, and that is often the whole file.
        reader = pq.ParquetFile(file.binary, buffer_size=1 << 20, pre_buffer=False)
        schema = reader.schema_arrow
        names, _ = unique_names(schema.names)
        nested = tuple(path for column in schema for path in _paths(column.name, column.type))
        classes = _declared_classes(schema.metadata)

    def rows() -> Iterator[Cells]:
        with _explaining_damage(file):
            for batch in reader.iter_batches(_READ_ROWS, use_threads=False):
                columns = map(_python_values, batch.columns)
                for row in zip(*columns, strict=True):
                    yield dict(zip(names, row, strict=True))

    total = reader.metadata.num_rows
    return Table(names, enumerate(rows(), 1), total=total, unit="row", nested=nested, classes=classes)


@contextmanager
def _explaining_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged file fails in many ways: in Arrow, in its values and in its metadata
        raise InputError(f"{file.name} is not readable as Parquet ({first_line(error)}). Export it again.") from error


def _python_values(column: Any) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":  # Python's dates stop at microseconds
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return list(column.to_pylist())


def _paths(name: str, arrow_type: Any) -> Iterator[str]:
    """Yield the dotted paths into a column's objects, through any lists."""
    import pyarrow as pa

    if pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type):
        yield from _paths(name, arrow_type.value_type)
    elif pa.types.is_struct(arrow_type):
        for inner in arrow_type:
            yield f"{name}.{inner.name}"
            yield from _paths(f"{name}.{inner.name}", inner.type)


def _declared_classes(metadata: dict[bytes, bytes] | None) -> dict[str, tuple[str, ...]]:
    """Return the class names of each ClassLabel, by column or dotted path. The cells hold only their numbers."""
    if not metadata or b"huggingface" not in metadata:
        return {}
    description = json.loads(metadata[b"huggingface"])
    return dict(_class_labels(description.get("info", {}).get("features"), ()))


def _class_labels(feature: Any, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(feature, list):
        for inner in feature:
            yield from _class_labels(inner, path)
    elif not isinstance(feature, dict):
        return
    elif feature.get("_type") == "ClassLabel":
        yield ".".join(path), tuple(map(str, feature["names"]))
    elif isinstance(feature.get("_type"), str):  # List, LargeList and Sequence hold a feature
        yield from _class_labels(feature.get("feature"), path)
    else:
        for name, inner in feature.items():
            yield from _class_labels(inner, (*path, name))


@contextmanager
def write_parquet(binary: BinaryIO, columns: Sequence[str]) -> Iterator[WriteRow]:
    """Yield a function that writes a row. A column whose values share no type is written as text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tempfile.TemporaryFile() as temporary:
        groups = _RowGroups(temporary, columns)
        yield groups.add
        groups.flush()
        schema = groups.schema()
        with pq.ParquetWriter(binary, schema) as writer:
            for group in groups:
                arrays = [_array(group[column.name], column.type) for column in schema]
                writer.write_table(pa.table(arrays, schema=schema))


class _RowGroups:
    """Groups of rows that wait in a temporary file, since a column's type is known only after its last row."""

    def __init__(self, temporary: IO[bytes], columns: Sequence[str]) -> None:
        import pyarrow as pa

        self._temporary = temporary
        self._types: dict[str, Any] = dict.fromkeys(columns, pa.null())
        self._stored = 0
        self._rows: list[Cells] = []  # of the group that is being filled
        self._bytes = 0

    def add(self, cells: Cells) -> None:
        self._rows.append(cells)
        self._bytes += row_size(cells)
        if len(self._rows) == _GROUP_ROWS or self._bytes > _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        """Store the rows in hand as one group."""
        group = {name: [cells.get(name) for cells in self._rows] for name in self._types}
        self._types = {name: _widen(arrow_type, group[name]) for name, arrow_type in self._types.items()}
        pickle.dump(group, self._temporary)
        self._stored += 1
        self._rows = []
        self._bytes = 0

    def schema(self) -> Any:
        """Return types that hold every stored value."""
        import pyarrow as pa

        types = dict(self._types)
        for group in self:
            for name, values in group.items():
                if types[name] == pa.null() or not _fits(values, types[name]):
                    types[name] = pa.string()
        return pa.schema(types)

    def __iter__(self) -> Iterator[dict[str, list[Any]]]:
        """Yield each stored group, as its values by column."""
        self._temporary.seek(0)
        for _ in range(self._stored):
            yield pickle.load(self._temporary)


def _widen(current: Any, values: list[Any]) -> Any:
    """Return a type for these values and the earlier ones: text, when they have none in common."""
    import pyarrow as pa

    try:
        found = pa.array([None if value == "" else value for value in values]).type
        schemas = [pa.schema({"": current}), pa.schema({"": found})]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException, OverflowError, UnicodeError:
        return pa.string()
    return common if _is_storable(common, _MAX_DEPTH) else pa.string()


def _is_storable(arrow_type: Any, depth: int) -> bool:
    """Parquet cannot hold an empty object, and its readers refuse deep nesting."""
    import pyarrow as pa

    if depth == 0 or (pa.types.is_struct(arrow_type) and not arrow_type.num_fields):
        return False
    return all(_is_storable(arrow_type.field(index).type, depth - 1) for index in range(arrow_type.num_fields))


def _fits(values: list[Any], arrow_type: Any) -> bool:
    """Later rows may have widened the type to one that loses these values, as a float does a long id."""
    import pyarrow as pa

    try:
        if not pa.types.is_string(arrow_type):
            _array(values, arrow_type)
    except pa.ArrowException:
        return False
    return True


def _array(values: list[Any], arrow_type: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_string(arrow_type):
        encoded = [None if value is None else as_text(value).encode(errors="backslashreplace") for value in values]
        return pa.array(encoded, arrow_type)
    return pa.array([None if value == "" else value for value in values], arrow_type)
