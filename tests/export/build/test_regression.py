import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from affineur.tasks import MultiLabel, SingleLabel, sigmoid, softmax
from affineur_export.build.regression import fit_on_vectors, fit_regression, logits_of

FEATURES = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32) / 2
CLASSES = (FEATURES[:, :3] + np.random.default_rng(1).normal(size=(200, 3)) / 2).argmax(1)
TARGETS = np.eye(3, dtype=np.float32)[CLASSES]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_on_hard_labels_it_is_scikit_learns(form):
    single = fit_regression(SingleLabel("abc"), form(FEATURES), TARGETS, 0.1)
    expected = LogisticRegression(alpha=0.1, tol=1e-8).fit(FEATURES, CLASSES).predict_proba(FEATURES)
    assert softmax(logits_of(single, FEATURES)) == pytest.approx(expected, abs=2e-3)
    several = fit_regression(MultiLabel("abc"), form(FEATURES), TARGETS, 0.1)
    expected = LogisticRegression(alpha=0.1, tol=1e-8).fit(FEATURES, CLASSES == 1).predict_proba(FEATURES)[:, 1]
    assert sigmoid(logits_of(several, FEATURES))[:, 1] == pytest.approx(expected, abs=2e-3)


def test_the_mean_and_the_spread_of_a_dimension_change_nothing():
    moved = FEATURES * np.array([1, 50, 0.1, 1, 1, 1], np.float32) + 7
    plain, other = (logits_of(fit_on_vectors(SingleLabel("abc"), x, TARGETS, 0.1), x) for x in (FEATURES, moved))
    assert softmax(other) == pytest.approx(softmax(plain), abs=2e-3)
