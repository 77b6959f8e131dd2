"""Parquet, a batch at a time."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from affineur.errors import InputError
from affineur.files.grid import unique_names
from affineur.files.source import Source
from affineur.files.table import Cells, Table, as_text

_READ_ROWS = 256
_GROUP_ROWS = 16_384
_GROUP_CHARACTERS = 1 << 24


def read_parquet(source: Source) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    @contextmanager
    def readable() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"{source.name} is not readable as Parquet ({error}). Export it again.") from error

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
    nested = tuple(
        f"{each.name}.{inner.name}" for each in schema if pa.types.is_struct(each.type) for inner in each.type
    )
    return Table(names, enumerate(rows(), 1), file.metadata.num_rows, "row", nested=nested)


@contextmanager
def write_parquet(file: BinaryIO, columns: Sequence[str]) -> Iterator[Callable[[Cells], object]]:
    """A column's type is known only after its last row, so groups of rows wait in a nameless temporary file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    types: dict[str, Any] = dict.fromkeys(columns, pa.null())
    group: list[Cells] = []
    characters = groups = 0

    def flush() -> None:
        nonlocal characters, groups
        values = {name: [cells.get(name) for cells in group] for name in columns}
        types.update({name: _widen(types[name], values[name]) for name in columns})
        pickle.dump(values, waiting)
        group.clear()
        characters, groups = 0, groups + 1

    def write(cells: Cells) -> None:
        nonlocal characters
        group.append(cells)
        characters += sum(len(value) for value in cells.values() if isinstance(value, str))
        if len(group) == _GROUP_ROWS or characters > _GROUP_CHARACTERS:
            flush()

    with tempfile.TemporaryFile() as waiting:
        yield write
        flush()
        waiting.seek(0)
        schema = pa.schema({name: pa.string() if kind == pa.null() else kind for name, kind in types.items()})
        with pq.ParquetWriter(file, schema) as writer:
            for _ in range(groups):
                arrays = [_array(values, schema.field(name).type) for name, values in pickle.load(waiting).items()]
                writer.write_table(pa.table(arrays, schema=schema))


def _widen(current: Any, values: list[Any]) -> Any:
    """Return a type for these values and the earlier ones: text, when they have none in common."""
    import pyarrow as pa

    try:
        found = pa.array([None if value == "" else value for value in values]).type
        schemas = [pa.schema({"": current}), pa.schema({"": found})]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.string()
    return pa.string() if "struct<>" in str(common) else common  # Parquet cannot hold an empty object


def _array(values: list[Any], kind: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_string(kind):
        return pa.array([None if v is None else as_text(v).encode(errors="backslashreplace") for v in values], kind)
    return pa.array([None if value == "" else value for value in values]).cast(kind, safe=False)
