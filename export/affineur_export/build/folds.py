"""Which labelled rows each of a build's models leaves out."""

from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from affineur.bundle.digests import TextSet
from affineur.console import plural
from affineur.errors import InputError
from affineur.evaluation.held_out import among, copies_by_text
from affineur.types import Examples, Ints

FOLDS = 4
NOVELTY_FOLDS = 30
MIN_TEXTS = 10
MOST_TEXTS = 5000  # to cross-validate: past them, holding some out costs little accuracy and takes a third of the time
HELD_OUT_SHARE = 0.2
MOST_HELD_OUT = 3000


@dataclass(frozen=True)
class Fold:
    """The numbers of the labelled rows that one model learns, and of the distinct ones that judge it."""

    training: Ints
    judging: Ints


def split(
    examples: Examples,
    none_label: str | None,
    known: TextSet,
    cleaning: int,
    rng: np.random.Generator,
    count: int = FOLDS,
) -> list[Fold]:
    """Return `count` folds, or one if the random texts are too many or few. Labels are spread; copies stay together.

    Rows that a queue chose are no random sample, and the base model remembers the `known` ones. So both always train.
    Texts are compared as this version of `cleaning` leaves them.
    """
    distinct = copies_by_text(examples.texts, cleaning)
    _require_enough(examples, [rows[0] for rows in distinct], none_label)
    always_training = among(known | TextSet.of(examples.chosen), examples.texts, cleaning)
    copies = [rows for rows in distinct if not always_training[rows].any()]
    copies = [copies[index] for index in rng.permutation(len(copies))]
    copies.sort(key=lambda rows: examples.labels[rows[0]])
    if FOLDS <= len(copies) <= MOST_TEXTS:
        parts = [copies[first::count] for first in range(min(count, len(copies)))]
    else:
        by_label = groupby(copies, key=lambda rows: examples.labels[rows[0]])
        spare = [rows for _, group in by_label for rows in islice(group, 1, None)]  # each label keeps a text
        held_out = min(len(spare), MOST_HELD_OUT, round(HELD_OUT_SHARE * len(copies)))
        parts = [[spare[place] for place in np.linspace(0, len(spare), held_out, endpoint=False, dtype=int)]]
    return [_leaving_out(part, len(examples.texts)) for part in parts]


def _require_enough(examples: Examples, first_copies: list[int], none_label: str | None) -> None:
    count = len(examples.subset(first_copies).on_topic(none_label).texts)
    if count < MIN_TEXTS:
        raise InputError(
            f"Training needs at least {MIN_TEXTS} different labelled texts that are on topic, and has "
            f"{plural(count, 'such text')}. Add rows, or check --text-column."
        )


def _leaving_out(copies: list[list[int]], total: int) -> Fold:
    left_out = np.array([row for rows in copies for row in rows], np.int64)
    first_copies = np.array([rows[0] for rows in copies], np.int64)
    return Fold(training=np.setdiff1d(np.arange(total), left_out), judging=first_copies)
