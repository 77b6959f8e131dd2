from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multinomial

from affineur.stats.intervals import paired_lower_bound, upper_bound
from affineur_export.retrain.performance import Performance
from affineur_export.retrain.promotion import decide_promotion


def decide(wins, losses, rows):
    """The new model is wrong on the first `losses` rows, and the old one on the last `wins`."""
    row = np.arange(rows)
    automated = np.zeros(rows, bool)
    new = Performance(row >= losses, automated, texts_per_second=100.0)
    old = Performance(row < rows - wins, automated, texts_per_second=100.0)
    return decide_promotion(new, old, "the current one", 0.05)


def model(automated=0.6, wrong=0.03, speed=1000.0):
    """On 1,000 rows, of which the same 100 are always wrong."""
    row = np.arange(1000)
    count = round(automated * 1000)
    first = 100 - round(wrong * count)
    return Performance(correct=row >= 100, automated=(first <= row) & (row < first + count), texts_per_second=speed)


def test_with_no_discordant_pair_the_bound_is_the_exact_one():
    assert paired_lower_bound(0, 0, 80, 0.9) == pytest.approx(-upper_bound(0, 80, 0.9), 0.01)
    assert (decide(0, 0, 110).passed, decide(0, 0, 115).passed) == (False, True)


def test_with_many_pairs_it_is_the_normal_one():
    normal = 0.01 - 1.2816 * np.sqrt((0.09 - 0.01**2) / 10_000)
    assert paired_lower_bound(500, 400, 10_000, 0.9) == pytest.approx(normal, abs=3e-4)


def test_the_bound_holds_nine_times_in_ten_at_the_least():
    rows = 12
    counts = [(wins, losses, rows - wins - losses) for wins in range(rows + 1) for losses in range(rows + 1 - wins)]
    bounds = np.array([paired_lower_bound(wins, losses, rows, 0.9) for wins, losses, _ in counts])
    for gain in np.arange(0, 0.6, 0.02):
        for loss in np.arange(0, 0.4, 0.02):
            assert multinomial.pmf(counts, rows, [gain, loss, 1 - gain - loss])[bounds > gain - loss].sum() <= 0.1


def test_a_refusal_tells_a_worse_model_from_too_few_rows():
    assert decide(12, 2, 60).passed
    assert "seems worse" in decide(2, 20, 200).explanation
    assert "too few to tell" in decide(3, 2, 60).explanation


@pytest.mark.parametrize(
    ("new", "old", "objection"),
    [
        (model(automated=0), model(), "automates nothing"),
        (model(automated=0.5), model(), "more texts to review"),
        (model(wrong=0.1), model(), "automated answers are wrong"),
        (model(speed=400), model(), "2.5 times as slow"),
        (model(automated=0.57, speed=800), model(), None),
        (model(automated=0), model(automated=0), None),
        (model(automated=0.4), model(wrong=0.15), None),  # the old one automates more by breaking its promise
    ],
)
def test_an_equally_accurate_model_must_also_automate_as_much_and_be_as_fast(new, old, objection):
    decision = decide_promotion(new, old, "the current one", 0.05)
    assert decision.passed == (objection is None)
    assert (objection or "Speed") in decision.explanation.splitlines()[-1]


def test_off_topic_texts_count_as_mistakes_and_not_as_automation():
    careless = replace(model(), automated_off_topic=10)
    assert decide_promotion(model(), careless, "the current one", 0.05).passed
    refused = decide_promotion(replace(model(), automated_off_topic=60), model(), "the current one", 0.05)
    assert "Over 5.0% of the new model's automated answers are wrong" in refused.explanation
