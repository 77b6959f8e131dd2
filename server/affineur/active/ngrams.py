"""A text's character n-grams, as a set of bits whose size does not depend on the text's length.

The queue stores these bits. A change to how they are computed needs a migration that clears `scores.ngrams`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from affineur.text.cleaning import cleaned
from affineur.types import Text, halves

BUCKETS = 8192  # among which n-grams are hashed
MAX_CHARACTERS = 1000  # read of a text. They set about a fifth of the bits.
_BLOCK = 256  # texts that are hashed at a time

Ngrams = NDArray[np.uint8]
"""Which buckets each text has an n-gram in, packed by `np.packbits` [texts, BUCKETS / 8]."""


def hash_ngrams(texts: Sequence[Text], cleaning: int) -> Ngrams:
    """Find the runs of 2 to 5 characters within the words at the start of each text, whatever their case.

    E-mails are first cleaned with the version of the rules that `cleaning` gives, as they are for the model.
    """
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        analyzer="char_wb", ngram_range=(2, 5), n_features=BUCKETS, alternate_sign=False, norm=None
    )
    ngrams = np.empty((len(texts), BUCKETS // 8), np.uint8)
    for start in range(0, len(texts), _BLOCK):
        counts = hasher.transform(_start_of(cleaned(text, cleaning)) for text in texts[start : start + _BLOCK])
        ngrams[start : start + _BLOCK] = np.packbits(counts.astype(bool).toarray(), axis=1)
    return ngrams


def _start_of(text: Text) -> str:
    """The two halves of a pair get the same room."""
    parts = halves(text)
    return " ".join(part[: MAX_CHARACTERS // len(parts)] for part in parts)
