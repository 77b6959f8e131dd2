"""Counts and durations of a server's requests."""

from collections import defaultdict

from affineur.engine.scores import Timings
from affineur.monitoring.histogram import Histogram


class RequestMetrics:
    """Requests, since the server started. Only the event loop counts them."""

    def __init__(self) -> None:
        self.requests: defaultdict[tuple[str, int], Histogram] = defaultdict(Histogram)
        self.stages = {stage: Histogram() for stage in vars(Timings())}

    def count(self, route: str, status: int, seconds: float) -> None:
        self.requests[route, status].add(seconds)

    def time(self, timings: Timings) -> None:
        for stage, seconds in vars(timings).items():
            self.stages[stage].add(seconds)
