import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer

from affineur.active.features import Features, fit_lsa, fit_projection, log_odds_prior, log_prior, unit
from affineur.active.learner import refit
from affineur.active.ngrams import hash_ngrams
from affineur.tasks import SingleLabel
from tests import support

pytestmark = pytest.mark.filterwarnings("error")


def test_the_axes_of_a_small_pool_keep_the_cosines_of_its_centred_tf_idf():
    ngrams = hash_ngrams(support.texts(60), 0)
    tf_idf = TfidfTransformer().fit_transform(np.unpackbits(ngrams, axis=1)).toarray()
    expected = unit(tf_idf - tf_idf.mean(0))
    projected = fit_lsa(ngrams).project(ngrams)
    np.testing.assert_allclose(projected @ projected.T, expected @ expected.T, atol=1e-3)


def test_the_learner_finds_in_the_words_what_the_vectors_miss():
    truth = np.arange(300) % 2
    texts = [f"{('Zorblax', 'Quimby')[label]} {text}" for label, text in zip(truth, support.texts(300), strict=True)]
    vectors = np.random.default_rng(0).standard_normal((300, 16))
    ngrams = hash_ngrams(texts, 0)
    features = Features(fit_projection(vectors, ngrams).project(vectors, ngrams))
    fitted = refit(features[:150], truth[:150], SingleLabel("ab"))
    assert (fitted.logits(features[150:]).argmax(1) == truth[150:]).mean() > 0.85


@pytest.mark.parametrize("texts", [["colis"], ["colis"] * 3, ["", " "], ["", "colis", "?"]])
def test_texts_with_the_same_ngrams_or_with_none_keep_their_vectors(texts):
    vectors = np.eye(len(texts), 4)
    ngrams = hash_ngrams(texts, 0)
    projection = fit_projection(vectors, ngrams)
    values = projection.project(vectors, ngrams)
    assert np.isfinite(values).all()
    assert len(np.unique(values.round(3), axis=0)) == len(texts)
    assert not projection.lsa.project(hash_ngrams([""], 0)).any()


def test_merged_classes_add_their_probabilities():
    prior = log_prior(np.array([[0.3, 0.4, 0.3]]), np.array([0, 1, 0]), 3)
    np.testing.assert_allclose(np.exp(prior), [[0.6, 0.4, 0]], atol=0.002)


def test_of_merged_labels_that_may_both_apply_the_likelier_counts():
    prior = log_odds_prior(np.array([[0.8, 0.5, 0.6]]), np.array([0, 1, 0]), 3)
    np.testing.assert_allclose(np.exp(prior), [[4, 1, 0]], atol=0.02)
