from contextlib import ExitStack
from dataclasses import replace

import pytest

from affineur_bench.speed.in_process import grid, in_turns, single
from affineur_bench.speed.plan import BenchmarkPlan, ModelFolders
from affineur_bench.speed.timed_engine import TimedEngine, start_engines
from affineur_bench.speed.workload import Workload

PLAN = BenchmarkPlan((), threads=1, limit=40, seconds=0, turns=1, batches=(1,), lengths=())


def test_turns_alternate_and_the_first_is_thrown_away():
    clock = iter(range(6))
    assert in_turns([lambda: next(clock)] * 2, turns=2) == [[3, 4], [2, 5]]


@pytest.mark.parametrize("section", [single, grid])
def test_on_a_gpu_an_engine_meets_every_batch_before_its_turns(section, plain_bundle, monkeypatch):
    workload = Workload("model", ModelFolders(plain_bundle), PLAN)
    whole_passes = []
    with ExitStack() as stack:
        [on_cpu] = start_engines(workload, [], PLAN, stack)
        engine = TimedEngine(on_cpu.name, workload, replace(PLAN, device="cuda"), on_cpu.process)
        engine.use({"threads": 1})

        def time(batches, *arguments, **options):
            durations = on_cpu.time(batches, *arguments, **options)
            whole_passes.append(len(durations) >= len(batches))
            return durations

        monkeypatch.setattr(engine, "time", time)
        section([engine], PLAN)
    assert whole_passes == [True, False, False]  # then the turn that warms up, and the timed one
