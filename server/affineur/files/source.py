"""An input that can be read more than once, as bytes or as text."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, TextIO

from affineur.errors import InputError
from affineur.files.encoding import REMEDY, UTF8, choose_encoding

STANDARD_STREAM = Path("-")
_HEAD_BYTES = 1 << 22  # they decide the encoding; the rest is checked as it is read


@dataclass
class Source:
    name: str  # for messages
    suffix: str
    file: BinaryIO

    def peek(self, size: int) -> bytes:
        self.file.seek(0)
        return self.file.read(size)

    @cached_property
    def encoding(self) -> str:
        head = bytearray(self.peek(_HEAD_BYTES))
        while not head[-2:].isascii() and (more := self.file.read(2)):  # end on a whole character
            head += more
        return choose_encoding(self.name, bytes(head))

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Decode from the start, strictly, with line ends left as they are."""
        encoding = self.encoding
        self.file.seek(0)
        stream = io.TextIOWrapper(self.file, encoding, newline="")
        try:
            yield stream
        except UnicodeError as error:
            name = "UTF-8" if encoding == UTF8 else encoding
            problem = f"{self.name} stops being valid {name} shortly before byte {self.file.tell():,}"
            raise InputError(f"{problem}. {REMEDY}") from error
        finally:
            if not self.file.closed:
                stream.detach()


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """Open a file. Standard input and pipes go to a nameless temporary file first, to be read twice."""
    piped = path == STANDARD_STREAM
    with ExitStack() as stack:
        try:
            file: BinaryIO = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            if piped or not file.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                file = copy
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Give a file, or - for standard input.") from error
        yield Source("standard input" if piped else str(path), path.suffix.lower(), file)
