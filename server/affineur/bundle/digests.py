"""Recognising the texts that trained or calibrated a model, without keeping them."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import ConfigDict, RootModel, field_validator

from affineur.types import Flags, Ints, Text, duplicate_key

STORED = np.dtype("<u4")  # among 100,000 digests, another text matches by chance once in 43,000


def folded_digest(text: Text) -> int:
    """Return a 64-bit number that the copies of a text share, whatever their letter case and spacing."""
    return int.from_bytes(hashlib.blake2b(duplicate_key(text).encode(), digest_size=8).digest())


class TextSet(RootModel[str]):
    """A set of texts, stored as 32 bits of each one's digest, in Base64. No text can be read from it."""

    model_config = ConfigDict(frozen=True)
    root: str = ""

    @classmethod
    def of(cls, texts: Iterable[Text]) -> Self:
        """Return the set of these texts."""
        return cls._packed(_short_digests(texts))

    def holds(self, texts: Iterable[Text]) -> Flags:
        """Say which of these texts, or of their copies, are in the set."""
        return np.isin(_short_digests(texts), self._digests)

    def __or__(self, other: Self) -> Self:
        return self._packed(np.concatenate([self._digests, other._digests]))

    def __len__(self) -> int:
        return len(self._digests)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TextSet) and self.root == other.root

    def __hash__(self) -> int:
        return hash(self.root)

    @cached_property
    def _digests(self) -> Ints:
        return _unpacked(self.root)

    @classmethod
    def _packed(cls, digests: Ints) -> Self:
        return cls(base64.b64encode(np.unique(digests).astype(STORED).tobytes()).decode())

    @field_validator("root")
    @classmethod
    def _readable(cls, packed: str) -> str:
        _unpacked(packed)
        return packed


def _unpacked(packed: str) -> Ints:
    return np.frombuffer(base64.b64decode(packed, validate=True), STORED)


def _short_digests(texts: Iterable[Text]) -> Ints:
    return np.fromiter((folded_digest(text) >> 32 for text in texts), STORED)
