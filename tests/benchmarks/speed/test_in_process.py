from affineur_bench.speed.in_process import in_turns


def test_turns_alternate_and_the_first_is_thrown_away():
    clock = iter(range(6))
    assert in_turns([lambda: next(clock)] * 2, turns=2) == [[3, 4], [2, 5]]
