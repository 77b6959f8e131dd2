"""The novelty graph, on made-up vectors."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from affineur.engine.batch import Batch
from affineur.engine.cpu import CpuGraph
from affineur.stats.intervals import auroc
from affineur_export.novelty.score import RARITY_WEIGHT, SHRINKAGE, Distance, NoveltyScore, Rarity, Resemblance

WIDTH = 16


def batch_of(*texts):
    ids = np.concatenate(texts)
    return Batch(np.array([len(text) for text in texts], np.int32), np.stack([ids, 0 * ids, 0 * ids], 1))


def clusters(rng, centres, count):
    classes = rng.integers(len(centres), size=count)
    return (centres[classes] + rng.normal(size=(count, WIDTH))).astype(np.float32), classes


def served(score, vectors, folder):
    """The graph's output for texts whose one token has no rarity."""
    score.write(folder / "novelty.onnx")
    batch = batch_of(*[[0]] * len(vectors))
    return CpuGraph(folder / "novelty.onnx").run_after(batch, {"vectors": vectors})["novelty"]


NO_RARITY = Rarity(np.zeros((1, 1), np.float16))


def test_rarity_counts_the_texts_that_hold_a_token_and_not_its_repeats():
    rarity = Rarity.fit(batch_of([1, 1, 1, 2], [2, 3], [2]), vocabulary=5)
    expected = [1 / 2, 1 / 4, (1 + 1 / 4) / 2]
    assert rarity.of(batch_of([1], [2, 2], [4, 2])) / RARITY_WEIGHT == pytest.approx(expected, abs=1e-3)


def test_the_graph_gives_the_mahalanobis_distance_to_the_nearest_class(tmp_path):
    rng = np.random.default_rng(0)
    training, classes = clusters(rng, rng.normal(size=(3, WIDTH)) * 3, 500)
    others = rng.normal(size=(20, WIDTH)).astype(np.float32)
    distance = Distance.fit(training, classes * 2)  # a model need not predict every class
    units = distance.units(training)
    means = np.stack([units[classes == number].mean(0) for number in range(3)])
    covariance = np.cov((units - means[classes]).T, bias=True)
    shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * np.trace(covariance) / WIDTH * np.eye(WIDTH)
    expected = cdist(distance.units(others), means, "mahalanobis", VI=np.linalg.inv(shrunk)).min(1)
    found = served(NoveltyScore(NO_RARITY, {"vectors": distance}), others, tmp_path)
    assert found == pytest.approx(np.log(expected**2 / WIDTH), abs=1e-3)


@pytest.mark.parametrize("distinct", [1, 3])
def test_fewer_distinct_vectors_than_dimensions_still_give_finite_scores(distinct, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(distinct + 5, WIDTH)).astype(np.float32)
    training = np.repeat(vectors[:distinct], 40, axis=0)
    score = NoveltyScore(NO_RARITY, {"vectors": Distance.fit(training, np.zeros(len(training), int))})
    assert np.isfinite(served(score, vectors, tmp_path)).all()


def test_examples_teach_off_topic_texts_that_lie_close_to_a_class(tmp_path):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(3, WIDTH)) * 3
    nearby = centres[:1] + 2.5 * np.eye(WIDTH)[0]
    training, classes = clusters(rng, centres, 600)
    untaught = NoveltyScore(NO_RARITY, {"vectors": Distance.fit(training, classes)})
    examples = [untaught.features({"vectors": vectors}) for vectors in (training, clusters(rng, nearby, 40)[0])]
    taught = NoveltyScore(NO_RARITY, untaught.distances, Resemblance.fit(*examples))
    off_topic, on_topic = clusters(rng, nearby, 500)[0], clusters(rng, centres, 500)[0]
    before, after = (auroc(served(s, off_topic, tmp_path), served(s, on_topic, tmp_path)) for s in (untaught, taught))
    assert after > max(0.9, before + 0.1)
