"""The reasons for review, on made-up scores."""

import numpy as np
import pytest

from affineur.bundle import Calibration, Exit, Sensitive, Stage, Variant
from affineur.engine.postprocess import Postprocessor
from affineur.engine.scores import Scores
from affineur.stats.thresholds import Review
from affineur.tasks import MultiLabel, SingleLabel

LABELS = ["refund", "fraud", "other"]


def reasons(probabilities, novelty=0.0, *, task=SingleLabel, threshold=0.5, adaptive=False, **calibration):
    probabilities = np.array([probabilities])
    logits = np.log(probabilities / (1 - probabilities) if task is MultiLabel else probabilities)
    zero = np.zeros(1, int)
    scores = Scores([""], logits, zero, zero, zero > 0, novelty=np.array([novelty]), adaptive=adaptive)
    review = dict.fromkeys(("adaptive", "full"), Review(threshold))
    stages = [Stage(id="model", file="model.onnx", layers=1)]
    variant = Variant(precision="fp32", stages=stages, calibration=Calibration(review=review, **calibration))
    [result] = Postprocessor(task(LABELS), variant).results(scores, 1)
    assert result.needs_review == bool(result.review_reasons)
    return result.review_reasons


FRAUD = Sensitive(labels=["fraud"], thresholds={"full": 0.02, "adaptive": 0.05})
CLEAR = [0.98, 0.01, 0.01]


@pytest.mark.parametrize(
    ("probabilities", "novelty", "expected"),
    [
        (CLEAR, 1.0, []),
        (CLEAR, 1.1, ["unfamiliar"]),
        ([0.5, 0.01, 0.49], 0, ["ambiguous"]),
        ([0.01, 0.98, 0.01], 0, ["sensitive"]),
        ([0.96, 0.03, 0.01], 0, ["sensitive"]),
        ([0.4, 0.3, 0.3], 2, ["ambiguous", "unfamiliar", "sensitive"]),
    ],
)
def test_every_reason_that_holds_is_given(probabilities, novelty, expected):
    assert reasons(probabilities, novelty, novelty_threshold=1.0, sensitive=FRAUD) == expected


def test_each_depth_has_its_own_sensitive_threshold():
    assert reasons([0.96, 0.03, 0.01], adaptive=True, sensitive=FRAUD) == []


def test_with_no_threshold_a_text_is_uncertified_and_a_sensitive_answer_is_still_named():
    assert reasons(CLEAR, threshold=None) == ["uncertified"]
    uncalibrated = Sensitive(labels=["fraud"])
    assert reasons([0.01, 0.98, 0.01], threshold=None, sensitive=uncalibrated) == ["sensitive", "uncertified"]


def test_a_models_own_class_for_off_topic_texts_is_unfamiliar():
    assert reasons([0.01, 0.01, 0.98], none_label="other") == ["unfamiliar"]
    assert reasons(CLEAR, none_label="other") == []


def test_a_sensitive_label_flags_a_multi_label_text_whatever_its_other_labels():
    assert reasons([0.99, 0.9, 0.01], task=MultiLabel, sensitive=FRAUD) == ["sensitive"]
    assert reasons([0.99, 0.01, 0.99], task=MultiLabel, sensitive=FRAUD) == []


def test_the_student_has_its_own_novelty_threshold():
    student = Exit(id="student", file="student.onnx", threshold=0.5, max_tokens=9, novelty_band=(1.0, 2.0))
    stages = [Stage(id="embeddings", file="a", layers=0, exit=student), Stage(id="layer-1", file="b", layers=1)]
    calibration = Calibration(review=dict.fromkeys(("adaptive", "full"), Review(0.0)), novelty_threshold=5.0)
    postprocessor = Postprocessor(
        SingleLabel(LABELS), Variant(precision="fp32", stages=stages, calibration=calibration)
    )
    novelty = np.array([0.5, 1.5, 2.5, 2.5, 5.5])
    assert student.lets_leave(np.ones(3), np.ones(3), novelty[:3]).tolist() == [True, False, True]
    answered_by = np.array([0, 1, 0, 1, 1])
    scores = Scores([""] * 5, np.ones((5, 3)), answered_by, answered_by, np.zeros(5, bool), novelty=novelty)
    assert [result.needs_review for result in postprocessor.results(scores, 1)] == [False, False, True, False, True]
