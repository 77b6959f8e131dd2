"""The sections that measure servers: saturation, latency at fixed arrival rates, and ranking."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import orjson

from affineur_bench.speed.endpoints import Endpoint, as_item, result_classes
from affineur_bench.speed.in_process import in_turns, throughput_run
from affineur_bench.speed.load import LoadResult, closed_loop, open_loop
from affineur_bench.speed.plan import BenchmarkPlan, Section
from affineur_bench.speed.results import OURS, Fidelity, Latency, Measurement, Rate
from affineur_bench.speed.servers import CLASSIFY, UNCERTAINTY
from affineur_bench.speed.timed_engine import TimedEngine

SATURATION_SHARES = (0.1, 0.4, 0.7)  # a server's default arrival rates
RANKING_OPTIONS: dict[str, dict[str, object]] = {
    CLASSIFY: {"depth": "full"},
    UNCERTAINTY: {"strategy": "margin-diversity", "k": 100},
}
WARM_UP_TEXTS = 200  # of a ranking, which then takes far less than a turn


def saturation(endpoints: Sequence[Endpoint], ours: Sequence[TimedEngine], plan: BenchmarkPlan) -> list[Measurement]:
    """Load each server on all connections, one text a request. Our engines in process take the same turns.

    The measurements are those of `endpoints`, in order, and then those of `ours`.
    """

    def load(endpoint: Endpoint) -> LoadResult:
        with endpoint.server.process.turn():
            return closed_loop(endpoint.server.port, endpoint.requests, plan.connections, plan.seconds)

    for endpoint in endpoints:
        endpoint.server.process.reset_peak()
    runs: list[Callable[[], Any]] = [partial(load, endpoint) for endpoint in endpoints]
    runs += [throughput_run(engine, plan) for engine in ours]
    figures = in_turns(runs, plan.turns)
    measurements = []
    for endpoint, results in zip(endpoints, figures[: len(endpoints)], strict=True):
        measurements.append(_under_load("http", endpoint, results))
    for engine, rates in zip(ours, figures[len(endpoints) :], strict=True):
        measurements.append(engine.measurement("http", rate=Rate.of(rates)))
    return measurements


def arrivals(endpoints: Sequence[Endpoint], saturated: Sequence[Measurement], plan: BenchmarkPlan) -> list[Measurement]:
    """Send Poisson arrivals to our servers and to each model's fastest peer, at rates that they can sustain.

    `saturated` is what `saturation` returned for the same endpoints.
    """
    rng = np.random.default_rng(0)

    def load(endpoint: Endpoint, rate: float) -> LoadResult:
        requests = max(1, round(rate * plan.seconds))
        times = np.sort(rng.uniform(0, plan.seconds, requests))
        with endpoint.server.process.turn():
            return open_loop(endpoint.server.port, endpoint.requests, times.tolist())

    capacity = {endpoint: row.rate.median for endpoint, row in zip(endpoints, saturated, strict=False) if row.rate}
    loads = []
    for endpoint in endpoints:
        peers = [other for other in endpoints if other.workload is endpoint.workload and not other.ours]
        if endpoint.ours or endpoint is max(peers, key=capacity.__getitem__):
            rates = plan.rates or [float(f"{share * capacity[endpoint]:.2g}") for share in SATURATION_SHARES]
            loads += [(endpoint, rate) for rate in rates if rate < capacity[endpoint]]
        endpoint.server.process.reset_peak()
    results = in_turns([partial(load, endpoint, rate) for endpoint, rate in loads], plan.turns, warm_up=False)
    return [
        replace(_under_load("arrivals", endpoint, own), offered=rate, rate=None)
        for (endpoint, rate), own in zip(loads, results, strict=True)
    ]


def ranking(endpoints: Sequence[Endpoint], plan: BenchmarkPlan) -> list[Measurement]:
    """Time one request that ranks many texts, against one that classifies them at full depth."""
    classified: dict[Endpoint, bytes] = {}

    def post(endpoint: Endpoint, route: str, count: int) -> float:
        texts = [as_item(text) for text in endpoint.workload.stream(count)]
        body = orjson.dumps({"texts": texts, **RANKING_OPTIONS[route]})
        with endpoint.server.process.turn():
            began = time.perf_counter()
            response = endpoint.server.fetch(route, body)
            seconds = time.perf_counter() - began
        if route == CLASSIFY:
            classified[endpoint] = response
        return seconds

    at_full_depth = [endpoint for endpoint in endpoints if endpoint.name == OURS["full"]]
    requests = [(endpoint, route) for endpoint in at_full_depth for route in (CLASSIFY, UNCERTAINTY)]
    for endpoint, route in requests:
        post(endpoint, route, min(plan.ranking_texts, WARM_UP_TEXTS))
        endpoint.server.process.reset_peak()
    runs = [partial(post, endpoint, route, plan.ranking_texts) for endpoint, route in requests]
    measurements = []
    for (endpoint, route), durations in zip(requests, in_turns(runs, plan.turns, warm_up=False), strict=True):
        fidelity = _judge_stream(endpoint, classified[endpoint])
        rate = Rate.of([plan.ranking_texts / seconds for seconds in durations])
        measurements.append(endpoint.measurement("ranking", fidelity, route, rate=rate, latency=Latency.of(durations)))
    return measurements


def _judge_stream(endpoint: Endpoint, response: bytes) -> Fidelity:
    """Judge the classification of `Workload.stream`'s texts, as far as its first pass over the file."""
    workload = endpoint.workload
    results = zip(workload.order.tolist(), orjson.loads(response)["results"], strict=False)
    return endpoint.judge_classes({row: result_classes(result, workload.task.labels) for row, result in results})


def _under_load(section: Section, endpoint: Endpoint, turns: Sequence[LoadResult]) -> Measurement:
    if not all(turn.replies for turn in turns):
        endpoint.server.process.fail("answered no request in one of its turns")
    replies = [reply for turn in turns for reply in turn.replies]
    seconds = [reply.seconds for reply in replies]
    timings = [reply.stages for reply in replies]
    stages = {name: float(np.mean([timing[name] for timing in timings])) for name in timings[0]}
    if stages:  # a peer sends no Server-Timing
        stages["other"] = 1000 * float(np.mean(seconds)) - sum(stages.values())
    return endpoint.measurement(
        section,
        endpoint.judge(replies),
        rate=Rate.of([turn.rate for turn in turns]),
        latency=Latency.of(seconds),
        stages=stages or None,
        failures=sum(turn.failures for turn in turns),
    )
