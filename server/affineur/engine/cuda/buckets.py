"""The fixed shapes of captured CUDA graphs, and growing a batch to one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from affineur.engine.batch import Batch


class Bucket(NamedTuple):
    """The shape of a batch: B texts, T tokens in all, and L in the longest text."""

    texts: int
    tokens: int
    longest: int

    def holds(self, batch: Batch) -> bool:
        """Say whether a batch can grow to this shape. Each missing text takes a token."""
        missing = self.texts - len(batch)
        return missing >= 0 and len(batch.tokens) + missing <= self.tokens and int(batch.lengths.max()) <= self.longest

    def fill(self, batch: Batch) -> Batch:
        """Grow a batch to this shape, with one-token texts and then with tokens that belong to no text."""
        lengths = np.ones(self.texts, batch.lengths.dtype)
        lengths[: len(batch)] = batch.lengths
        tokens = np.zeros((self.tokens, 3), batch.tokens.dtype)
        tokens[: len(batch.tokens)] = batch.tokens
        return replace(batch, lengths=lengths, tokens=tokens, width=self.longest, _layout={})


BUCKETS = (
    Bucket(1, 32, 32),
    Bucket(1, 64, 64),
    Bucket(1, 128, 128),
    Bucket(8, 128, 128),
    Bucket(1, 256, 256),
    Bucket(8, 256, 256),
    Bucket(1, 512, 512),
    Bucket(8, 512, 512),
    Bucket(32, 512, 128),
    Bucket(8, 1024, 512),
    Bucket(48, 1024, 128),
    Bucket(16, 2048, 512),
    Bucket(96, 2048, 128),
)
"""From the cheapest. Up to these sizes, launching the kernels one by one takes longer than running them."""


def bucket_for(batch: Batch) -> Bucket | None:
    """Return the cheapest bucket that holds the batch, if any does."""
    return next((bucket for bucket in BUCKETS if bucket.holds(batch)), None)
