from affineur_bench.speed.results import Latency


def test_a_percentile_needs_enough_calls():
    assert Latency.of([0.001] * 19) == Latency(19, 1, None, None)
    assert Latency.of([0.001] * 100) == Latency(100, 1, 1, 1)
