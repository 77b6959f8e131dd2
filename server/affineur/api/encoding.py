"""Building and encoding a large response a part at a time, so that neither memory nor the event loop suffers."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import numpy as np
import orjson

from affineur.api.limits import MAX_RESPONSE_BYTES, MAX_SCORES, MIB
from affineur.engine.scores import PART_VALUES, Scores
from affineur.errors import TooLargeError

ENCODED_ENTRIES = 64  # at a time: orjson lets no other thread run while it works


def check_scores(texts: int, top_k: int, labels: int) -> None:
    """Refuse a response that would list too many scores, before any text is scored."""
    if texts * min(top_k, labels) > MAX_SCORES:
        raise TooLargeError(
            f"The response would hold over {MAX_SCORES:,} scores. "
            "Ask for fewer labels, or send the texts in several requests."
        )


def in_parts[Entry](build: Callable[[Scores], list[Entry]], scores: Scores) -> Iterable[Entry]:
    """Return the entries that `build` makes of the texts. If they are many, each part is built as it is read."""
    if scores.logits.size <= PART_VALUES:
        return build(scores)
    return chain.from_iterable(build(scores[part]) for part in scores.parts())


def encode_small(value: object) -> bytes:
    """Return a value as JSON. It may hold dataclasses, arrays, and iterators, which become lists."""
    return orjson.dumps(value, default=list, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_large(value: object) -> memoryview:
    """Give the same JSON as `encode_small`, unless it is over the limit."""
    encoded = bytearray()
    for piece in _pieces(value):
        encoded += piece
        if len(encoded) > MAX_RESPONSE_BYTES:
            raise TooLargeError(
                f"The response would be over {MAX_RESPONSE_BYTES // MIB} MiB. Send the texts in several requests."
            )
    return memoryview(encoded)


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield b"{"
        separator = b""
        for name, member in value.items():
            yield separator + encode_small(name) + b":"
            yield from _pieces(member)
            separator = b","
        yield b"}"
    elif isinstance(value, list | np.ndarray | Iterator):
        yield b"["
        entries = iter(value)
        separator = b""
        while part := list(islice(entries, ENCODED_ENTRIES)):
            yield separator + encode_small(part)[1:-1]  # without its brackets
            separator = b","
        yield b"]"
    else:
        yield encode_small(value)
