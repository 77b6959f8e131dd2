"""Counts and durations of a server's requests."""

from collections import defaultdict

from affineur.engine.scores import Timings
from affineur.monitoring.histogram import Histogram


class RequestMetrics:
    """Requests, since the server started. Only the event loop counts them.

    Attributes:
        in_progress: How many requests have begun and not ended.
        requests: The seconds of those that have ended, by route and status.
        stages: The seconds that were spent queueing, tokenising and in inference.
    """

    def __init__(self) -> None:
        self.in_progress = 0
        self.requests: defaultdict[tuple[str, int], Histogram] = defaultdict(Histogram)
        self.stages = {stage: Histogram() for stage in vars(Timings())}

    def count(self, route: str, status: int, seconds: float) -> None:
        """Count a request that has ended. `route` is the route's pattern, not the path that was asked for."""
        self.requests[route, status].add(seconds)

    def time(self, timings: Timings) -> None:
        """Count the stages of a request that ran the model."""
        for stage, seconds in vars(timings).items():
            self.stages[stage].add(seconds)
