"""Texts -> packed token ids, as transformers would give them."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import tokenizers

from affineur.arrays import Flags, Ints
from affineur.bundle import TOKENIZER, Bundle
from affineur.engine import moses
from affineur.engine.batch import Batch, starts
from affineur.texts import Text

CHARACTERS_PER_TOKEN = 8  # generous: ordinary text has about four


class Tokenizer:
    def __init__(self, bundle: Bundle) -> None:
        self._manifest = bundle.manifest
        self._backend = tokenizers.Tokenizer.from_file(str(bundle.path / TOKENIZER))
        self._backend.encode_special_tokens = True  # `<s>` in a ticket is not markup
        self._backend.no_padding()
        self._backend.enable_truncation(self._manifest.max_tokens)
        self._split_words = moses.word_splitter(self._manifest.moses) if self._manifest.moses else None
        self._enough = self._manifest.max_tokens * CHARACTERS_PER_TOKEN

    def encode(self, texts: Sequence[Text]) -> tuple[Batch, Flags]:
        """Return the packed texts, and which of them were truncated."""
        encodings = self._encode([_each_half(self._clip, text) for text in texts])
        lengths = np.fromiter(map(len, encodings), np.int32, len(encodings))
        tokens = np.empty((lengths.sum(), 3), np.int64)
        tokens[:, 0] = list(chain.from_iterable([encoding.ids for encoding in encodings]))
        if words := self._manifest.moses:
            tokens[tokens[:, 0] >= words.vocabulary, 0] = words.unknown_id
        tokens[:, 1] = self._positions(tokens[:, 0], lengths)
        tokens[:, 2] = list(chain.from_iterable([encoding.type_ids for encoding in encodings]))
        truncated = lengths == self._manifest.max_tokens
        for row in truncated.nonzero()[0]:
            truncated[row] = bool(encodings[row].overflowing)
        return Batch(lengths, tokens, pad_id=self._manifest.pad_id), truncated

    def _encode(self, texts: list[Text]) -> list[tokenizers.Encoding]:
        if self._split_words:
            texts = [_each_half(self._split_words, text) for text in texts]
        return self._backend.encode_batch_fast(texts)

    def _clip(self, text: str) -> str:
        """Return a prefix that still overflows the model, so that a huge text costs no more than a long one."""
        size = self._enough
        while 2 * size < len(text):
            if self._encode([text[:size]])[0].overflowing:
                return text[: size + self._enough // 8]  # a little more, lest the cut split a word that is kept
            size *= 8
        return text

    def _positions(self, ids: Ints, lengths: Ints) -> Ints:
        offset = self._manifest.position_offset
        # RoBERTa's family gives the padding id a position of its own, and skips it when counting the others.
        counted = ids != (offset - 1)
        before = counted.cumsum() - counted
        positions: Ints = (before - before[starts(lengths)].repeat(lengths) + 1) * counted + (offset - 1)
        return positions


def _each_half(change: Callable[[str], str], text: Text) -> Text:
    return change(text) if isinstance(text, str) else (change(text[0]), change(text[1]))
