"""Perturbed copies of texts."""

import numpy as np

from affineur_export.distill.perturb import perturb
from tests import support


def test_perturbed_texts_are_new_never_empty_and_keep_pairs():
    given = [*support.texts(50), "mot", ("une paire", "de textes"), ("seul", " ")]
    made = perturb(given, 2000, np.random.default_rng(0), ["ailleurs"])
    assert all("".join(text).strip() for text in made)
    assert {type(text) for text in made} == {str, tuple}
    assert len(set(made) - set(given)) > 1500
