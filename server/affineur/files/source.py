"""An input that can be read more than once, as bytes or as text."""

import io
import re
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
from affineur.progress import note

STANDARD_STREAM = Path("-")
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]  # by preference; the first is only ever found from its byte-order mark
_BLOCK = 1 << 16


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
        from charset_normalizer import from_bytes

        # Its scores for "messy" text are switched off: emoji and pasted logs must not turn valid UTF-8 into mojibake.
        sample = self._sample()
        matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
        possible = [name for match in matches for name in match.could_be_from_charset]
        if not possible:
            raise self._undecodable("is not UTF-8, UTF-16 or Windows-1252 text")
        encoding = min(possible, key=_ENCODINGS.index)
        if encoding == "cp1252":
            as_utf8 = sample.decode(errors="replace")  # few French accents should be valid in it, if any
            if 10 * len(re.findall("[\xa0-\xff’€]", as_utf8)) > as_utf8.count("\ufffd"):
                raise self._undecodable("mixes UTF-8 with another encoding, or is cut short")
            note(f"{self.name} is not UTF-8, and is read as Windows-1252. If its accents look wrong, save it as UTF-8.")
        return "utf_8_sig" if encoding == "utf_8" else encoding

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Decode from the start, strictly, with line ends left as they are."""
        encoding = self.encoding
        self.file.seek(0)
        stream = io.TextIOWrapper(self.file, encoding, newline="")
        try:
            yield stream
        except UnicodeError as error:
            raise self._undecodable(
                f"mixes encodings or is damaged, shortly before byte {self.file.tell():,}"
            ) from error
        finally:
            if not self.file.closed:
                stream.detach()

    def _sample(self) -> bytes:
        """Return the first block that is not plain ASCII, without cutting a character in two."""
        self.file.seek(0)
        while (block := bytearray(self.file.read(_BLOCK))) and block.isascii():
            pass
        while not block[-2:].isascii() and (more := self.file.read(2)):
            block += more
        return bytes(block)

    def _undecodable(self, problem: str) -> InputError:
        return InputError(f"{self.name} {problem}. Save it again as UTF-8.")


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
