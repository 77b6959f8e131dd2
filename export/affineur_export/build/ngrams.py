"""The character n-grams of a model's tokens, which catch the words, stems and codes that an encoder blurs.

No n-gram crosses the edge of a token. So a regression on them comes down to a table of logits for each token, which a
graph looks up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from affineur_export.checkpoint.loading import Checkpoint, token_counts
from affineur_export.checkpoint.reference import TokenisedText

SIZES = (2, 5)
MOST_NGRAMS = 50_000


@dataclass(frozen=True)
class Ngrams:
    """`by_token` gives the weighted n-grams of each token, as a sparse matrix [vocabulary, n-grams]."""

    by_token: Any

    @classmethod
    def of(cls, checkpoint: Checkpoint, texts: Sequence[TokenisedText]) -> Self:
        """Keep the n-grams of these texts' tokens, and give more weight to those that few of the texts hold."""
        vocabulary = checkpoint.config.vocab_size
        pieces = {number: piece for piece, number in checkpoint.tokenizer.get_vocab().items()}
        bags = _bags(texts, vocabulary)
        counter = CountVectorizer(analyzer="char", ngram_range=SIZES, max_features=MOST_NGRAMS, dtype=np.float32)
        counter.fit(pieces[number] for number in np.unique(bags.indices).tolist())
        counts = counter.transform(pieces.get(number, "") for number in range(vocabulary))
        holding = (bags @ counts).count_nonzero(axis=0)
        rarity = np.log((1 + len(texts)) / (1 + holding)).astype(np.float32) + 1
        by_token = normalize(counts.multiply(rarity).tocsr())
        return cls(by_token)

    def features(self, texts: Sequence[TokenisedText]) -> Any:
        """Return a sparse matrix [texts, n-grams]."""
        return _bags(texts, self.by_token.shape[0]) @ self.by_token


def _bags(texts: Sequence[TokenisedText], vocabulary: int) -> Any:
    """Count each text's tokens, and divide by the square root of their number, as `Blend` does."""
    lengths = token_counts(texts)
    ids = np.fromiter(chain.from_iterable(text["input_ids"] for text in texts), np.int64)
    shares = np.repeat(lengths**-0.5, lengths).astype(np.float32)
    rows = np.repeat(np.arange(len(texts)), lengths)
    return sparse.csr_array((shares, (rows, ids)), shape=(len(texts), vocabulary))
