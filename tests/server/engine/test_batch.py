import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from affineur.engine.batch import split_by_budget


@given(st.lists(st.integers(2, 512), min_size=1, max_size=200), st.integers(16, 2048))
def test_every_text_is_in_exactly_one_batch(lengths, budget):
    lengths = np.array(lengths)
    groups = split_by_budget(lengths, budget)
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * lengths[group].max() <= budget for group in groups)
