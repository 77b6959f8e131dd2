"""The fidelity budget: how far a bundle's answers may be from the reference model's."""

from dataclasses import dataclass

from affineur.bundle import Checks
from affineur.stats.intervals import significantly_worse
from affineur.tasks import Task
from affineur.types import Floats, Ints

FP32_GAP = 1e-4  # between two probabilities
PRECISION_AGREEMENT = 0.995
TOTAL_AGREEMENT = 0.99  # all speed-ups together
BATCH_GAP = 1e-3  # between a text's probabilities alone and in a batch


@dataclass(frozen=True)
class Reference:
    """The reference model's answers. The first `len(truth)` texts are labelled."""

    task: Task
    logits: Floats  # vectors, for a model with no head
    truth: Ints

    def compare(self, logits: Floats) -> Checks:
        agrees = self.task.agree(logits, self.logits)
        counted = agrees[~self.task.near_ties(self.logits)]
        return Checks(
            texts=len(logits),
            agreement=float(counted.mean()) if len(counted) else 1.0,
            raw_agreement=float(agrees.mean()),
            largest_gap=self.task.largest_gap(logits, self.logits),
        )

    def loses_accuracy(self, logits: Floats) -> bool:
        labelled = len(self.truth)
        if not labelled:
            return False
        ours = self.task.correct(logits[:labelled], self.truth)
        theirs = self.task.correct(self.logits[:labelled], self.truth)
        return significantly_worse(int((theirs & ~ours).sum()), int((ours & ~theirs).sum()))

    def fault(self, logits: Floats, agreement: float) -> str | None:
        """Say how these answers miss the budget, if they do."""
        if (observed := self.compare(logits).agreement) < agreement:
            return f"agrees with the reference on {observed:.2%} of {len(logits):,} texts, under {agreement:.1%}"
        return "loses accuracy significantly" if self.loses_accuracy(logits) else None
