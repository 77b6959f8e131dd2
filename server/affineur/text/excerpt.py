"""The part of a huge text that a model can read, found without tokenising the rest.

A tokenizer works through all that it is given before it truncates. So a huge text is read block by block until there
are tokens enough. A run that adds no token (blanks, control characters, one unknown word) is skipped, not read.
"""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from affineur.types import Ints

READ_WHOLE = 8192  # characters; a longer text is read through an excerpt
MOST_READ = 32_768  # characters of an excerpt; the runs that it skips do not count
BLOCK_CHARACTERS = 512  # far more than the longest word that WordPiece splits
BLOCK = re.compile(rf"\s{{16}}|.{{1,{BLOCK_CHARACTERS}}}?(?=\s{{16}})|.{{1,{BLOCK_CHARACTERS}}}", re.DOTALL)
RUN_TOKENS = 2  # an endless run gives at most a word's start, and one unknown token
RUN_END = 4  # characters kept from the end of a run, so that the next word has the same neighbours
SCANNED_AT_ONCE = 65_536

Tokenise = Callable[[str], list[int]]


@dataclass(frozen=True)
class Excerpt:
    """A short text that the model reads as it would read a huge one."""

    text: str
    share: float = 1.0  # of the text's characters that were read or skipped


def first_part(text: str, tokenise: Tokenise, max_tokens: int) -> Excerpt:
    """Return a short text that starts with the same `max_tokens` tokens, or with as many as can be reached."""
    tokenise = cache(tokenise)
    blocks: list[str] = []
    position = tokens = read = 0
    skipped = ""  # the characters of the last run
    # Twice the tokens, as a word that spans two blocks is counted twice, and the last word may be cut.
    while tokens < 2 * max_tokens and read < MOST_READ:
        if not (match := BLOCK.match(text, position)):
            break
        block = match[0]
        position = match.end()
        blocks.append(block)
        read += len(block)
        tokens += len(tokenise(block))
        if alphabet := _run_alphabet(block, skipped, tokenise):
            skipped = alphabet
            position = max(position, _run_end(text, position, alphabet) - RUN_END)
    return Excerpt("".join(blocks), position / len(text))


def last_part(text: str, tokenise: Tokenise, max_tokens: int) -> Excerpt:
    """Do as `first_part`, from the end."""
    backwards = first_part(text[::-1], lambda block: tokenise(block[::-1]), max_tokens)
    return Excerpt(backwards.text[::-1], backwards.share)


def _run_alphabet(block: str, skipped: str, tokenise: Tokenise) -> str:
    """Return the characters that can go on after this block without changing its tokens. Most blocks have none."""
    ids = tokenise(block)
    if len(ids) > RUN_TOKENS or tokenise(block + block) != ids:
        return ""
    # One block seldom shows all the letters of a run, so those of the block before are tried too.
    own = "".join(dict.fromkeys(block))
    wider = "".join(dict.fromkeys(own + skipped))[:BLOCK_CHARACTERS]
    return wider if tokenise(block + wider + block) == ids else own


def _run_end(text: str, position: int, alphabet: str) -> int:
    """Return where the text first leaves the alphabet, from `position` on."""
    in_alphabet = np.zeros(sys.maxunicode + 1, bool)
    in_alphabet[_code_points(alphabet)] = True
    size = BLOCK_CHARACTERS
    while position < len(text):
        inside = in_alphabet.take(_code_points(text[position : position + size]))
        if not inside.all():
            return position + int(inside.argmin())
        position += size
        size = min(4 * size, SCANNED_AT_ONCE)
    return len(text)


def _code_points(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le"), "<i4")
