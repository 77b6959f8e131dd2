"""What `affineur serve --collect` costs in throughput and in memory."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affineur.console import plural
from affineur.engine.cpu import available_threads
from affineur_bench.speed.load import EncodedRequest, closed_loop, encode_request
from affineur_bench.speed.servers import CLASSIFY, ServerProcess, affineur_server


@dataclass(frozen=True)
class ServerFigures:
    """What one server did under load."""

    rates: list[float]  # requests a second, in each timed turn
    peak_megabytes: float
    queue_stats: dict[str, Any]  # /v1/queue/stats, at the end


def compare_collecting(
    bundle: Path, texts: list[str], *, connections: int, seconds: float, turns: int
) -> tuple[ServerFigures, ServerFigures]:
    """Saturate a plain server and one with `--collect`, one text a request. Return their figures, in that order.

    They take turns of `seconds`, after one to warm up, and each is suspended outside its own.
    """
    with ExitStack() as stack:
        servers = [
            stack.enter_context(affineur_server(bundle, *options, threads=available_threads()))
            for options in ([], ["--collect"])
        ]
        requests = {server: _distinct_requests(texts) for server in servers}
        rates: dict[ServerProcess, list[float]] = {server: [] for server in servers}
        for server in servers:
            server.process.suspend()
        for _ in range(1 + turns):
            for server in servers:
                with server.process.turn():
                    result = closed_loop(server.port, requests[server], connections, seconds)
                if result.failures:
                    server.process.fail(f"failed {plural(result.failures, 'request')}")
                rates[server].append(result.rate)
        plain, collecting = (_figures(server, rates[server][1:]) for server in servers)
    return plain, collecting


def _figures(server: ServerProcess, rates: list[float]) -> ServerFigures:
    with server.process.turn():
        return ServerFigures(rates, server.process.peak_megabytes(), server.fetch_json("/v1/queue/stats"))


def _distinct_requests(texts: list[str]) -> Iterator[EncodedRequest]:
    """Number each pass over the texts. A repeat costs the queue nothing, which would flatter it."""
    for number in itertools.count():
        suffix = f" {number}" if number else ""
        for row, text in enumerate(texts):
            yield row, encode_request(CLASSIFY, {"texts": [text + suffix]})
