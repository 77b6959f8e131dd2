"""What a server counts as it works, in plain numbers that cost a request next to nothing. /metrics reads them."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from affineur.bundle import Profile
from affineur.choices import DEPTHS, Depth
from affineur.drift import MARGIN_EDGES, profile
from affineur.results import Result
from affineur.scores import Timings

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
RECENT = 2000  # texts that drift is measured on


class Histogram:
    __slots__ = ("counts", "edges", "total")

    def __init__(self, edges: Sequence[float] = SECONDS) -> None:
        self.edges, self.counts, self.total = edges, [0] * (len(edges) + 1), 0.0

    def add(self, value: float, times: int = 1) -> None:
        self.counts[bisect_left(self.edges, value)] += times
        self.total += value * times


class Tally:
    """Requests, since the server started. Only the event loop counts them."""

    def __init__(self) -> None:
        self.requests: defaultdict[tuple[str, int], Histogram] = defaultdict(Histogram)
        self.stages = {stage: Histogram() for stage in vars(Timings())}

    def count(self, route: str, status: int, seconds: float) -> None:
        self.requests[route, status].add(seconds)

    def time(self, timings: Timings) -> None:
        for stage, seconds in vars(timings).items():
            self.stages[stage].add(seconds)


class Traffic:
    """The answers of one model. Hold `lock` to read them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.answers: defaultdict[tuple[str, int, bool, bool], int] = defaultdict(int)  # label, layers, review, cut
        self.margins = Histogram(MARGIN_EDGES)
        self._recent = {depth: deque[tuple[str, float, bool]](maxlen=RECENT) for depth in DEPTHS}

    def count(self, results: Sequence[Result], adaptive: bool) -> None:
        answers, add, remember = self.answers, self.margins.add, self._recent["adaptive" if adaptive else "full"].append
        with self.lock:
            for each in results:
                answers[each.label, each.layers, each.needs_review, each.truncated] += 1
                add(each.margin)
                remember((each.label, each.margin, each.needs_review))

    def recent(self, depth: Depth, labels: Sequence[str]) -> Profile | None:
        with self.lock:
            latest = list(self._recent[depth])
        if not latest:
            return None
        chosen, margins, flagged = zip(*latest, strict=True)
        counts = Counter(chosen)
        return profile([counts[label] for label in labels], margins, sum(flagged))
