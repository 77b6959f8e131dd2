"""New texts made from given ones, to show what a model does off the texts it was trained on."""

from collections.abc import Sequence

import numpy as np

from affineur.types import Text, halves

EXTRA_WORDS_SHARE = 0.1  # of the new texts
CHANGED_SHARE = 0.25  # of a text's words, when they are dropped or replaced
MAX_WORDS = 512  # no model reads more
MAX_CHARACTERS = 16 * MAX_WORDS  # so that a huge text, or a huge word, costs no more than those


def perturb(texts: Sequence[Text], count: int, rng: np.random.Generator, extra_words: Sequence[str] = ()) -> list[Text]:
    """Return `count` texts, each a given one with words dropped, replaced or added, or spliced with another.

    The new words come from another of the texts or, now and then, from `extra_words`. A pair stays a pair.
    """
    given = [[half.strip()[:MAX_CHARACTERS] for half in halves(text)] for text in texts]
    perturbed: list[Text] = []
    for source, other in rng.integers(len(texts), size=(count, 2)):
        new_words = " ".join(given[other]).split()[:MAX_WORDS]
        if extra_words and rng.random() < EXTRA_WORDS_SHARE:
            new_words = [extra_words[index] for index in rng.integers(len(extra_words), size=len(new_words)).tolist()]
        changed = [_change(half, new_words, rng) for half in given[source]]
        perturbed.append(changed[0] if len(changed) == 1 else (changed[0], changed[1]))
    return perturbed


def _change(half: str, new_words: list[str], rng: np.random.Generator) -> str:
    words = half.split()[:MAX_WORDS] or [half]
    change = (_drop, _replace, _insert, _splice)[rng.integers(4)]
    return " ".join(change(words, new_words, rng))


def _drop(words: list[str], _: list[str], rng: np.random.Generator) -> list[str]:
    return [word for word in words if rng.random() > CHANGED_SHARE] or words


def _replace(words: list[str], new_words: list[str], rng: np.random.Generator) -> list[str]:
    return [new_words[rng.integers(len(new_words))] if rng.random() < CHANGED_SHARE else word for word in words]


def _insert(words: list[str], new_words: list[str], rng: np.random.Generator) -> list[str]:
    """Put a run of the new words in the text, in place of at most as many."""
    cut = rng.integers(len(words) + 1)
    start = rng.integers(len(new_words))
    inserted = new_words[start : start + rng.integers(1, len(new_words) // 3 + 2)]
    removed = rng.integers(len(inserted) + 1)
    return words[:cut] + inserted + words[cut + removed :]


def _splice(words: list[str], new_words: list[str], rng: np.random.Generator) -> list[str]:
    """Follow the start of the text with the end of the new words."""
    cut = int(rng.integers(len(words) + 1))
    start = min(int(rng.integers(len(new_words))), len(new_words) * cut // len(words))
    return words[:cut] + new_words[start:]
