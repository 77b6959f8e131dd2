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
class InputFile:
    """An open file. Its readers share one position, so only one can be under way at a time.

    Attributes:
        name: What messages call it: its path, or "standard input".
        suffix: Its extension in lower case, with the dot. It is empty if there is none.
        binary: Its bytes, which are seekable.
    """

    name: str
    suffix: str
    binary: BinaryIO

    def peek(self, size: int) -> bytes:
        """Return the first `size` bytes."""
        self.binary.seek(0)
        return self.binary.read(size)

    @cached_property
    def encoding(self) -> str:
        """The name of the codec that decodes the file."""
        head = bytearray(self.peek(_HEAD_BYTES))
        while not head[-2:].isascii() and (more := self.binary.read(2)):  # end on a whole character
            head += more
        return choose_encoding(self.name, bytes(head))

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Decode from the start, strictly, with line ends left as they are."""
        encoding = self.encoding
        self.binary.seek(0)
        stream = io.TextIOWrapper(self.binary, encoding, newline="")
        try:
            yield stream
        except UnicodeError as error:
            name = "UTF-8" if encoding == UTF8 else encoding
            problem = f"{self.name} stops being valid {name} shortly before byte {self.binary.tell():,}"
            raise InputError(f"{problem}. {REMEDY}") from error
        finally:
            if not self.binary.closed:
                stream.detach()


@contextmanager
def open_input(path: Path) -> Iterator[InputFile]:
    """Open a file. Standard input and pipes go to a nameless temporary file first, to be read twice."""
    piped = path == STANDARD_STREAM
    with ExitStack() as stack:
        try:
            binary: BinaryIO = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            if piped or not binary.seekable():
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(binary, copy)
                binary = copy
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Give a file, or - for standard input.") from error
        yield InputFile("standard input" if piped else str(path), path.suffix.lower(), binary)
