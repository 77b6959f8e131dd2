"""Certifying the student, on made-up logits."""

import numpy as np

from affineur.bundle import Exit
from affineur.tasks import SingleLabel
from affineur_export.distill import policy

TASK = SingleLabel([])
CLOSED = Exit(id="student", file="student.onnx", threshold=1, max_tokens=50)


def answers(full, student, rng):
    novelty = rng.normal(size=len(full))
    unfamiliar = novelty + rng.normal(size=len(full)) > 2.5
    return policy.Answers(TASK, student, novelty, full, unfamiliar, np.full(len(full), 12), layers=6)


def noisy_student(rows, noise, rng):
    """A student that sees the full model's logits through noise."""
    full = rng.normal(size=(rows, 5)) * 4
    return answers(full, full + rng.normal(size=full.shape) * noise, rng)


def test_the_certificate_holds_on_other_texts():
    rng = np.random.default_rng(0)
    population = noisy_student(100_000, 2.0, rng)
    margins = TASK.margins(TASK.probabilities(population.student))
    differs = (population.student.argmax(1) != population.full.argmax(1)) & ~TASK.near_ties(population.full)
    exits = [policy.certify(noisy_student(1000, 2.0, rng), CLOSED, lambda _: True).exit for _ in range(100)]
    rates = [(differs & exit_.lets_leave(margins, population.lengths, population.novelty)).mean() for exit_ in exits]
    assert np.mean(np.array(rates) > policy.DISAGREEMENT_BUDGET) <= 0.05
    assert np.median(rates) > 0.002


def test_a_student_that_is_unsure_but_right_answers_all_but_the_least_familiar_texts():
    rng = np.random.default_rng(0)
    full = rng.normal(size=(1000, 2)) * 0.3
    assert policy.certify(answers(full, full, rng), CLOSED, lambda _: True).leaving.mean() > 0.915


def test_the_student_and_its_second_opinions_flag_as_many_texts_as_the_encoder_alone():
    given = noisy_student(5000, 2.0, np.random.default_rng(0))
    outcome = policy.certify(given, CLOSED, lambda _: True)
    low, high = outcome.exit.novelty_band
    confident = TASK.margins(TASK.probabilities(given.student)) >= outcome.exit.threshold
    sent_on = confident & ~outcome.leaving
    by_student = (outcome.leaving & (given.novelty > high)).sum()
    assert 0 < by_student == (confident & given.unfamiliar).sum() - (sent_on & given.unfamiliar).sum()
    assert ((low < given.novelty[sent_on]) & (given.novelty[sent_on] <= high)).all()
    assert sent_on.sum() == int(0.08 * confident.sum()) > 0


def test_a_student_that_guesses_saves_no_work():
    outcome = policy.certify(noisy_student(5000, 30, np.random.default_rng(0)), CLOSED, lambda _: True)
    assert outcome is None or outcome.work > 1 - policy.MIN_SAVING
