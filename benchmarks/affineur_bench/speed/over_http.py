"""Measures of servers: saturation, latency at fixed arrival rates, and ranking."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import orjson

from affineur_bench.speed.contenders import Contender
from affineur_bench.speed.in_process import bulk_run, in_turns
from affineur_bench.speed.load import Outcome, closed_loop, open_loop
from affineur_bench.speed.plan import Plan, Section
from affineur_bench.speed.results import OURS, Latency, Rate, Row
from affineur_bench.speed.servers import CLASSIFY, Endpoint, as_item, fetch, result_classes

SHARES = (0.1, 0.4, 0.7)  # of a server's saturation: its default arrival rates
RANK, RANK_OPTIONS = "/v1/uncertainty", {"strategy": "margin-diversity", "k": 100}


def saturation(endpoints: Sequence[Endpoint], ours: Sequence[Contender], plan: Plan) -> list[Row]:
    """Load each server on all connections, one text a request. Our engines in process take the same turns."""

    def load(endpoint: Endpoint) -> Outcome:
        with endpoint.child.turn():
            return closed_loop(endpoint.port, endpoint.requests, plan.connections, plan.seconds)

    for endpoint in endpoints:
        endpoint.child.forget_peak()
    runs: list[Any] = [partial(load, endpoint) for endpoint in endpoints] + [bulk_run(each, plan) for each in ours]
    figures = in_turns(runs, plan.turns)
    rows = [_row("http", endpoint, own) for endpoint, own in zip(endpoints, figures, strict=False)]
    rates = map(Rate.of, figures[len(endpoints) :])
    return rows + [contender.row("http", rate=rate) for contender, rate in zip(ours, rates, strict=True)]


def arrivals(endpoints: Sequence[Endpoint], saturated: Sequence[Row], plan: Plan) -> list[Row]:
    """Send Poisson arrivals to our servers and to each model's fastest peer, at rates that they can sustain."""
    rng = np.random.default_rng(0)

    def load(endpoint: Endpoint, rate: float) -> Outcome:
        times = np.sort(rng.uniform(0, plan.seconds, max(1, round(rate * plan.seconds))))
        with endpoint.child.turn():
            return open_loop(endpoint.port, endpoint.requests, times.tolist())

    most = {endpoint: row.rate.median for endpoint, row in zip(endpoints, saturated, strict=False) if row.rate}
    peers = {each.workload: each for each in sorted(most, key=most.__getitem__) if each.name not in OURS.values()}
    loads = [
        (endpoint, rate)
        for endpoint in endpoints
        if endpoint.name in OURS.values() or endpoint in peers.values()
        for rate in plan.rates or [float(f"{share * most[endpoint]:.2g}") for share in SHARES]
        if rate < most[endpoint]
    ]
    for endpoint in endpoints:
        endpoint.child.forget_peak()
    outcomes = in_turns([partial(load, *each) for each in loads], plan.turns, warm=False)
    return [
        replace(_row("arrivals", endpoint, own), offered=rate, rate=None)
        for (endpoint, rate), own in zip(loads, outcomes, strict=True)
    ]


def ranking(endpoints: Sequence[Endpoint], plan: Plan) -> list[Row]:
    """Time one request that ranks many texts, against one that classifies them at full depth."""
    endpoints = [endpoint for endpoint in endpoints if endpoint.name == OURS["full"]]
    classified: dict[Endpoint, bytes] = {}

    def post(endpoint: Endpoint, route: str, count: int) -> float:
        texts = list(map(as_item, endpoint.workload.stream(count)))
        body = orjson.dumps({"texts": texts, **(RANK_OPTIONS if route == RANK else {"depth": "full"})})
        with endpoint.child.turn():
            began = time.perf_counter()
            reply = fetch(endpoint.child, endpoint.port, route, body)
            seconds = time.perf_counter() - began
        if route == CLASSIFY:
            classified[endpoint] = reply
        return seconds

    requests = [(endpoint, route) for endpoint in endpoints for route in (CLASSIFY, RANK)]
    for endpoint, route in requests:
        post(endpoint, route, min(plan.ranking_texts, 200))  # warms up in far less than a turn
        endpoint.child.forget_peak()
    durations = in_turns([partial(post, *each, plan.ranking_texts) for each in requests], plan.turns, warm=False)
    rows = []
    for (endpoint, route), own in zip(requests, durations, strict=True):
        workload = endpoint.workload
        results = zip(workload.order.tolist(), orjson.loads(classified[endpoint])["results"], strict=False)
        fidelity = endpoint.judge_classes({row: result_classes(r, workload.manifest.labels) for row, r in results})
        rate = Rate.of([plan.ranking_texts / seconds for seconds in own])
        rows.append(endpoint.row("ranking", fidelity, route, rate=rate, latency=Latency.of(own)))
    return rows


def guard_notes(endpoints: Sequence[Endpoint]) -> list[str]:
    """Name the servers whose guard closed the exits during the run: their adaptive rows are partly at full depth."""
    notes = []
    for endpoint in (each for each in endpoints if each.name == OURS["adaptive"]):
        with endpoint.child.turn():
            if orjson.loads(fetch(endpoint.child, endpoint.port, "/v1/model"))["depth"] == "full":
                notes.append(f"{endpoint.workload.name}: the server's guard went back to full depth during the run.")
    return notes


def _row(section: Section, endpoint: Endpoint, outcomes: Sequence[Outcome]) -> Row:
    if not all(outcome.replies for outcome in outcomes):
        endpoint.child.fail("answered no request in one of its turns")
    replies = [reply for outcome in outcomes for reply in outcome.replies]
    seconds, timed = [reply.seconds for reply in replies], [reply.stages for reply in replies]
    stages = {name: float(np.mean([each[name] for each in timed])) for name in timed[0]}
    return endpoint.row(
        section,
        endpoint.judge(replies),
        rate=Rate.of([len(outcome.replies) / outcome.seconds for outcome in outcomes]),
        latency=Latency.of(seconds),
        stages=stages | {"other": 1000 * float(np.mean(seconds)) - sum(stages.values())} if stages else None,
        failures=sum(outcome.failures for outcome in outcomes),
    )
