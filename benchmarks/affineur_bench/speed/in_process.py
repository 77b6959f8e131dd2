"""Measures of engines that are called directly. Tokenising is always included."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from affineur.types import Text
from affineur_bench.speed.contenders import Contender
from affineur_bench.speed.plan import Plan
from affineur_bench.speed.results import OURS, Latency, Rate, Row

Figure = TypeVar("Figure")

SINGLE_TEXTS = 1000
GRID_BATCHES = 16  # different batches in a cell
GRID_SHARE = 1 / 8  # of a turn's seconds, for each turn of a cell
BULK_BATCHES = 4  # a cell that fills this many of a peer's batches gets its throughput settings


def in_turns(runs: Sequence[Callable[[], Figure]], turns: int, warm: bool = True) -> list[list[Figure]]:
    """Return each run's figures, taken in turns so that a busy moment of the machine falls on all alike.

    The order reverses from one turn to the next. With `warm`, one more turn comes first and is thrown away.
    """
    figures: list[list[Figure]] = [[] for _ in runs]
    for turn in range(turns + warm):
        for place in range(len(runs))[:: -1 if turn % 2 else 1]:
            figures[place].append(runs[place]())
    return [own[warm:] for own in figures]


def bulk_run(contender: Contender, plan: Plan) -> Callable[[], float]:
    """Get ready to measure texts a second, on as many of the file's texts as fit in a turn, given in one call."""
    contender.use(contender.bulk)
    texts = contender.workload.sample(round(contender.pace * plan.seconds))
    contender.worker.forget_peak()
    return lambda: len(texts) / float(np.mean(contender.time([texts], plan.seconds / 2)))


def throughput(contenders: Sequence[Contender], plan: Plan) -> list[Row]:
    rates = in_turns([bulk_run(contender, plan) for contender in contenders], plan.turns)
    return [contender.row("throughput", rate=Rate.of(own)) for contender, own in zip(contenders, rates, strict=True)]


def single(contenders: Sequence[Contender], plan: Plan) -> list[Row]:
    def ready(contender: Contender) -> Callable[[], list[float]]:
        contender.use(contender.lone)
        contender.worker.forget_peak()
        batches = [[text] for text in contender.workload.stream(SINGLE_TEXTS)]
        return lambda: contender.time(batches, plan.seconds, calls=2)[1:]  # the first call wakes the process

    contenders = [contender for contender in contenders if _batches_itself(contender)]
    calls = in_turns([ready(contender) for contender in contenders], plan.turns)
    return [each.row("single", **_figures(own, 1)) for each, own in zip(contenders, calls, strict=True)]


def grid(contenders: Sequence[Contender], plan: Plan) -> list[Row]:
    """Time one call at each batch size and length. A cell that would take an engine over two turns is left out."""
    rows = []
    mix = float(contenders[0].workload.lengths.mean())
    cells = [(batch, length) for batch in plan.batches for length in (*plan.lengths, None)]
    # From the smallest, so that a peer changes settings once.
    for batch, length in sorted(cells, key=lambda cell: (cell[0] > 1, cell[0] * (cell[1] or mix))):
        entered = [each for each in contenders if _enters(each, batch, length, plan)]
        workloads = {each.workload for each in entered}
        count = batch * GRID_BATCHES
        texts = {each: each.of_length(length, count) if length else each.stream(count) for each in workloads}
        calls = in_turns([_cell_run(each, texts[each.workload], batch, length, plan) for each in entered], plan.turns)
        for contender, own in zip(entered, calls, strict=True):
            rows.append(contender.row("grid", batch=batch, length=length, **_figures(own, batch)))
    return rows


def _enters(contender: Contender, batch: int, length: int | None, plan: Plan) -> bool:
    workload = contender.workload
    # Joined texts are not real ones, and would say nothing of where real ones exit.
    if length and (contender.name == OURS["adaptive"] or length > workload.manifest.max_tokens):
        return False
    texts = batch * (length / float(workload.lengths.mean()) if length else 1)
    return _batches_itself(contender) and (batch == 1 or texts / contender.pace <= 2 * plan.seconds)


def _cell_run(
    contender: Contender, texts: list[Text], batch: int, length: int | None, plan: Plan
) -> Callable[[], list[float]]:
    tokens = batch * (length or contender.workload.lengths.mean())
    large = batch > 1 and tokens >= BULK_BATCHES * contender.bulk.get("tokens", 0)
    contender.use(contender.bulk if large else contender.lone)
    contender.worker.forget_peak()
    batches = [texts[start : start + batch] for start in range(0, len(texts), batch)]
    return lambda: contender.time(batches, plan.seconds * GRID_SHARE)


def _batches_itself(contender: Contender) -> bool:
    """A peer with fixed batches differs from its tuned twin in throughput alone."""
    return contender.peer is None or contender.tunable


def _figures(turns: list[list[float]], batch: int) -> dict[str, object]:
    rate = Rate.of([batch / float(np.mean(calls)) for calls in turns])
    return {"rate": rate, "latency": Latency.of([seconds for calls in turns for seconds in calls])}
