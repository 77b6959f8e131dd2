"""The fidelity budget: how far a bundle's answers may be from the reference model's."""

from dataclasses import dataclass

import numpy as np

from affineur.arrays import Floats, Ints
from affineur.bundle import Checks
from affineur.probabilities import decide, near_ties, same, weigh
from affineur.statistics import significantly_worse

FP32_GAP = 1e-4  # between two probabilities
PRECISION_AGREEMENT = 0.995
TOTAL_AGREEMENT = 0.99  # all speed-ups together
BATCH_GAP = 1e-3  # between a text's probabilities alone and in a batch
VECTOR_COSINE = 0.99  # with no head, a vector agrees when it is this close in direction


@dataclass(frozen=True)
class Reference:
    """The reference model's answers. The first `len(truth)` texts are labelled."""

    logits: Floats  # vectors, for a model with no head
    truth: Ints
    thresholds: Floats | None = None
    headless: bool = False

    def compare(self, logits: Floats) -> Checks:
        if self.headless:
            norms = np.linalg.norm(logits, axis=1) * np.linalg.norm(self.logits, axis=1)
            close = float(((logits * self.logits).sum(1) >= VECTOR_COSINE * norms).mean())
            return Checks(texts=len(logits), agreement=close, raw_agreement=close, largest_gap=self.gap(logits))
        agrees = same(decide(logits, self.thresholds), decide(self.logits, self.thresholds))
        counted = agrees[~near_ties(self.logits, self.thresholds)]
        return Checks(
            texts=len(logits),
            agreement=float(counted.mean()) if len(counted) else 1.0,
            raw_agreement=float(agrees.mean()),
            largest_gap=self.gap(logits),
        )

    def gap(self, logits: Floats, others: Floats | None = None) -> float:
        """Return the largest difference in a probability, from `others` or from the reference."""
        others = self.logits if others is None else others
        if self.headless:
            return float((np.linalg.norm(logits - others, axis=1) / np.linalg.norm(others, axis=1)).max())
        return float(np.abs(weigh(logits, self.thresholds)[0] - weigh(others, self.thresholds)[0]).max())

    def loses_accuracy(self, logits: Floats) -> bool:
        if self.headless or not len(self.truth):
            return False
        ours, theirs = (same(decide(x[: len(self.truth)], self.thresholds), self.truth) for x in (logits, self.logits))
        return significantly_worse(int((theirs & ~ours).sum()), int((ours & ~theirs).sum()))

    def fault(self, logits: Floats, agreement: float) -> str | None:
        """Say how these answers miss the budget, if they do."""
        if (observed := self.compare(logits).agreement) < agreement:
            return f"agrees with the reference on {observed:.2%} of {len(logits):,} texts, under {agreement:.1%}"
        return "loses accuracy significantly" if self.loses_accuracy(logits) else None
