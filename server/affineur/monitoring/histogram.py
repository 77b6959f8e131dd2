"""A histogram in plain numbers. prometheus_client's own would slow every request: see docs/operations.md."""

from bisect import bisect_left
from collections.abc import Sequence

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)


class Histogram:
    """Counts values by bucket. It takes no lock.

    Attributes:
        edges: The highest value of each bucket, in increasing order.
        counts: The values in each bucket, and then those above the last edge.
        total: The sum of the values.
    """

    __slots__ = ("counts", "edges", "total")

    def __init__(self, edges: Sequence[float] = SECONDS) -> None:
        self.edges = edges
        self.counts = [0] * (len(edges) + 1)
        self.total = 0.0

    def add(self, value: float, times: int = 1) -> None:
        """Count a value, once or several times."""
        self.counts[bisect_left(self.edges, value)] += times
        self.total += value * times
