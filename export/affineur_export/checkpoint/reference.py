"""Tokenising with transformers alone. A bundle is checked against this, so it uses none of the engine's code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from affineur.types import Text, halves

# transformers tokenises the whole of a text, and its cost for a pair is the product of the halves' tokens.
MAX_CHARACTERS = 8192  # in a half
MAX_WINDOWS = 4  # the tokens of a pair's half, in multiples of what the model takes

TokenisedText = dict[str, list[int]]
"""One tokenised text: `input_ids`, `attention_mask`, and `token_type_ids` where the model reads them."""


@dataclass(frozen=True)
class ReferenceTokenizer:
    """A user's call of the tokenizer, with its defaults, except that structural tokens are plain text."""

    tokenizer: Any
    positions: int  # how many tokens the model can take
    plain_tokens: set[str]  # special tokens that a text may mention, such as <mask>
    own_tokens: list[str]  # added tokens that are read whole, such as [EMAIL]

    @property
    def max_length(self) -> int:
        """The tokens at which a text is cut."""
        return int(min(self.tokenizer.model_max_length, self.positions))

    def encode(self, texts: Sequence[Text]) -> list[TokenisedText]:
        """Tokenise each text, in the form that `checkable` gives it."""
        return [self._encode(halves(self.checkable(text))) for text in texts]

    def checkable(self, text: Text) -> Text:
        """Return the text if transformers can tokenise it cheaply, or else the nearest one that it can."""
        parts = [self._shorten(half, MAX_CHARACTERS) for half in halves(text)]
        # transformers splits all the special tokens of a text, or none.
        if _mentions([part.casefold() for part in parts], [token.casefold() for token in self.own_tokens]):
            parts = [self._break_plain_tokens(part) for part in parts]
        if isinstance(text, str):
            return parts[0]
        return self._with_few_tokens(parts[0]), self._with_few_tokens(parts[1])

    def _encode(self, parts: Sequence[str]) -> TokenisedText:
        split = _mentions(parts, sorted(self.plain_tokens))
        # Alone, a pair with an empty second half would be read as a single text.
        batch = [[part] for part in parts]
        encoded = self.tokenizer(*batch, truncation=True, max_length=self.max_length, split_special_tokens=split)
        return {name: values[0] for name, values in encoded.items()}

    def _shorten(self, half: str, size: int) -> str:
        if len(half) <= size:
            return half
        return half.strip()[:size] if self.tokenizer.truncation_side == "right" else half.strip()[-size:]

    def _with_few_tokens(self, half: str) -> str:
        while len(self.tokenizer.tokenize(half)) > MAX_WINDOWS * self.max_length:
            half = self._shorten(half, len(half) // 2)
        return half

    def _break_plain_tokens(self, half: str) -> str:
        for token in sorted(self.plain_tokens):
            half = half.replace(token, f"{token[:-1]}x")
        return half


def _mentions(parts: Sequence[str], tokens: Sequence[str]) -> bool:
    return any(token in part for part in parts for token in tokens)
