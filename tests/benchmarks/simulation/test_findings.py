import numpy as np
import pytest

from affineur_bench.simulation.findings import conclude, describe
from affineur_bench.simulation.replay import Curves

RANDOM = [0.5, 0.6, 0.7, 0.8]


def findings(seeds=10, random=RANDOM, **means):
    luck = np.linspace(-0.1, 0.1, seeds)[:, None]  # shared by the strategies: only a paired test sees through it
    accuracy = {name: np.array(curve) + luck for name, curve in ({"random": random} | means).items()}
    return conclude("data", Curves([100, 200, 300, 400], accuracy, 0.9), seconds_per_label=36)


def test_a_winner_is_named_with_the_labels_and_hours_it_saves():
    found = findings(queue=[0.5, 0.81, 0.82, 0.83], entropy=[0.5, 0.5, 0.6, 0.81])
    queue = found.against_random["queue"]
    assert (queue.labels_to_match, queue.labels_saved, queue.hours_saved) == (200, 200, 2)
    assert queue.p_values == pytest.approx([1, 2 / 2**10, 2 / 2**10, 2 / 2**10])
    assert queue.p_value == pytest.approx(2 * 2 / 2**10)
    assert found.against_random["entropy"].below_random_at == [200, 300]
    assert "queue is 12.0 points above" in found.verdict
    assert found.verdict.endswith("200 labels and 2.0 hours saved. Worse than random: entropy.")
    assert "81.0 ±4.8+" in describe(found)
    assert "50.0 ±4.8-" in describe(found)


@pytest.mark.parametrize("margin", [RANDOM, [0.5, 0.605, 0.705, 0.805]], ids=["equal", "sure but tiny"])
def test_random_can_do_as_well(margin):
    assert findings(margin=margin).verdict.startswith("Random does as well here")


def test_a_gain_that_one_lucky_seed_explains_does_not_count():
    random = np.tile(RANDOM, (10, 1))
    ours = random - 0.001
    ours[:2] += 0.1
    compared = conclude("data", Curves([1, 2, 3, 4], {"random": random, "margin": ours}, 1), 30).against_random
    assert compared["margin"].gain > 0.01
    assert compared["margin"].outcome == "level"


def test_labels_that_random_did_not_need_are_not_savings():
    flat = [0.5, 0.8, 0.8, 0.8]
    assert findings(random=flat, margin=flat).against_random["margin"].labels_saved == 0


def test_the_verdict_says_when_the_winner_is_not_the_queue():
    assert "own strategy does not beat random" in findings(queue=RANDOM, margin=[0.5, 0.7, 0.8, 0.9]).verdict


def test_too_few_seeds_give_no_verdict():
    assert findings(seeds=5, margin=[0.5, 0.8, 0.9, 0.9]).verdict.endswith("Run at least 6.")
    assert "pays" in findings(seeds=6, margin=[0.5, 0.8, 0.9, 0.9]).verdict
