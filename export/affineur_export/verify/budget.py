"""The fidelity budget: how far a bundle's answers may be from the reference model's."""

from dataclasses import dataclass

from affineur.bundle import Checks
from affineur.console import plural
from affineur.stats.intervals import significantly_worse
from affineur.tasks import Task
from affineur.types import Floats, Ints

FP32_GAP = 1e-4  # between two probabilities
FP16_GAP = 0.05  # which, unlike a share of texts, also says something of a few texts or of near-ties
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
        """Measure how close another model's logits for the same texts are to these."""
        agrees = self.task.agree(logits, self.logits)
        counted = agrees[~self.task.near_ties(self.logits)]
        return Checks(
            texts=len(logits),
            agreement=float(counted.mean()) if len(counted) else 1.0,
            raw_agreement=float(agrees.mean()),
            largest_gap=self.task.largest_gap(logits, self.logits),
        )

    def loses_accuracy(self, logits: Floats) -> bool:
        """Say whether another model is significantly less accurate on the labelled texts, by McNemar's exact test."""
        labelled = len(self.truth)
        if not labelled:
            return False
        correct = self.task.correct(logits[:labelled], self.truth)
        reference_correct = self.task.correct(self.logits[:labelled], self.truth)
        lost = int((reference_correct & ~correct).sum())
        gained = int((correct & ~reference_correct).sum())
        return significantly_worse(lost, gained)

    def failure(self, logits: Floats, min_agreement: float) -> str | None:
        """Say how another model's logits miss the budget, in words that follow "it". Return None if they do not."""
        agreement = self.compare(logits).agreement
        if agreement < min_agreement:
            return (
                f"agrees with the checkpoint on {agreement:.2%} of {plural(len(logits), 'text')}, "
                f"and {min_agreement:.1%} is required"
            )
        if self.loses_accuracy(logits):
            return "is significantly less accurate than the checkpoint"
        return None
