"""Whether a server refuses what it cannot do, at once, and recovers afterwards."""

from affineur_bench.operations.server_under_test import (
    PROMPT_MS,
    TICKET_RATE,
    Figures,
    ServerUnderTest,
    ticket_latencies,
)
from affineur_bench.speed.load import closed_loop

FACTOR = 5  # times the server's capacity
SECONDS = 10
MIN_REQUESTS = 100  # or a slow model's queue would not fill
TEXTS = 500  # in a request, so that the generator's connections can hold more than the server's queue


def overload(tested: ServerUnderTest) -> Figures:
    """Send five times the measured capacity for ten seconds or more, then single tickets.

    It passes if some requests got a 429, within 100 ms on average, if none got a 5xx, and if every ticket was then
    answered. `megabytes` holds the memory before the overload and at its peak.
    """
    process = tested.server.process
    requests = tested.requests([TEXTS], different=10)
    capacity = closed_loop(tested.server.port, requests, connections=2, seconds=3).rate
    memory_before = tested.megabytes()
    process.reset_peak()
    rate = FACTOR * capacity
    tested.send_steadily(requests, rate=rate, seconds=max(SECONDS, MIN_REQUESTS / rate))
    memory_at_peak = round(process.peak_megabytes())

    counts = tested.totals_by_status("affineur_requests_total")
    refused = counts.get("429", 0)
    refusing_seconds = tested.totals_by_status("affineur_request_seconds_sum").get("429", 0)
    refusal_ms = round(1000 * refusing_seconds / max(refused, 1), 1)
    server_errors = any(status.startswith("5") for status in counts)
    afterwards = ticket_latencies([tested.send_steadily(tested.requests([1]), rate=TICKET_RATE, seconds=2)])
    return {
        "texts_a_second": round(capacity * TEXTS),
        "refused": refused,
        "mean_429_ms": refusal_ms,
        "megabytes": [memory_before, memory_at_peak],
        "afterwards": afterwards,
        "passed": refused > 0 and refusal_ms < PROMPT_MS and not server_errors and not afterwards["failures"],
    }
