"""The one reader and writer of users' files: CSV, TSV, JSON, JSON Lines, xlsx, Parquet, fastText, text and mail.

`read_examples` and `read_texts` load a file; `open_rows` and `write_rows` stream. The path `-` is a standard stream.

A file is read in four steps:

    input_file, encoding    bytes, then text
    formats/                a `Table`: column names, and the cells of each row (with `header` and `records`)
    columns, rows           a `Row`, with the text that a model should read (with `subject`)
    examples                texts with their labels (with `label_cells`, `separators` and `labels`)
"""

from affineur.files.encoding import assuming_encoding
from affineur.files.examples import read_examples
from affineur.files.input_file import STANDARD_STREAM
from affineur.files.rows import Row, Rows, open_rows, read_texts
from affineur.files.table import Layout, WriteRow
from affineur.files.writer import write_examples, write_rows

__all__ = [
    "STANDARD_STREAM",
    "Layout",
    "Row",
    "Rows",
    "WriteRow",
    "assuming_encoding",
    "open_rows",
    "read_examples",
    "read_texts",
    "write_examples",
    "write_rows",
]
