"""Checking a bundle's tokens one by one: a model's answers can hide a wrong tokenizer, as long as they barely move."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from affineur.bundle import TOKENIZER, Bundle
from affineur.console import plural
from affineur.engine.tokenizer import Tokenizer
from affineur.errors import ModelError
from affineur.types import Text, characters
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.checkpoint.reference import ReferenceTokenizer
from affineur_export.checkpoint.tokenizer import ORDINARY_TEXTS, tokenizer_of_file


def require_same_tokens(source: str, checkpoint: Checkpoint, draft: Bundle, texts: Sequence[Text]) -> None:
    """Refuse a bundle unless it tokenises as transformers does, and as the folder's own `tokenizer.json` says."""
    served = Tokenizer(draft)
    reference = checkpoint.reference
    in_sentences = [f"Voici {token} et{token}." for token in reference.own_tokens]
    _compare(served, reference, [*ORDINARY_TEXTS, *in_sentences, *texts], "transformers")
    if from_file := tokenizer_of_file(source, checkpoint.tokenizer):
        by_file = replace(reference, tokenizer=from_file)
        _compare(served, by_file, [*ORDINARY_TEXTS, *reference.own_tokens], f"the {TOKENIZER} of {source}")


def _compare(served: Tokenizer, reference: ReferenceTokenizer, texts: list[Text], name: str) -> None:
    texts = [reference.checkable(text) for text in texts]
    batch = served.encode(texts).batch
    found = np.split(batch.tokens, batch.lengths.cumsum()[:-1])
    for text, tokens, expected in zip(texts, found, reference.encode(texts), strict=True):
        ids, _, types = tokens.T.tolist()
        if ids != expected["input_ids"] or types != expected.get("token_type_ids", types):
            raise ModelError(
                f"The bundle would not tokenise as {name} does: a text of {plural(characters(text), 'character')} "
                f"gets other tokens ({len(ids)}, against {len(expected['input_ids'])}). This model cannot be exported."
            )
