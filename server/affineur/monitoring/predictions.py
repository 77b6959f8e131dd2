"""Counts of one model's answers: their labels, margins, exits and flags."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from affineur.bundle import MARGIN_EDGES, Profile
from affineur.engine.review import REASONS
from affineur.engine.scores import Scores
from affineur.monitoring.histogram import Histogram
from affineur.types import DEPTHS, Depth, Result

RECENT_TEXTS = 2000  # that drift is measured on


class PredictionMetrics:
    """The answers of one model. Hold `lock` to read the attributes.

    Attributes:
        answers: How many results had each `label`, `layers`, `needs_review` and `truncated`.
        reasons: How many results needed review for each reason. A result may have several.
        margins: The margins of all the results.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.answers: defaultdict[tuple[str, int, bool, bool], int] = defaultdict(int)
        self.reasons = dict.fromkeys(REASONS, 0)
        self.margins = Histogram(MARGIN_EDGES)
        self._recent = {depth: deque[tuple[str, float, bool]](maxlen=RECENT_TEXTS) for depth in DEPTHS}

    def count(self, scores: Scores, results: Sequence[Result]) -> None:
        """Count a classification. This is one of a classifier's observers."""
        recent = self._recent["adaptive" if scores.adaptive else "full"]
        with self.lock:
            for result in results:
                self.answers[result.label, result.layers, result.needs_review, result.truncated] += 1
                for reason in result.review_reasons:
                    self.reasons[reason] += 1
                self.margins.add(result.margin)
                recent.append((result.label, result.margin, result.needs_review))

    def recent(self, depth: Depth, labels: Sequence[str]) -> Profile | None:
        """Return the profile of the latest answers at a depth, or None if there is none. `labels` are the model's."""
        with self.lock:
            latest = list(self._recent[depth])
        if not latest:
            return None
        chosen, margins, flagged = zip(*latest, strict=True)
        counts = Counter(chosen)
        return Profile.of([counts[label] for label in labels], margins, sum(flagged))
