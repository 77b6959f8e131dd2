"""A student beside folds that had none, on made-up logits whose true probabilities are known."""

import numpy as np
import pytest

from affineur.bundle import Exit, Stage, Variant
from affineur.evaluation.calibration import ReviewSettings, uncalibrated
from affineur.evaluation.cross_validation import CrossValidation
from affineur.tasks import SingleLabel, softmax

TASK = SingleLabel("abcde")
STUDENT = Exit(id="student", file="student.onnx", threshold=0.5, max_tokens=50)
STAGES = [Stage(id="embeddings", file="e.onnx", layers=0, exit=STUDENT), Stage(id="last", file="l.onnx", layers=1)]
VARIANT = Variant(precision="int8", stages=STAGES, calibration=uncalibrated())


def draw(rows, rng):
    """The full model is calibrated. A student that sees its logits through noise answers when it feels sure."""
    full = rng.normal(size=(rows, 5)) * 4
    student = full + rng.normal(size=full.shape) * 1.5
    early = TASK.margins(softmax(student)) > STUDENT.threshold
    truth = (full + rng.gumbel(size=full.shape)).argmax(1)
    return CrossValidation(full, np.zeros(rows), truth, early, np.where(early[:, None], student, full), full)


def adaptive_margins(traffic, calibration):
    temperatures = np.where(traffic.early, *(calibration.temperatures[stage] for stage in ("student", "last")))
    return TASK.margins(softmax(traffic.adaptive / temperatures[:, None]))


def test_the_promise_holds_at_adaptive_depth_as_often_as_it_claims():
    rng = np.random.default_rng(0)
    traffic = draw(50_000, rng)
    wrong = traffic.adaptive.argmax(1) != traffic.truth
    errors = []
    for _ in range(40):
        calibration = draw(1500, rng).calibration(TASK, VARIANT, ReviewSettings(0.05))
        automated = ~calibration.review["adaptive"].flags(adaptive_margins(traffic, calibration))
        assert automated.mean() > 0.1
        errors.append(wrong[automated].mean())
    assert np.mean(np.array(errors) > 0.05) <= 0.1


def test_the_expected_share_of_reviews_counts_what_the_student_costs():
    traffic = draw(20_000, np.random.default_rng(0))
    calibration = traffic.calibration(TASK, VARIANT, ReviewSettings(0.05))
    flagged = calibration.review["adaptive"].flags(adaptive_margins(traffic, calibration)).mean()
    assert calibration.profiles["adaptive"].review_rate == pytest.approx(flagged, abs=0.001)
    assert calibration.profiles["full"].review_rate < flagged - 0.05
