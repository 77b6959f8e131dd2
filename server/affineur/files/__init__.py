"""The one reader and writer of users' files: CSV, TSV, JSON, JSON Lines, xlsx, Parquet and plain text.

`read_examples` and `read_texts` load a file; `open_rows` and `write_rows` stream. The path `-` is a standard stream.
"""

from affineur.files.encoding import assuming_encoding
from affineur.files.examples import read_examples, write_examples
from affineur.files.rows import Row, Rows, open_rows, read_texts
from affineur.files.source import STANDARD_STREAM
from affineur.files.table import Layout
from affineur.files.writer import Write, write_rows

__all__ = [
    "STANDARD_STREAM",
    "Layout",
    "Row",
    "Rows",
    "Write",
    "assuming_encoding",
    "open_rows",
    "read_examples",
    "read_texts",
    "write_examples",
    "write_rows",
]
