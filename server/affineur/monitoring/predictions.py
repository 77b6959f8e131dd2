"""Counts of one model's answers: their labels, margins, exits and flags."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from affineur.bundle import MARGIN_EDGES, Profile
from affineur.engine.scores import Scores
from affineur.monitoring.histogram import Histogram
from affineur.types import DEPTHS, Depth, Result

RECENT = 2000  # texts that drift is measured on


class PredictionMetrics:
    """The answers of one model. Hold `lock` to read them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.answers: defaultdict[tuple[str, int, bool, bool], int] = defaultdict(int)  # label, layers, review, cut
        self.margins = Histogram(MARGIN_EDGES)
        self._recent = {depth: deque[tuple[str, float, bool]](maxlen=RECENT) for depth in DEPTHS}

    def count(self, scores: Scores, results: Sequence[Result]) -> None:
        answers, add, remember = (
            self.answers,
            self.margins.add,
            self._recent["adaptive" if scores.adaptive else "full"].append,
        )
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
        return Profile.of([counts[label] for label in labels], margins, sum(flagged))
