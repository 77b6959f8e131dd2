"""How a real server bears time, overload and a large job: `python -m affineur_bench.evidence [BUNDLE]`."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
import typer
from prometheus_client.parser import text_string_to_metric_families

from affineur.files import read_texts
from affineur_bench.speed.load import Outcome, Request, closed_loop, encode, open_loop
from affineur_bench.speed.processes import Child
from affineur_bench.speed.servers import CLASSIFY, fetch, listening_port
from affineur_export.demo import SAMPLE_TICKETS, demo_bundle

SOAK_RATE = 10  # requests a second
SOAK_GROWTH = 0.05  # of the memory, over the second half
TICKET_RATE = 50
OVERLOAD = 5
OVERLOAD_TEXTS = 500  # a request, so that the generator's connections can hold more than the server's queue
OVERLOAD_REQUESTS = 100  # at least, or a slow model's queue would not fill
PROMPT_MS = 100


class Server:
    def __init__(self, child: Child, texts: list[str]) -> None:
        self.child, self.port, self.texts = child, listening_port(child), texts
        self.process = psutil.Process(child.process.pid)
        closed_loop(self.port, self.requests([1]), 2, 0.5)

    def requests(self, sizes: Sequence[int], repeats: Sequence[int] = (1,), count: int = 200) -> Iterator[Request]:
        """Endless requests of these numbers of texts, each text repeated one of these numbers of times."""
        rng = np.random.default_rng(0)
        drawn = (rng.integers(len(self.texts), size=rng.choice(sizes)) for _ in range(count))
        bodies = [{"texts": [" ".join([self.texts[row]] * rng.choice(repeats)) for row in rows]} for rows in drawn]
        return cycle([(at, encode(CLASSIFY, body)) for at, body in enumerate(bodies)])

    def totals(self, series: str) -> Counter[str]:
        """Sum a metric of /v1/classify by status."""
        found: Counter[str] = Counter()
        for family in text_string_to_metric_families(fetch(self.child, self.port, "/metrics").decode()):
            for sample in family.samples:
                if sample.name == f"affineur_{series}" and sample.labels["route"] == CLASSIFY:
                    found[sample.labels["status"]] += sample.value  # type: ignore[assignment]
        return found

    def megabytes(self) -> int:
        return round(float(self.process.memory_info().rss) / 1e6)


def soak(server: Server, seconds: int) -> dict[str, Any]:
    """Requests of 1 to 20 texts, from a few words to more than the model reads."""
    requests, memory, answered, failures = server.requests([1] * 8 + [5, 20], [1] * 17 + [4, 12, 50]), [], 0, 0
    used = sum(server.process.cpu_times()[:2])
    for _ in range(10):
        outcome = open_loop(server.port, requests, np.arange(0, seconds / 10, 1 / SOAK_RATE).tolist())
        answered, failures = answered + len(outcome.replies), failures + outcome.failures
        memory.append(server.megabytes())
    cores = round((sum(server.process.cpu_times()[:2]) - used) / seconds, 3)
    passed = not failures and memory[-1] <= memory[4] * (1 + SOAK_GROWTH)
    return {"answered": answered, "failures": failures, "megabytes": memory, "cores": cores, "passed": passed}


def fairness(server: Server, _: int) -> dict[str, Any]:
    """Single tickets at a steady rate, for as long as a ranking of 10,000 texts runs."""
    body = json.dumps({"texts": [server.texts[at % len(server.texts)] for at in range(10_000)]}).encode()
    requests, outcomes, began = server.requests([1]), [], time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        ranking = pool.submit(fetch, server.child, server.port, "/v1/uncertainty", body)
        while not ranking.done():
            outcomes.append(open_loop(server.port, requests, np.arange(0, 1, 1 / TICKET_RATE).tolist()))
        ranking.result()
    figures = _latencies(outcomes) | {"ranking_seconds": round(time.perf_counter() - began)}
    return figures | {"passed": not figures["failures"] and figures["p99_ms"] < PROMPT_MS}


def overload(server: Server, _: int) -> dict[str, Any]:
    """Five times the measured capacity for ten seconds or more, then single tickets."""
    requests = server.requests([OVERLOAD_TEXTS], count=10)
    calm = closed_loop(server.port, requests, 2, 3)
    capacity, before = len(calm.replies) / calm.seconds, server.megabytes()
    server.child.forget_peak()
    rate = OVERLOAD * capacity
    open_loop(server.port, requests, (np.arange(max(10 * rate, OVERLOAD_REQUESTS)) / rate).tolist())
    peak, statuses = round(server.child.peak_megabytes()), server.totals("requests_total")
    refusal = round(1000 * server.totals("request_seconds_sum")["429"] / max(statuses["429"], 1), 1)
    after = _latencies([open_loop(server.port, server.requests([1]), np.arange(0, 2, 1 / TICKET_RATE).tolist())])
    passed = statuses["429"] > 0 and max(statuses) < "500" and refusal < PROMPT_MS and not after["failures"]
    figures = {"texts_a_second": round(capacity * OVERLOAD_TEXTS), "refused": statuses["429"], "mean_429_ms": refusal}
    return figures | {"megabytes": [before, peak], "afterwards": after, "passed": passed}


PARTS = {"soak": soak, "fairness": fairness, "overload": overload}


def _latencies(outcomes: list[Outcome]) -> dict[str, Any]:
    times = [reply.seconds * 1000 for outcome in outcomes for reply in outcome.replies]
    p50, p99 = np.percentile(times, [50, 99]).round(1).tolist()
    return {"tickets": len(times), "failures": sum(each.failures for each in outcomes), "p50_ms": p50, "p99_ms": p99}


@contextmanager
def _serving(bundle: Path, texts: list[str]) -> Iterator[Server]:
    with Child("affineur serve", [sys.executable, "-m", "affineur", "serve", bundle, "--port", 0], 1) as child:
        yield Server(child, texts)


def main(
    bundle: Annotated[Path | None, typer.Argument(help="Default: the demo's.")] = None,
    part: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(PARTS)}. Default: all.")] = None,
    texts: Path = SAMPLE_TICKETS,
    soak_seconds: int = 600,
) -> None:
    """Print a line of JSON for each part, and fail if one did."""
    if unknown := set(part or ()) - set(PARTS):
        raise typer.BadParameter(f"No part is called {unknown.pop()}. Choose among {', '.join(PARTS)}.")
    passed, tickets = True, [text if isinstance(text, str) else " ".join(text) for text in read_texts(texts)]
    for name in part or PARTS:
        with _serving(bundle or demo_bundle(), tickets) as server:
            figures = PARTS[name](server, soak_seconds)
        print(json.dumps({"part": name} | figures), flush=True)
        passed &= figures["passed"]
    raise typer.Exit(not passed)


if __name__ == "__main__":
    typer.run(main)
