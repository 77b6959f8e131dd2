"""Dressing texts as e-mails, so that a model learns to ignore the dressing that cleaning misses.

The dressed texts are not cleaned. Their pieces are short, as is what cleaning leaves behind: a stray name, the end of a
footer, or a quoted message under a header that it does not know.
"""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from affineur.types import Text, halves

PIECES: dict[str, list[str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
QUOTED_CHARACTERS = 200


def dress(texts: Sequence[Text], rng: np.random.Generator) -> list[Text]:
    """Return each text with a few pieces of dressing. Some quote another of the texts. A pair has one half dressed."""
    dressed: list[Text] = []
    for text in texts:
        quoted = halves(texts[int(rng.integers(len(texts)))])[-1][:QUOTED_CHARACTERS]
        *first_half, body = halves(text)
        body = _dress(body, quoted, rng)
        dressed.append((first_half[0], body) if first_half else body)
    return dressed


def _dress(body: str, quoted: str, rng: np.random.Generator) -> str:
    # Each part, with how often it is there.
    parts = [
        (_piece("openings", rng), 0.45),
        (body, 1.0),
        (_piece("closings", rng), 0.4),
        (_piece("signatures", rng), 0.5),
        (_piece("signatures", rng), 0.2),
        (_piece("footers", rng), 0.2),
        (f"{_piece('quote_headers', rng)}\n{quoted}", 0.15),
    ]
    return "\n".join(part for part, share in parts if rng.random() < share)


def _piece(kind: str, rng: np.random.Generator) -> str:
    """Draw a piece of this kind, and fill in its names and numbers."""
    return _one_of(kind, rng).format(
        first=_one_of("first_names", rng),
        last=_one_of("last_names", rng),
        phone=" ".join(f"{pair:02}" for pair in [6, *rng.integers(100, size=4)]),
        number=rng.integers(1, 29),
    )


def _one_of(kind: str, rng: np.random.Generator) -> str:
    return PIECES[kind][rng.integers(len(PIECES[kind]))]
