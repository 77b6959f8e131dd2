"""Parquet, a batch at a time."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from affineur.errors import InputError
from affineur.files.formats.class_labels import declared_classes
from affineur.files.formats.grid import unique_names
from affineur.files.names import first_line
from affineur.files.source import Source
from affineur.files.table import Cells, Table, as_text, row_size

_READ_ROWS = 256
_MAX_DEPTH = 48  # a list takes two of the 100 levels that Arrow reads
_GROUP_ROWS = 16_384
_GROUP_BYTES = 1 << 24


def read_parquet(source: Source) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    @contextmanager
    def readable() -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a damaged file fails in many ways: in Arrow, in its values and in its metadata
            problem = f"{source.name} is not readable as Parquet ({first_line(error)})"
            raise InputError(f"{problem}. Export it again.") from error

    def values(column: Any) -> list[Any]:
        if pa.types.is_timestamp(column.type) and column.type.unit == "ns":  # Python's dates stop at microseconds
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
        return list(column.to_pylist())

    def rows() -> Iterator[Cells]:
        with readable():
            for batch in file.iter_batches(_READ_ROWS, use_threads=False):
                yield from (dict(zip(names, row, strict=True)) for row in zip(*map(values, batch.columns), strict=True))

    with readable():
        # Without a buffer size, a whole row group is loaded at once, and that is often the whole file.
        file = pq.ParquetFile(source.file, buffer_size=1 << 20, pre_buffer=False)
        schema = file.schema_arrow
        names, _ = unique_names(schema.names)
        nested = tuple(path for each in schema for path in _paths(each.name, each.type))
        classes = declared_classes(schema.metadata)
    return Table(names, enumerate(rows(), 1), file.metadata.num_rows, "row", nested=nested, classes=classes)


def _paths(name: str, kind: Any) -> Iterator[str]:
    """Yield the dotted paths into a column's objects, through any lists."""
    import pyarrow as pa

    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        yield from _paths(name, kind.value_type)
    elif pa.types.is_struct(kind):
        for inner in kind:
            yield f"{name}.{inner.name}"
            yield from _paths(f"{name}.{inner.name}", inner.type)


@contextmanager
def write_parquet(file: BinaryIO, columns: Sequence[str]) -> Iterator[Callable[[Cells], object]]:
    """A column's type is known only after its last row, so groups of rows wait in a nameless temporary file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    types: dict[str, Any] = dict.fromkeys(columns, pa.null())
    group: list[Cells] = []
    size = groups = 0

    def flush() -> None:
        nonlocal size, groups
        values = {name: [cells.get(name) for cells in group] for name in columns}
        types.update({name: _widen(types[name], values[name]) for name in columns})
        pickle.dump(values, waiting)
        group.clear()
        size, groups = 0, groups + 1

    def write(cells: Cells) -> None:
        nonlocal size
        group.append(cells)
        size += row_size(cells)
        if len(group) == _GROUP_ROWS or size > _GROUP_BYTES:
            flush()

    def stored() -> Iterator[dict[str, list[Any]]]:
        waiting.seek(0)
        for _ in range(groups):
            yield pickle.load(waiting)

    with tempfile.TemporaryFile() as waiting:
        yield write
        flush()
        for values in stored():
            types.update({name: pa.string() for name in columns if not _fits(values[name], types[name])})
        schema = pa.schema({name: pa.string() if kind == pa.null() else kind for name, kind in types.items()})
        with pq.ParquetWriter(file, schema) as writer:
            for values in stored():
                writer.write_table(pa.table([_array(values[each.name], each.type) for each in schema], schema=schema))


def _widen(current: Any, values: list[Any]) -> Any:
    """Return a type for these values and the earlier ones: text, when they have none in common."""
    import pyarrow as pa

    try:
        found = pa.array([None if value == "" else value for value in values]).type
        schemas = [pa.schema({"": current}), pa.schema({"": found})]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.string()
    return common if _is_storable(common, _MAX_DEPTH) else pa.string()


def _is_storable(kind: Any, depth: int) -> bool:
    """Parquet cannot hold an empty object, and its readers refuse deep nesting."""
    import pyarrow as pa

    if pa.types.is_struct(kind) and not kind.num_fields:
        return False
    return depth > 0 and all(_is_storable(kind.field(at).type, depth - 1) for at in range(kind.num_fields))


def _fits(values: list[Any], kind: Any) -> bool:
    """Later rows may have widened the type to one that loses these values, as a float does a long id."""
    import pyarrow as pa

    try:
        if not pa.types.is_string(kind):
            _array(values, kind)
    except pa.ArrowException:
        return False
    return True


def _array(values: list[Any], kind: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_string(kind):
        return pa.array([None if v is None else as_text(v).encode(errors="backslashreplace") for v in values], kind)
    return pa.array([None if value == "" else value for value in values], kind)
