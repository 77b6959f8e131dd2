"""A warm server with default settings, the requests to send it, and what can be read from it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from affineur_bench.speed.load import EncodedRequest, LoadResult, closed_loop, encode_request, open_loop
from affineur_bench.speed.servers import CLASSIFY, ServerProcess, affineur_server

TICKET_RATE = 50  # single tickets a second
PROMPT_MS = 100  # within which a caller must hear from a busy server

Figures = dict[str, Any]
"""What a check found, ready for JSON. Its `passed` says whether the server did as it should."""


class ServerUnderTest:
    """A running `affineur serve`, and the texts that its requests are drawn from."""

    def __init__(self, server: ServerProcess, texts: list[str]) -> None:
        self.server = server
        self.texts = texts
        self._usage = psutil.Process(server.process.process.pid)

    def requests(
        self, sizes: Sequence[int], *, repeats: Sequence[int] = (1,), different: int = 200
    ) -> Iterator[EncodedRequest]:
        """Return endless requests to /v1/classify. The same arguments give the same ones.

        Args:
            sizes: Each request has one of these numbers of texts, drawn at random.
            repeats: Each text is made longer by repeating it one of these numbers of times.
            different: How many requests there are before they start again.
        """
        rng = np.random.default_rng(0)
        requests = []
        for number in range(different):
            rows = rng.integers(len(self.texts), size=rng.choice(sizes))
            texts = [" ".join([self.texts[row]] * rng.choice(repeats)) for row in rows]
            requests.append((number, encode_request(CLASSIFY, {"texts": texts})))
        return cycle(requests)

    def send_steadily(self, requests: Iterator[EncodedRequest], *, rate: float, seconds: float) -> LoadResult:
        """Send `rate` requests a second, evenly spaced, whether or not the earlier ones have been answered."""
        return open_loop(self.server.port, requests, np.arange(0, seconds, 1 / rate).tolist())

    def totals_by_status(self, metric: str) -> dict[str, float]:
        """Return a metric of /v1/classify, such as `affineur_requests_total`, for each HTTP status that it has."""
        totals: dict[str, float] = defaultdict(float)
        for family in text_string_to_metric_families(self.server.fetch("/metrics").decode()):
            for sample in family.samples:
                if sample.name == metric and sample.labels["route"] == CLASSIFY:
                    totals[sample.labels["status"]] += sample.value
        return dict(totals)

    def megabytes(self) -> int:
        """Return the server's resident memory now."""
        return round(float(self._usage.memory_info().rss) / 1e6)

    def cpu_seconds(self) -> float:
        """Return the processor time that the server has used since it started."""
        times = self._usage.cpu_times()
        return float(times.user + times.system)


@contextmanager
def server_under_test(bundle: Path, texts: list[str]) -> Iterator[ServerUnderTest]:
    """Serve a bundle during the block, after half a second of requests to warm it up."""
    with affineur_server(bundle, threads=1) as server:
        tested = ServerUnderTest(server, texts)
        closed_loop(server.port, tested.requests([1]), connections=2, seconds=0.5)
        yield tested


def ticket_latencies(periods: Sequence[LoadResult]) -> Figures:
    """Summarise periods of single tickets: how many were answered and failed, and the answers' p50 and p99."""
    milliseconds = [reply.seconds * 1000 for period in periods for reply in period.replies]
    p50, p99 = np.percentile(milliseconds, [50, 99]).round(1).tolist() if milliseconds else (None, None)
    failures = sum(period.failures for period in periods)
    return {"tickets": len(milliseconds), "failures": failures, "p50_ms": p50, "p99_ms": p99}
