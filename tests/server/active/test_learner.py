import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from affineur.active import learner
from affineur.active.features import Features, fit_pca, log_odds_prior, log_prior
from affineur.active.learner import refit, shortlist
from affineur.tasks import MultiLabel, SingleLabel, top_margins

pytestmark = pytest.mark.filterwarnings("error")
TOPICS = np.arange(600) % 6
FLAGS = np.column_stack([TOPICS < 2, TOPICS % 2, TOPICS == 3]).astype(np.int64)  # from no label a text to two


def task(classes, kind=SingleLabel):
    return kind([str(number) for number in range(classes)])


SIX = task(6)


@pytest.fixture(scope="module")
def features():
    """Six topics, as fp16 vectors around a large mean."""
    vectors = np.random.default_rng(0).standard_normal((600, 48)) + 6 * np.eye(48)[TOPICS] + 3
    return Features(fit_pca(vectors.astype(np.float16)).project(vectors.astype(np.float16)))


def with_prior(features, predicted, labels=6):
    """The features, scored by a model of six classes that is 94 % sure of `predicted`."""
    return Features(features.values, log_prior(np.eye(6)[predicted] * 0.928 + 0.012, np.arange(6), labels))


def test_the_learner_is_a_logistic_regression(features):
    padded = np.column_stack([features.values, np.full(600, learner.BIAS)])
    reference = LogisticRegression(alpha=1 / learner.INVERSE_PENALTY, fit_intercept=False, tol=1e-8)
    expected = reference.fit(padded[:100], TOPICS[:100]).predict_proba(padded)
    for previous in (None, refit(features[:90], TOPICS[:90], SIX), refit(features[:90], TOPICS[:90] % 2, task(2))):
        fitted = refit(features[:100], TOPICS[:100], SIX, previous)
        np.testing.assert_allclose(fitted.probabilities(features), expected, atol=0.01)


def test_a_multi_label_learner_is_a_regression_for_each_label(features):
    padded = np.column_stack([features.values, np.full(600, learner.BIAS)])
    reference = LogisticRegression(alpha=1 / learner.MULTI_LABEL_INVERSE_PENALTY, fit_intercept=False, tol=1e-8)
    expected = [reference.fit(padded[:100], column[:100]).predict_proba(padded)[:, 1] for column in FLAGS.T]
    fitted = refit(features[:100], FLAGS[:100], task(3, MultiLabel))
    np.testing.assert_allclose(fitted.probabilities(features).T, expected, atol=0.01)


def test_a_multi_label_learner_starts_from_the_model_and_asks_first_where_most_labels_are_uncertain(features):
    probabilities = np.full((600, 3), 0.02)
    probabilities[:100, 0] = 0.5
    probabilities[7] = 0.6
    scored = Features(features.values, log_odds_prior(probabilities, np.arange(3), 3))
    fitted = refit(scored[:0], FLAGS[:0], task(3, MultiLabel))
    np.testing.assert_allclose(fitted.probabilities(scored), probabilities, atol=0.002)
    assert fitted.margins(scored).argmin() == 7
    assert shortlist(fitted, scored, 10).max() < 100


def test_with_no_label_the_learner_says_what_the_model_says(features):
    scored = with_prior(features, TOPICS)
    fitted = refit(scored[:0], TOPICS[:0], SIX)
    assert fitted.trusted
    np.testing.assert_allclose(fitted.probabilities(scored).max(1), 0.94, atol=0.01)


@pytest.mark.parametrize("label", [1, 6], ids=["a mistake", "a new label"])
def test_a_few_labels_correct_the_model_on_their_topic_alone(features, label):
    scored, truth = with_prior(features, TOPICS, labels=7), np.where(TOPICS == 0, label, TOPICS)
    predicted = refit(scored[:60], truth[:60], task(7)).probabilities(scored[60:]).argmax(1)
    assert (predicted == truth[60:]).mean() > 0.97


def test_a_learner_with_no_prior_needs_enough_labels_of_several_kinds(features):
    assert not refit(features[:11], TOPICS[:11], SIX).trusted
    assert refit(features[:12], TOPICS[:12], SIX).trusted
    assert not refit(features[::6], TOPICS[::6], SIX).trusted


def test_the_first_texts_are_typical_and_go_to_the_topics_with_no_label(features):
    first = shortlist(refit(features[:0], TOPICS[:0], SIX), features, 50)[:6]
    assert sorted(TOPICS[first]) == list(range(6))
    centres = np.array([features.values[topic == TOPICS].mean(0) for topic in range(6)])
    typicality = (features.values * centres[TOPICS]).sum(1)
    assert typicality[first].min() > np.median(typicality)
    fitted = refit(features[first[:2]], TOPICS[first[:2]], SIX)
    assert set(TOPICS[shortlist(fitted, features, 2, leased=features[first[2:4]])]) == set(TOPICS[first[4:]])


def test_a_trusted_learner_asks_about_ambiguous_texts(features):
    fitted, pool = refit(features[:30], TOPICS[:30], SIX), features[30:]
    margins = top_margins(fitted.probabilities(pool))
    assert margins[shortlist(fitted, pool, 10)].max() < np.quantile(margins, 0.25)


@pytest.mark.parametrize("labelled", [0, 30])
def test_near_copies_of_a_picked_leased_or_labelled_text_come_last(features, labelled):
    fitted = refit(features[:labelled], TOPICS[:labelled], SIX)
    favourite = features.values[30:][shortlist(fitted, features[30:], 1)]
    copies = favourite + np.random.default_rng(0).normal(0, 0.002, (3500, 48)).astype(np.float32)
    pool = Features(np.concatenate([copies, features.values[30:]]))

    def asked(fitted, leased=None):
        return int((pool.values[shortlist(fitted, pool, 40, leased)] @ favourite.T > 0.99).sum())

    assert asked(fitted) == 1
    assert asked(fitted, leased=Features(favourite)) == 0
    answered = Features(np.concatenate([fitted.labelled, favourite]))
    assert asked(refit(answered, np.append(TOPICS[:labelled], 0), SIX)) == 0


@given(
    size=st.integers(0, 30),
    k=st.integers(1, 40),
    different=st.integers(1, 30),
    labelled=st.integers(0, 14),
    labels=st.integers(1, 3),
    prior=st.booleans(),
    kind=st.sampled_from([SingleLabel, MultiLabel]),
)
def test_a_shortlist_has_k_different_rows_and_follows_its_seed(size, k, different, labelled, labels, prior, kind):
    vectors = np.random.default_rng(0).standard_normal((different, 8))[np.arange(44) % different]
    everything = Features(fit_pca(vectors).project(vectors), np.zeros((44, labels), np.float32) if prior else None)
    chosen = task(labels, kind)
    targets = chosen.encode([[str(row % labels)] for row in range(labelled)])
    fitted, pool = refit(everything[:labelled], targets, chosen), everything[14 : 14 + size]
    rows = shortlist(fitted, pool, k, seed=3).tolist()
    assert len(rows) == len(set(rows)) == min(k, size)
    assert rows == shortlist(fitted, pool, k, seed=3).tolist()
    assert rows[:2] == shortlist(fitted, pool, min(k, 2), seed=3).tolist()
