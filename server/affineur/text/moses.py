"""The word splitting that FlauBERT's tokenizer does before BPE, and that `tokenizer.json` cannot express."""

import re
import unicodedata
from collections.abc import Callable

import tokenizers

from affineur.bundle import Moses
from affineur.errors import ModelError

# Moses moves a quote before the dots that it follows. Its own pattern takes quadratic time on a run of dots.
LINEAR_RULES = {r'(\.+)"(\s*[^<])': (r'(\.+)(?:(")(\s*[^<]))?', r"\2\1\3")}


def word_splitter(settings: Moses, backend: tokenizers.Tokenizer, format_1: bool) -> Callable[[str], str]:
    """Return a function that rewrites a text as its words, separated by spaces. Added tokens stay whole."""
    try:
        from sacremoses import MosesPunctNormalizer, MosesTokenizer
    except ImportError as error:
        raise ModelError("A FlauBERT bundle needs the `flaubert` extra: pip install sacremoses") from error
    punctuation = MosesPunctNormalizer("fr", pre_replace_unicode_punct=True, post_remove_control_chars=True)
    punctuation.substitutions = [LINEAR_RULES.get(rule[0], rule) for rule in punctuation.substitutions]
    if not format_1:  # transformers drops the characters that are newer than Python's tables too, such as some emoji
        punctuation.remove_control_chars = _printable
    words = MosesTokenizer("fr")
    # Its own two methods build these sets of thousands of letters again for each word that ends with a dot.
    lower_case = frozenset(words.IsLower)
    letters = frozenset(words.IsAlpha)
    words.islower = lower_case.issuperset
    words.isanyalpha = lambda word: not letters.isdisjoint(word)
    added = sorted((token.content for token in backend.get_added_tokens_decoder().values()), key=len, reverse=True)
    added_token = re.compile(f"({'|'.join(map(re.escape, added))})")

    def split_plain(text: str) -> str:
        text = unicodedata.normalize("NFC", text.replace("``", '"').replace("''", '"'))
        if settings.lowercase:
            text = text.lower()
        return " ".join(words.tokenize(punctuation.normalize(text), escape=False))

    def split_around_added(text: str) -> str:
        parts = added_token.split(text)  # plain text and added tokens, in turn
        parts[::2] = map(split_plain, parts[::2])
        return " ".join(parts)

    return split_around_added if added else split_plain


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(character for character in text if not unicodedata.category(character).startswith("C"))
