"""The word splitting that FlauBERT's tokenizer does before BPE, and that `tokenizer.json` cannot express."""

import unicodedata
from collections.abc import Callable

from affineur.bundle import Moses
from affineur.errors import ModelError


def word_splitter(settings: Moses) -> Callable[[str], str]:
    """Return a function that rewrites a text as its words, separated by spaces."""
    try:
        from sacremoses import MosesPunctNormalizer, MosesTokenizer
    except ImportError as error:
        raise ModelError("A FlauBERT bundle needs the `flaubert` extra: pip install sacremoses") from error
    punctuation = MosesPunctNormalizer("fr", pre_replace_unicode_punct=True, post_remove_control_chars=True)
    words = MosesTokenizer("fr")

    def split(text: str) -> str:
        text = unicodedata.normalize("NFC", text.replace("``", '"').replace("''", '"'))
        return " ".join(
            words.tokenize(punctuation.normalize(text.lower() if settings.lowercase else text), escape=False)
        )

    return split
