"""Building and encoding a large answer a part at a time, so that neither memory nor the event loop suffers."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import orjson

from affineur.api.limits import MAX_ANSWER_BYTES, MAX_SCORES
from affineur.engine.scores import PART_VALUES, Scores
from affineur.errors import TooLargeError

Row = TypeVar("Row")

ENCODED_ROWS = 64  # at a time: orjson lets no other thread run while it works


def check_scores(texts: int, top_k: int, labels: int) -> None:
    """Refuse an answer that would list too many scores, before any text is scored."""
    if texts * min(top_k, labels) > MAX_SCORES:
        raise TooLargeError(
            f"The answer would hold over {MAX_SCORES:,} scores. "
            "Ask for fewer labels, or send the texts in several requests."
        )


def in_parts(build: Callable[[Scores], list[Row]], scores: Scores) -> Iterable[Row]:
    """Return the rows that `build` makes of the texts. If they are many, each part is built as it is read."""
    if scores.logits.size <= PART_VALUES:
        return build(scores)
    return chain.from_iterable(build(scores[part]) for part in scores.parts())


def encode_small(value: object) -> bytes:
    return orjson.dumps(value, default=list, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_large(value: object) -> memoryview:
    """Give the same JSON as `encode_small`, unless it is over the limit."""
    encoded = bytearray()
    for piece in _pieces(value):
        encoded += piece
        if len(encoded) > MAX_ANSWER_BYTES:
            raise TooLargeError(
                f"The answer would be over {MAX_ANSWER_BYTES // 2**20} MiB. Send the texts in several requests."
            )
    return memoryview(encoded)


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield b"{"
        for at, (name, member) in enumerate(value.items()):
            yield b"%s%s:" % (b"," if at else b"", encode_small(name))
            yield from _pieces(member)
        yield b"}"
    elif isinstance(value, list | np.ndarray | Iterator):
        yield b"["
        rows, separator = iter(value), b""
        while part := list(islice(rows, ENCODED_ROWS)):
            yield separator + encode_small(part)[1:-1]
            separator = b","
        yield b"]"
    else:
        yield encode_small(value)
