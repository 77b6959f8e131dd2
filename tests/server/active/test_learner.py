import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from affineur.active import learner
from affineur.active.learner import Points, fit_space, log_prior, refit, shortlist
from affineur.tasks import top_margins

pytestmark = pytest.mark.filterwarnings("error")
TOPICS = np.arange(600) % 6


@pytest.fixture(scope="module")
def points():
    """Six topics, as fp16 vectors around a large mean."""
    vectors = np.random.default_rng(0).standard_normal((600, 48)) + 6 * np.eye(48)[TOPICS] + 3
    return Points(fit_space(vectors.astype(np.float16)).project(vectors.astype(np.float16)))


def with_prior(points, said, labels=6):
    """The points, scored by a model of six classes that is 94 % sure of `said`."""
    return Points(points.features, log_prior(np.eye(6)[said] * 0.928 + 0.012, np.arange(6), labels))


def test_the_head_is_a_logistic_regression(points):
    padded = np.column_stack([points.features, np.full(600, learner.BIAS)])
    reference = LogisticRegression(C=learner.INVERSE_PENALTY, fit_intercept=False, tol=1e-8)
    expected = reference.fit(padded[:100], TOPICS[:100]).predict_proba(padded)
    for previous in (None, refit(points[:90], TOPICS[:90], 6), refit(points[:90], TOPICS[:90] % 2, 2)):
        head = refit(points[:100], TOPICS[:100], 6, previous)
        np.testing.assert_allclose(head.probabilities(points), expected, atol=0.01)


def test_with_no_label_the_head_says_what_the_model_says(points):
    scored = with_prior(points, TOPICS)
    head = refit(scored[:0], TOPICS[:0], 6)
    assert head.trusted
    np.testing.assert_allclose(head.probabilities(scored).max(1), 0.94, atol=0.01)


@pytest.mark.parametrize("label", [1, 6], ids=["a mistake", "a new label"])
def test_a_few_labels_correct_the_model_on_their_topic_alone(points, label):
    scored, truth = with_prior(points, TOPICS, labels=7), np.where(TOPICS == 0, label, TOPICS)
    said = refit(scored[:60], truth[:60], 7).probabilities(scored[60:]).argmax(1)
    assert (said == truth[60:]).mean() > 0.97


def test_merged_classes_add_their_chances():
    prior = log_prior(np.array([[0.3, 0.4, 0.3]]), np.array([0, 1, 0]), 3)
    np.testing.assert_allclose(np.exp(prior), [[0.6, 0.4, 0]], atol=0.002)


def test_a_head_with_no_prior_needs_enough_labels_of_several_kinds(points):
    assert not refit(points[:11], TOPICS[:11], 6).trusted
    assert refit(points[:12], TOPICS[:12], 6).trusted
    assert not refit(points[::6], TOPICS[::6], 6).trusted


def test_the_first_texts_are_typical_and_go_to_the_topics_with_no_label(points):
    first = shortlist(refit(points[:0], TOPICS[:0], 6), points, 50)[:6]
    assert sorted(TOPICS[first]) == list(range(6))
    centres = np.array([points.features[topic == TOPICS].mean(0) for topic in range(6)])
    typicality = (points.features * centres[TOPICS]).sum(1)
    assert typicality[first].min() > np.median(typicality)
    head = refit(points[first[:2]], TOPICS[first[:2]], 6)
    assert set(TOPICS[shortlist(head, points, 2, leased=points[first[2:4]])]) == set(TOPICS[first[4:]])


def test_a_trusted_head_asks_about_ambiguous_texts(points):
    head, pool = refit(points[:30], TOPICS[:30], 6), points[30:]
    margins = top_margins(head.probabilities(pool))
    assert margins[shortlist(head, pool, 10)].max() < np.quantile(margins, 0.25)


@pytest.mark.parametrize("labelled", [0, 30])
def test_near_copies_of_a_picked_leased_or_labelled_text_come_last(points, labelled):
    head = refit(points[:labelled], TOPICS[:labelled], 6)
    favourite = points.features[30:][shortlist(head, points[30:], 1)]
    copies = favourite + np.random.default_rng(0).normal(0, 0.002, (3500, 48)).astype(np.float32)
    pool = Points(np.concatenate([copies, points.features[30:]]))

    def asked(head, leased=None):
        return int((pool.features[shortlist(head, pool, 40, leased)] @ favourite.T > 0.99).sum())

    assert asked(head) == 1
    assert asked(head, leased=Points(favourite)) == 0
    answered = Points(np.concatenate([head.labelled, favourite]))
    assert asked(refit(answered, np.append(TOPICS[:labelled], 0), 6)) == 0


@given(
    size=st.integers(0, 30),
    k=st.integers(1, 40),
    different=st.integers(1, 30),
    labelled=st.integers(0, 14),
    labels=st.integers(1, 3),
    prior=st.booleans(),
)
def test_a_shortlist_has_k_different_rows_and_follows_its_seed(size, k, different, labelled, labels, prior):
    vectors = np.random.default_rng(0).standard_normal((different, 8))[np.arange(44) % different]
    everything = Points(fit_space(vectors).project(vectors), np.zeros((44, labels), np.float32) if prior else None)
    head, pool = refit(everything[:labelled], np.arange(labelled) % labels, labels), everything[14 : 14 + size]
    rows = shortlist(head, pool, k, seed=3).tolist()
    assert len(rows) == len(set(rows)) == min(k, size)
    assert rows == shortlist(head, pool, k, seed=3).tolist()
    assert rows[:2] == shortlist(head, pool, min(k, 2), seed=3).tolist()
