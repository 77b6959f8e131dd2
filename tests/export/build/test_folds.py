from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from affineur.bundle.digests import TextSet
from affineur.types import Columns, Examples, duplicate_key
from affineur_export.build.folds import split

TEXTS = st.lists(st.builds("{} {}".format, st.sampled_from(["colis", "COLIS", " Colis "]), st.integers(0, 30)))


@given(TEXTS, TEXTS, TEXTS)
def test_each_random_text_judges_once_and_never_beside_a_copy(texts, chosen, known):
    texts = [*texts, *chosen, *(f"colis {number}" for number in range(10))]
    examples = Examples(texts, [("ab"[len(text) % 2],) for text in texts], Columns(), chosen=tuple(chosen))
    folds = split(examples, None, TextSet.of(known), 0, np.random.default_rng(0))
    keys = np.array([duplicate_key(text) for text in texts])
    for fold in folds:
        assert set(fold.training) == set(np.flatnonzero(~np.isin(keys, keys[fold.judging])))
    judged = sorted(key for fold in folds for key in keys[fold.judging])
    assert judged == sorted(set(keys) - set(map(duplicate_key, chosen + known)))


def test_each_label_is_spread_over_the_folds():
    labels = [(f"label {number % 25}",) for number in range(100)]
    examples = Examples([f"colis {number}" for number in range(100)], labels, Columns())
    for fold in split(examples, None, TextSet(), 0, np.random.default_rng(0)):
        assert set(Counter(labels[row] for row in fold.training).values()) == {3}


def test_with_many_texts_a_fifth_is_held_out_and_each_label_keeps_one():
    labels = [(f"label {min(number, 50)}",) for number in range(6000)]
    examples = Examples([f"colis {number}" for number in range(6000)], labels, Columns())
    [fold] = split(examples, None, TextSet(), 0, np.random.default_rng(0))
    assert len(fold.judging) == 1200
    assert {labels[row] for row in fold.training} == set(labels)
