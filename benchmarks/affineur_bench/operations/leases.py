"""How long an annotator waits for texts, on a pool from `synthetic_pool`."""

import time
from dataclasses import dataclass
from pathlib import Path

from affineur.engine.cpu import available_threads
from affineur.errors import InputError
from affineur_bench.operations.synthetic_pool import QUEUE
from affineur_bench.speed.servers import affineur_server

ANNOTATOR = "bench"
LEASE_SIZE = 10
WARM_UP = 10  # leases that are not counted


@dataclass(frozen=True)
class LeaseTimes:
    """Each lease's milliseconds, and the texts that were pending before the first."""

    pending: int
    milliseconds: list[float]


def time_leases(bundle: Path, db: str, count: int) -> LeaseTimes:
    """Time `count` leases over HTTP. Each is then labelled, so that the shortlist has to be rebuilt as it would be."""
    milliseconds = []
    with affineur_server(bundle, "--db", db, "--queue", QUEUE, threads=available_threads()) as server:
        stats = server.fetch_json("/v1/queue/stats")
        for _ in range(WARM_UP + count):
            began = time.perf_counter()
            items = server.fetch_json("/v1/queue/leases", {"annotator": ANNOTATOR, "k": LEASE_SIZE})["items"]
            milliseconds.append((time.perf_counter() - began) * 1000)
            if len(items) != LEASE_SIZE:
                raise InputError("The pool has run out. Run `fill` first, with a larger --size.")
            labels = [{"id": item["id"], "label": stats["labels"][0]} for item in items]
            server.fetch_json("/v1/queue/labels", {"annotator": ANNOTATOR, "labels": labels})
    return LeaseTimes(stats["pending"], milliseconds[WARM_UP:])
