import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur.active.strategies import MAX_DIVERSE, STRATEGIES, Pool, needs_vectors, select
from affineur.errors import InputError


def random_pool(size, hidden=16):
    rng = np.random.default_rng(0)
    return Pool(rng.random(size), rng.random(size), rng.standard_normal((size, hidden), np.float32))


def pick(pool, k, strategy, seed=0):
    return select(pool, k, strategy, np.random.default_rng(seed)).tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("strategy", STRATEGIES)
class TestEveryStrategy:
    @given(size=st.integers(0, 40), k=st.integers(1, 50), different=st.integers(1, 40))
    def test_picks_k_different_rows_or_the_whole_pool(self, strategy, size, k, different):
        source, rows = random_pool(different), np.arange(size) % different
        picked = pick(Pool(source.margins[rows], source.entropies[rows], source.vectors[rows]), k, strategy)
        assert len(picked) == len(set(picked)) == min(k, size)
        assert set(picked) <= set(range(size))

    @pytest.mark.parametrize("value", [0.0, 0.1, 300.0])
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_identical_points_are_each_picked_once(self, strategy, value, dtype):
        pool = Pool(np.zeros(300), np.zeros(300), np.full((300, 80), value, dtype))
        assert len(set(pick(pool, 10, strategy))) == 10
        assert sorted(pick(pool, 301, strategy)) == list(range(300))

    def test_the_same_seed_breaks_ties_the_same_way(self, strategy):
        pool = Pool(np.zeros(200), np.zeros(200), random_pool(200).vectors)
        assert pick(pool, 10, strategy, seed=1) == pick(pool, 10, strategy, seed=1)
        assert (pick(pool, 10, strategy, seed=1) != pick(pool, 10, strategy, seed=2)) == (strategy == "random")

    def test_the_pool_is_only_read(self, strategy):
        pool = random_pool(100)
        for array in (pool.margins, pool.entropies, pool.vectors):
            array.flags.writeable = False
        assert len(pick(pool, 5, strategy)) == 5

    def test_an_impossible_k_is_refused(self, strategy):
        for k in (0, None, MAX_DIVERSE + 1) if needs_vectors(strategy) else (0,):
            with pytest.raises(InputError, match="k "):
                pick(random_pool(5), k, strategy)


@pytest.mark.parametrize("strategy", ["margin", "diversity", "margin-diversity", "margin-cluster"])
def test_the_most_ambiguous_text_comes_first(strategy):
    pool = random_pool(300)
    assert pick(pool, 8, strategy)[0] == pool.margins.argmin()


@pytest.mark.parametrize(("copies", "k"), [(30, 10), (2700, 10), (1500, 150)])
def test_near_copies_get_one_place_in_a_batch(copies, k):
    pool = random_pool(3000, hidden=96)
    pool.vectors[:copies] = pool.vectors[0] + 0.05 * pool.vectors[:copies]
    pool.vectors[:] += 20  # an encoder's vectors share a large mean
    pool.margins[:copies] /= 1e6
    assert all(row < copies for row in pick(pool, k, "margin")[:10])
    assert sum(row < copies for row in pick(pool, k, "margin-cluster")) == 1


def test_each_cluster_of_ambiguous_texts_gives_one():
    pool, topics = random_pool(400, hidden=64), np.arange(400) % 4
    vectors = np.eye(64)[topics] * 25 + pool.vectors
    picked = pick(Pool(np.arange(400) / 400, pool.entropies, vectors), 4, "margin-cluster")
    assert sorted(topics[picked]) == [0, 1, 2, 3]
    assert max(picked) < 40
