"""Whether single tickets are still answered promptly while a large job runs."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import orjson

from affineur_bench.operations.server_under_test import (
    PROMPT_MS,
    TICKET_RATE,
    Figures,
    ServerUnderTest,
    ticket_latencies,
)
from affineur_bench.speed.load import LoadResult
from affineur_bench.speed.servers import UNCERTAINTY

RANKED_TEXTS = 10_000


def fairness(tested: ServerUnderTest) -> Figures:
    """Send single tickets for as long as a ranking runs. It passes if none fails and their p99 is under 100 ms."""
    body = orjson.dumps({"texts": list(islice(cycle(tested.texts), RANKED_TEXTS))})
    tickets = tested.requests([1])
    periods: list[LoadResult] = []
    began = time.perf_counter()
    with ThreadPoolExecutor(1) as thread:
        ranking = thread.submit(tested.server.fetch, UNCERTAINTY, body)
        while not periods or not ranking.done():
            periods.append(tested.send_steadily(tickets, rate=TICKET_RATE, seconds=1))
        ranking.result()
    figures = ticket_latencies(periods)
    figures["ranking_seconds"] = round(time.perf_counter() - began)
    figures["passed"] = not figures["failures"] and figures["p99_ms"] < PROMPT_MS
    return figures
