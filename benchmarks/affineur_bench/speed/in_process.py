"""The sections in which engines are called directly. Tokenising is always included."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from affineur.types import Text
from affineur_bench.speed.plan import BenchmarkPlan
from affineur_bench.speed.results import OURS, Latency, Measurement, Rate
from affineur_bench.speed.timed_engine import TimedEngine
from affineur_bench.speed.workload import Workload

SINGLE_TEXTS = 1000
GRID_BATCHES = 16  # different batches in a cell
GRID_SHARE = 1 / 8  # of a turn's seconds, for each turn of a cell
BULK_BATCHES = 4  # a cell that fills this many of a peer's batches gets its throughput settings


class _Cell(NamedTuple):
    batch: int
    length: int | None  # in tokens; None for the file's own mix

    def tokens(self, workload: Workload) -> float:
        return self.batch * (self.length or float(workload.lengths.mean()))

    def batches(self, workload: Workload) -> list[list[Text]]:
        count = self.batch * GRID_BATCHES
        texts = workload.of_length(self.length, count) if self.length else workload.stream(count)
        return [texts[start : start + self.batch] for start in range(0, count, self.batch)]


def in_turns[Figure](runs: Sequence[Callable[[], Figure]], turns: int, *, warm_up: bool = True) -> list[list[Figure]]:
    """Return each run's figures, taken in turns so that a busy moment of the machine falls on all alike.

    The order reverses from one turn to the next. With `warm_up`, one more turn comes first and is thrown away.
    """
    discarded = 1 if warm_up else 0
    figures: list[list[Figure]] = [[] for _ in runs]
    order = list(range(len(runs)))
    for _ in range(discarded + turns):
        for place in order:
            figures[place].append(runs[place]())
        order.reverse()
    return [own[discarded:] for own in figures]


def throughput_run(engine: TimedEngine, plan: BenchmarkPlan) -> Callable[[], float]:
    """Return a function that takes one turn and gives texts a second, with as many texts in a call as fit in a turn."""
    engine.use(engine.throughput_settings)
    texts = engine.workload.sample(round(engine.rough_rate * plan.seconds))
    engine.process.reset_peak()
    return lambda: len(texts) / float(np.mean(engine.time([texts], plan.seconds / 2)))


def throughput(engines: Sequence[TimedEngine], plan: BenchmarkPlan) -> list[Measurement]:
    """Measure texts a second, with the file's texts in one call."""
    rates = in_turns([throughput_run(engine, plan) for engine in engines], plan.turns)
    return [engine.measurement("throughput", rate=Rate.of(own)) for engine, own in zip(engines, rates, strict=True)]


def single(engines: Sequence[TimedEngine], plan: BenchmarkPlan) -> list[Measurement]:
    """Measure the latency of one text at a time."""

    def single_run(engine: TimedEngine) -> Callable[[], list[float]]:
        engine.use(engine.latency_settings)
        batches = [[text] for text in engine.workload.stream(SINGLE_TEXTS)]
        engine.meet_shapes(batches)
        engine.process.reset_peak()
        return lambda: engine.time(batches, plan.seconds, calls=2)[1:]  # the first call wakes the process

    engines = [engine for engine in engines if _batches_itself(engine)]
    durations = in_turns([single_run(engine) for engine in engines], plan.turns)
    return [engine.measurement("single", **_figures(own, 1)) for engine, own in zip(engines, durations, strict=True)]


def grid(engines: Sequence[TimedEngine], plan: BenchmarkPlan) -> list[Measurement]:
    """Time one call at each batch size and length. A cell that would take an engine over two turns is left out."""
    cells = [_Cell(batch, length) for batch in plan.batches for length in (*plan.lengths, None)]
    # From the smallest, so that a peer changes settings once.
    cells.sort(key=lambda cell: (cell.batch > 1, cell.tokens(engines[0].workload)))
    measurements = []
    for cell in cells:
        timed = [engine for engine in engines if _is_timed(engine, cell, plan)]
        workloads = {engine.workload for engine in timed}
        batches = {workload: cell.batches(workload) for workload in workloads}
        durations = in_turns([_cell_run(engine, cell, batches[engine.workload], plan) for engine in timed], plan.turns)
        for engine, own in zip(timed, durations, strict=True):
            figures = _figures(own, cell.batch)
            measurements.append(engine.measurement("grid", batch=cell.batch, length=cell.length, **figures))
    return measurements


def _is_timed(engine: TimedEngine, cell: _Cell, plan: BenchmarkPlan) -> bool:
    workload = engine.workload
    if not _batches_itself(engine):
        return False
    if cell.length and cell.length > workload.manifest.max_tokens:
        return False
    if cell.length and engine.name == OURS["adaptive"]:  # joined texts would say nothing of where real ones exit
        return False
    average_texts = cell.tokens(workload) / float(workload.lengths.mean())
    return cell.batch == 1 or average_texts / engine.rough_rate <= 2 * plan.seconds


def _cell_run(
    engine: TimedEngine, cell: _Cell, batches: list[list[Text]], plan: BenchmarkPlan
) -> Callable[[], list[float]]:
    tokens = cell.tokens(engine.workload)
    large = cell.batch > 1 and tokens >= BULK_BATCHES * engine.throughput_settings.get("tokens", 0)
    engine.use(engine.throughput_settings if large else engine.latency_settings)
    engine.meet_shapes(batches)
    engine.process.reset_peak()
    return lambda: engine.time(batches, plan.seconds * GRID_SHARE)


def _batches_itself(engine: TimedEngine) -> bool:
    """Say whether the engine has no fixed batch size. One that has differs from its tuned twin in throughput alone."""
    return engine.peer is None or engine.tunable


def _figures(turns: list[list[float]], batch: int) -> dict[str, Any]:
    """Summarise the seconds of each call of each turn, where a call classifies `batch` texts."""
    rate = Rate.of([batch / float(np.mean(calls)) for calls in turns])
    return {"rate": rate, "latency": Latency.of([seconds for calls in turns for seconds in calls])}
