import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from affineur.active.geometry import deduplicate, facility_location


def test_near_copies_of_known_vectors_are_left_out():
    vectors = np.random.default_rng(0).standard_normal((600, 64), np.float32)
    assert deduplicate(vectors, 600, known=vectors[100:] + 0.01).tolist() == list(range(100))


@given(seed=st.integers(0, 1000))
def test_lazy_facility_location_picks_what_plain_greedy_search_does(seed):
    rng = np.random.default_rng(seed)
    similarity = rng.random((12, 200))
    weights = rng.random(200)
    coverage = rng.random(200) / 2
    for row in facility_location(similarity, 6, weights=weights, coverage=coverage):
        assert row == (np.maximum(similarity, coverage) @ weights).argmax()
        coverage = np.maximum(coverage, similarity[row])
