"""Texts -> packed token ids, as transformers would give them, in bounded time and memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import tokenizers

from affineur.bundle import TOKENIZER, Bundle, Moses
from affineur.engine.batch import Batch, starts
from affineur.errors import ModelError
from affineur.text import excerpt, moses
from affineur.text.cleaning import RULES_VERSION, cleaned
from affineur.text.excerpt import READ_WHOLE, Excerpt
from affineur.types import Flags, Ints, Text, TruncationSide, characters, halves

GROUP_CHARACTERS = 65_536  # tokenised in one call, whose memory grows with them


@dataclass(frozen=True)
class TokenIds:
    """For each segment: its ids, their token types, and its text's number. For each text: whether some was left out."""

    ids: list[list[int]]
    types: list[list[int]]
    text_numbers: list[int]
    truncated: list[bool]


class TextEncoder:
    """Tokenises and truncates, for serving and for training.

    The library's own truncation is off. For a pair, it builds every combination of the windows that it cuts off, which
    took 2.6 GB for 16 pairs of 8,000 Chinese characters a half.
    """

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        max_tokens: int,
        truncation_side: TruncationSide,
        words: Moses | None,
        *,
        format_1: bool = False,
    ) -> None:
        """`format_1` keeps two small FlauBERT departures from transformers, so that such bundles answer as before."""
        self._backend = backend
        backend.encode_special_tokens = True  # `<s>` in a ticket is not markup
        backend.no_padding()
        backend.no_truncation()
        self._max_tokens = max_tokens
        self._truncation_side = truncation_side
        self._favour_first = bool(words) and not format_1  # FlauBERT gives a pair's odd token to its first half
        self._words = words
        self._split_words = moses.word_splitter(words, backend, format_1) if words else None

    def encode(
        self, texts: Sequence[Text], truncation_side: TruncationSide | None = None, windows: int = 1
    ) -> TokenIds:
        """Return each text's ids. A long text is cut into `windows` segments at most.

        If those do not hold it, it loses its `truncation_side`, which by default is the model's own.
        """
        keep_start = (truncation_side or self._truncation_side) == "right"
        encoded = TokenIds([], [], [], [])
        for group, shares in self._groups(texts, keep_start, windows):
            for row, encoding in enumerate(self._tokenise(group)):
                number = len(encoded.truncated)
                truncated = row in shares and min(shares[row]) < 1
                if len(encoding) <= self._max_tokens:
                    self._add(encoded, number, encoding.ids, encoding.type_ids)
                else:
                    truncated |= self._add_windows(encoded, encoding, shares.get(row, (1.0, 1.0)), keep_start, windows)
                encoded.truncated.append(truncated)
        return encoded

    def _add(self, encoded: TokenIds, number: int, ids: list[int], types: list[int]) -> None:
        if words := self._words:
            ids = [token if token < words.vocabulary else words.unknown_id for token in ids]
        encoded.ids.append(ids)
        encoded.types.append(types)
        encoded.text_numbers.append(number)

    def _add_windows(
        self, encoded: TokenIds, encoding: tokenizers.Encoding, shares: Sequence[float], keep_start: bool, most: int
    ) -> bool:
        """Add the segments of a text that is too long for one. Return whether some of its tokens are in none."""
        owners = encoding.sequence_ids  # for each token: its half, or None for `<s>` and the like
        counts = [owners.count(0), owners.count(1)]
        room = self._max_tokens - owners.count(None)
        first_is_longer = counts[0] * shares[-1] > counts[1] * shares[0]  # if a huge half goes on as its excerpt does
        kept = _share_room(counts, room, first_is_longer or self._favour_first)
        long_halves = [half for half in (1, 0) if counts[half] > kept[half]]  # the last first, as tokens are deleted
        needed = max(math.ceil(counts[half] / max(kept[half], 1)) for half in long_halves)
        windows = min(needed, most)
        for window in range(windows):
            ids, types = encoding.ids, encoding.type_ids
            for half in long_halves:
                first = owners.index(half)
                start = first + _window_start(counts[half], kept[half], window, windows, keep_start)
                whole, part = slice(first, first + counts[half]), slice(start, start + kept[half])
                ids[whole] = ids[part]
                types[whole] = types[part]
            self._add(encoded, len(encoded.truncated), ids, types)
        return needed > most

    def _groups(
        self, texts: Sequence[Text], keep_start: bool, windows: int
    ) -> Iterator[tuple[list[Text], dict[int, Sequence[float]]]]:
        """Yield a few texts at a time, huge ones as excerpts; and by row, the share of each half that those cover."""
        group: list[Text] = []
        shares: dict[int, Sequence[float]] = {}
        size = 0
        for text in texts:
            length = characters(text)
            if length > READ_WHOLE:
                parts = [self._excerpt(half, keep_start, windows) for half in halves(text)]
                shares[len(group)] = [part.share for part in parts]
                text = parts[0].text if isinstance(text, str) else (parts[0].text, parts[1].text)
                length = characters(text)
            group.append(text)
            size += length
            if size >= GROUP_CHARACTERS:
                yield group, shares
                group = []
                shares = {}
                size = 0
        yield group, shares

    def _excerpt(self, half: str, keep_start: bool, windows: int) -> Excerpt:
        if len(half) <= READ_WHOLE:
            return Excerpt(half)
        part = excerpt.first_part if keep_start else excerpt.last_part
        return part(half, lambda block: self._tokenise([block], framed=False)[0].ids, windows * self._max_tokens)

    def _tokenise(self, texts: list[Text], framed: bool = True) -> list[tokenizers.Encoding]:
        if split := self._split_words:
            texts = [split(text) if isinstance(text, str) else (split(text[0]), split(text[1])) for text in texts]
        return self._backend.encode_batch_fast(texts, add_special_tokens=framed)


def _window_start(tokens: int, width: int, window: int, windows: int, keep_start: bool) -> int:
    """Return where a window starts among some tokens. The windows overlap evenly, if they are more than enough."""
    read = min(tokens, windows * width)
    start = (read - width) * window // max(windows - 1, 1)
    return start if keep_start else start + tokens - read


def _share_room(counts: list[int], room: int, favour_first: bool) -> tuple[int, int]:
    """Return the tokens that each half keeps: an equal share, and what the other leaves. One gets the odd token."""
    first_share = (room + 1) // 2 if favour_first else room // 2
    first = min(counts[0], max(first_share, room - counts[1]))
    return first, room - first


class Segments(NamedTuple):
    """Texts as rows of the model. Each text has one segment, or several windows if it is too long for one."""

    batch: Batch
    truncated: Flags  # [texts]: whether a part of the text is in no segment
    text_numbers: Ints | None = None  # [segments]: the text of each, unless there is one for each text, in order


class Tokenizer:
    """A bundle's cleaning and tokenizer, which give what its graphs read."""

    def __init__(self, bundle: Bundle) -> None:
        self._manifest = manifest = bundle.manifest
        if manifest.cleaning > RULES_VERSION:
            raise ModelError(
                f"{bundle.path} cleans texts with version {manifest.cleaning} of the rules, and this Affineur has "
                f"version {RULES_VERSION}. Upgrade it."
            )
        self._backend = backend = tokenizers.Tokenizer.from_file(str(bundle.path / TOKENIZER))
        self._encoder = TextEncoder(
            backend, manifest.max_tokens, manifest.truncation_side, manifest.moses, format_1=manifest.format == 1
        )

    @property
    def vocabulary(self) -> int:
        """The number of its tokens, less any that were added to it."""
        return int(self._backend.get_vocab_size(with_added_tokens=False))

    def spellings(self, ids: Ints) -> list[str]:
        """Return the text of each token. A special token has none."""
        return list(self._backend.decode_batch(ids[:, None].tolist()))

    def encode(self, texts: Sequence[Text], truncation_side: TruncationSide | None = None) -> Segments:
        """Clean texts, and cut them into packed segments.

        A long text is read through the bundle's windows. Given a `truncation_side`, it loses that end instead.
        """
        if version := self._manifest.cleaning:
            texts = [cleaned(text, version) for text in texts]
        encoded = self._encoder.encode(texts, truncation_side, 1 if truncation_side else self._manifest.windows)
        lengths = np.fromiter(map(len, encoded.ids), np.int32, len(encoded.ids))
        tokens = np.empty((lengths.sum(), 3), np.int64)
        tokens[:, 0] = np.fromiter(chain.from_iterable(encoded.ids), np.int64, len(tokens))
        tokens[:, 1] = self._positions(tokens[:, 0], lengths)
        tokens[:, 2] = np.fromiter(chain.from_iterable(encoded.types), np.int64, len(tokens))
        batch = Batch(lengths, tokens, pad_id=self._manifest.pad_id)
        text_numbers = np.array(encoded.text_numbers) if len(batch) > len(texts) else None
        return Segments(batch, np.array(encoded.truncated, bool), text_numbers)

    def _positions(self, ids: Ints, lengths: Ints) -> Ints:
        # RoBERTa's family gives the padding id a position of its own, and skips it when counting the others.
        # In other families the offset is 0, so this id is -1 and every token counts.
        pad_id = self._manifest.position_offset - 1
        counted = ids != pad_id
        before_in_batch = counted.cumsum() - counted
        before_in_text = before_in_batch - before_in_batch[starts(lengths)].repeat(lengths)
        positions: Ints = np.where(counted, pad_id + 1 + before_in_text, pad_id)
        return positions
