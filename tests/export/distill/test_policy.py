"""Choosing and certifying exits, on made-up logits."""

import numpy as np

from affineur.tasks import SingleLabel
from affineur_export.distill import policy

TASK = SingleLabel([])


def noisy_exits(rows, noises, rng, layers=6):
    """Exits that see the full model's logits through more or less noise."""
    full = rng.normal(size=(rows, 5)) * 4
    by_exit = {layer: full + rng.normal(size=full.shape) * noise for layer, noise in noises.items()}
    return policy.ExitLogits(TASK, by_exit, full, np.full(rows, 12), layers, max_tokens=50)


def test_the_certificate_holds_on_other_texts():
    rng = np.random.default_rng(0)
    population = noisy_exits(100_000, {0: 2.0}, rng)
    margins = TASK.margins(TASK.probabilities(population.by_exit[0]))
    differs = (population.by_exit[0].argmax(1) != population.full.argmax(1)) & ~TASK.near_ties(population.full)
    outcomes = [policy.certify(noisy_exits(1000, {0: 2.0}, rng), (0,), lambda _: True) for _ in range(100)]
    rates = np.array([(differs & (margins >= outcome.thresholds[0])).mean() for outcome in outcomes])
    assert (rates > policy.DISAGREEMENT_BUDGET).mean() <= 0.05
    assert np.median(rates) > 0.002


def test_thresholds_can_fall_low_when_an_exit_is_unsure_but_right():
    full = np.random.default_rng(0).normal(size=(1000, 2)) * 0.3
    logits = policy.ExitLogits(TASK, {0: full}, full, np.full(1000, 9), layers=6, max_tokens=50)
    outcome = policy.certify(logits, (0,), lambda _: True)
    assert (outcome.layers == 0).all()


def test_exits_that_save_too_little_are_left_out():
    rng = np.random.default_rng(0)
    assert policy.choose_exits(noisy_exits(5000, {0: 30, 3: 0.01, 4: 0.01, 5: 30}, rng)) == (3,)
    assert policy.choose_exits(noisy_exits(5000, {0: 0.3, 3: 0.01}, rng)) == (0,)
    assert policy.choose_exits(noisy_exits(5000, {0: 30, 3: 30}, rng)) == ()
