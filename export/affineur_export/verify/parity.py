"""The parity check: running a variant as it will be served, and comparing its answers with the checkpoint's."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from affineur.bundle import Bundle, Stage, Variant, device_for
from affineur.classifier import Classifier
from affineur.engine import cuda
from affineur.errors import InferenceError, ModelError
from affineur.evaluation.calibration import uncalibrated
from affineur.types import Floats, Precision, Text
from affineur_export.verify.budget import BATCH_GAP, FP32_GAP, PRECISION_AGREEMENT, Reference

TIMED_TEXTS = 64
TEXTS_RUN_ALONE = 48


@dataclass(frozen=True)
class Trial:
    """A variant, and how it did in the parity check."""

    bundle: Bundle
    outputs: Floats  # logits, or vectors if the model has no head
    failure: str | None  # how it misses the fidelity budget, in words that follow "it"
    seconds: float  # of CPU time, for the first TIMED_TEXTS texts


@dataclass(frozen=True)
class ParityCheck:
    """Texts with the checkpoint's answers, and the unfinished bundle whose variants must give the same."""

    draft: Bundle
    texts: list[Text]
    reference: Reference

    def run(self, precision: Precision, stages: list[Stage], limit: int | None = None) -> Trial:
        """Try the graphs that are in the draft's folder. In fp32, `limit` shortens the check to the first texts."""
        bundle = self.draft.with_variant(Variant(precision=precision, stages=stages, calibration=uncalibrated()))
        with open_classifier(bundle) as classifier:
            try:
                outputs = self._outputs(classifier, self.texts[:limit])
                alone = np.vstack([self._outputs(classifier, [text]) for text in self.texts[:TEXTS_RUN_ALONE]])
            except InferenceError as error:
                raise ModelError(f"In {precision}, the graph fails: {error.__cause__ or error}") from error
            seconds = min(self._seconds(classifier) for _ in range(2))
        failure = self._reference_failure(precision, outputs) or self._batch_failure(precision, outputs, alone)
        return Trial(bundle, outputs, failure, seconds)

    def require(self, precision: Precision, stages: list[Stage], limit: int | None = None) -> Trial:
        """Do as `run`, but raise a `ModelError` if the variant misses the budget."""
        trial = self.run(precision, stages, limit)
        if trial.failure:
            remedy = "This model cannot be exported." if precision == "fp32" else "Use --precision fp32."
            raise ModelError(f"In {precision}, the graph {trial.failure}. {remedy}")
        return trial

    def _reference_failure(self, precision: Precision, outputs: Floats) -> str | None:
        if precision != "fp32":
            return self.reference.failure(outputs, PRECISION_AGREEMENT)
        gap = self.reference.task.largest_gap(outputs, self.reference.logits[: len(outputs)])
        if gap > FP32_GAP:
            return f"gives a probability that is {gap:.1e} away from the checkpoint's, and {FP32_GAP:.0e} is allowed"
        return None

    def _batch_failure(self, precision: Precision, outputs: Floats, alone: Floats) -> str | None:
        if precision == "fp16":  # a GPU picks its kernels by shape, so fp16 rounds differently from batch to batch
            return None
        gap = self.reference.task.largest_gap(alone, outputs[: len(alone)])
        if gap > BATCH_GAP:
            return f"changes a probability by {gap:.1e} when a text is batched with others"
        return None

    def _outputs(self, classifier: Classifier, texts: Sequence[Text]) -> Floats:
        return classifier.score(texts).logits if self.reference.task.has_head else classifier.embed(texts)

    def _seconds(self, classifier: Classifier) -> float:
        began = time.process_time()  # unlike the clock, this does not count other programs' work
        classifier.score(self.texts[:TIMED_TEXTS])
        return time.process_time() - began


def open_classifier(bundle: Bundle) -> Classifier:
    """Load an unfinished bundle on its own device, or on the CPU where there is no GPU. It has no guard."""
    (variant,) = bundle.manifest.variants.values()
    device = device_for(variant.precision) if cuda.usable() else "cpu"
    return Classifier(bundle, device, guard_share=0)
