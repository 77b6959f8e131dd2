"""New texts made from given ones, to show what a model does off the texts it was trained on."""

from collections.abc import Sequence

import numpy as np

from affineur.types import Text, halves

FOREIGN_SHARE = 0.1
MAX_WORDS = 512  # no model reads more
MAX_CHARACTERS = 16 * MAX_WORDS  # so that a huge text, or a huge word, costs no more than those


def perturb(texts: Sequence[Text], count: int, rng: np.random.Generator, foreign: Sequence[str] = ()) -> list[Text]:
    """Return `count` texts, each a given one with words dropped, replaced or added, or spliced with another.

    The new words come from another of the texts or, now and then, from the `foreign` ones.
    """
    given = [[half.strip()[:MAX_CHARACTERS] for half in halves(text)] for text in texts]
    made: list[Text] = []
    for source, other in rng.integers(len(texts), size=(count, 2)):
        donor = " ".join(given[other]).split()[:MAX_WORDS]
        if foreign and rng.random() < FOREIGN_SHARE:
            donor = [foreign[at] for at in rng.integers(len(foreign), size=len(donor))]
        changed = [" ".join(_changed(half.split()[:MAX_WORDS] or [half], donor, rng)) for half in given[source]]
        made.append(changed[0] if len(changed) == 1 else (changed[0], changed[1]))
    return made


def _changed(words: list[str], donor: list[str], rng: np.random.Generator) -> list[str]:
    kind = rng.integers(4)
    if kind == 0:
        return [word for word in words if rng.random() > 0.25] or words
    if kind == 1:
        return [donor[rng.integers(len(donor))] if rng.random() < 0.25 else word for word in words]
    cut, start = int(rng.integers(len(words) + 1)), int(rng.integers(len(donor)))
    if kind == 2:
        span = donor[start : start + rng.integers(1, len(donor) // 3 + 2)]
        return words[:cut] + span + words[cut + rng.integers(len(span) + 1) :]
    return words[:cut] + donor[min(start, len(donor) * cut // len(words)) :]
