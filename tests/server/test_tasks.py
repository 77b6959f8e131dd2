import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur.errors import ModelError
from affineur.tasks import Embedding, MultiLabel, SingleLabel


def test_a_multi_label_margin_follows_the_label_nearest_its_threshold():
    task = MultiLabel("abc", [0.5, 0.5, 0.8])
    assert task.margins(np.array([[0.99, 0.1, 0.85], [0.5, 0.9, 0.01]])) == pytest.approx([0.25, 0])


def test_a_multi_label_answer_is_right_only_if_every_label_is():
    task = MultiLabel("abc")
    logits = np.array([[2.0, -2, 2], [2, -2, 2], [-2, -2, -2]])
    assert task.correct(logits, task.encode([["c", "a"], ["a"], []])).tolist() == [True, False, True]


def test_an_encoder_with_no_head_compares_directions_and_does_not_classify():
    task = Embedding([])
    reference = np.array([[1.0, 0], [1, 0]])
    assert task.agree(np.array([[3.0, 0.1], [1, 0.5]]), reference).tolist() == [True, False]
    with pytest.raises(ModelError, match="no trained head"):
        task.probabilities(reference)


@given(st.integers(0, 2**32), st.floats(0.02, 50), st.sampled_from([1e-3, 1, 1e4]), st.booleans())
def test_any_logits_give_valid_probabilities_and_the_same_decisions(seed, temperature, scale, multi_label):
    rng = np.random.default_rng(seed)
    task = MultiLabel("abcd", rng.uniform(0.1, 0.9, 4)) if multi_label else SingleLabel("abcd")
    logits = rng.normal(size=(20, 4)) * scale
    probabilities = task.probabilities(logits, temperature)
    for values in (probabilities, task.margins(probabilities, temperature)):
        assert ((values >= 0) & (values <= 1)).all()
    if not multi_label:
        assert probabilities.sum(1) == pytest.approx(1)
        assert (probabilities.argmax(1) == task.decide(logits)).all()
