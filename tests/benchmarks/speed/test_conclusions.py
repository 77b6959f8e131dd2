import numpy as np
import pytest

from affineur_bench.speed.conclusions import advise, guard_notes, ratios
from affineur_bench.speed.results import Fidelity, Latency, Measurement, ModelFacts, Rate
from affineur_bench.speed.tables import measurements_table


def row(section, engine, rate=None, model="m", **figures):
    unused = {"provider": "", "device": "", "settings": "", "fidelity": Fidelity(1), "peak_megabytes": 1}
    return Measurement(section=section, model=model, engine=engine, rate=rate and Rate.of([rate]), **unused, **figures)


def found(rows):
    return {(ratio.engine, ratio.figure, ratio.against): ratio.value for ratio in ratios(rows)}


def test_throughput_is_divided_by_the_fastest_peer_of_the_same_model():
    rates = {"affineur": 900, "openvino-int8": 300, "pytorch-fp32": 50, "optimum-int8-unsorted": 100}
    rows = [row("throughput", *each) for each in rates.items()] + [row("throughput", "openvino-int8", 800, "other")]
    assert found(rows) == {
        ("affineur", "texts/s", "openvino-int8, the fastest peer"): 3,
        ("affineur", "texts/s", "optimum-int8-unsorted"): 9,
    }


def test_each_percentile_has_its_own_best_peer():
    tails = {"affineur": (1, 4, 8), "a": (2, 8, None), "b": (4, 5, 16)}
    assert found([row("single", name, latency=Latency(100, *tail)) for name, tail in tails.items()]) == {
        ("affineur", "p50 latency", "a, the best peer"): 0.5,
        ("affineur", "p95 latency", "b, the best peer"): 0.8,
        ("affineur", "p99 latency", "b, the best peer"): 0.5,
    }


def test_servers_are_compared_with_a_peer_and_with_the_engine_alone():
    rows = [row("http", "affineur", 600, route="/"), row("http", "infinity-int8", 60, route="/")]
    rows += [row("http", "affineur", 1000), row("http", "affineur-full", 200)]
    rows += [
        row("ranking", "affineur-full", 110, route="/v1/classify"),
        row("ranking", "affineur-full", 100, route="/"),
    ]
    assert found(rows) == {
        ("affineur", "requests/s", "infinity-int8, the fastest peer"): 10,
        ("affineur", "requests/s", "itself in process"): 0.6,
        ("affineur-full", "time to rank", "classifying at full depth"): 1.1,
    }


def test_a_tripped_guard_is_named_in_ratios_tables_and_notes():
    rows = [row("http", "affineur", 300, route="/"), row("http", "affineur", 600, guard_tripped=True)]
    rows += [row("throughput", "affineur", 600, guard_tripped=True), row("throughput", "pytorch-fp32", 60)]
    assert found(rows) == {
        ("affineur", "requests/s", "itself in process (guard tripped)"): 0.5,
        ("affineur (guard tripped)", "texts/s", "pytorch-fp32, the fastest peer"): 10,
    }
    assert [line[0] for line in measurements_table(rows[:2]).lines] == ["affineur", "affineur (guard tripped)"]
    [note] = guard_notes(rows)
    assert note.startswith("m: too many early answers differed")
    assert guard_notes(rows[:1]) == []


@pytest.mark.parametrize(
    ("budget", "mistakes", "choice"),
    [(30, 140, "large"), (30, 102, "small"), (15, 140, "small"), (5, 140, None), (30, None, "large")],
)
def test_the_slower_model_is_chosen_only_if_it_fits_and_is_better(budget, mistakes, choice):
    models = [ModelFacts(name, "", "int8", layers, [], 1000, 9) for name, layers in (("large", 12), ("small", 6))]
    rows = [row("single", "affineur", model=m.name, latency=Latency(500, 1, 2, 2 * m.layers)) for m in models]
    correct = {name: mistakes and np.arange(1000) >= wrong for name, wrong in (("large", 100), ("small", mistakes))}
    assert advise(budget, models, rows, correct).model == choice
