"""The parity check: running a variant as it will be served, and comparing its answers with the checkpoint's."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from affineur.bundle import Bundle, Stage, Variant
from affineur.classifier import Classifier
from affineur.engine.loading import best_device
from affineur.engine.memory import trim_heap
from affineur.errors import InferenceError, ModelError
from affineur.evaluation.calibration import uncalibrated
from affineur.types import Floats, Precision, Text
from affineur_export.verify.budget import BATCH_GAP, FP16_GAP, FP32_GAP, PRECISION_AGREEMENT, Reference

TIMED_TEXTS = 64
TEXTS_RUN_ALONE = 48
ALLOWED_GAPS = {"fp32": FP32_GAP, "fp16": FP16_GAP, "int8": np.inf}


@dataclass(frozen=True)
class Trial:
    """A variant, and how it did in the parity check."""

    bundle: Bundle
    outputs: Floats  # logits, or vectors if the model has no head
    failure: str | None  # how it misses the fidelity budget, in words that follow "it"
    seconds: float  # of CPU time, for the first TIMED_TEXTS texts; 0 in fp16, which is compared with nothing

    @property
    def variant(self) -> Variant:
        """The bundle's only variant."""
        (variant,) = self.bundle.manifest.variants.values()
        return variant

    def with_fields(self, **fields: object) -> Trial:
        """Return the trial with these fields of its variant replaced."""
        return replace(self, bundle=self.bundle.with_variant(self.variant.model_copy(update=fields)))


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
                failure = self._reference_failure(precision, outputs)
                if precision == "fp16":  # a GPU picks its kernels by shape, so the batch changes the rounding
                    return Trial(bundle, outputs, failure, seconds=0)
                failure = failure or self._batch_failure(classifier, outputs)
            except InferenceError as error:
                raise ModelError(f"In {precision}, the graph fails: {error.__cause__ or error}") from error
            seconds = min(self._seconds(classifier) for _ in range(2))
        return Trial(bundle, outputs, failure, seconds)

    def require(self, precision: Precision, stages: list[Stage], limit: int | None = None) -> Trial:
        """Do as `run`, but raise a `ModelError` if the variant misses the budget."""
        trial = self.run(precision, stages, limit)
        if trial.failure:
            remedy = "This model cannot be exported." if precision == "fp32" else "Use --precision fp32."
            raise ModelError(f"In {precision}, the graph {trial.failure}. {remedy}")
        return trial

    def _reference_failure(self, precision: Precision, outputs: Floats) -> str | None:
        if precision != "fp32" and (failure := self.reference.failure(outputs, PRECISION_AGREEMENT)):
            return failure
        allowed = ALLOWED_GAPS[precision]
        gap = self.reference.task.largest_gap(outputs, self.reference.logits[: len(outputs)])
        if gap > allowed:
            return f"gives a probability that is {gap:.1e} away from the checkpoint's, and {allowed:.0e} is allowed"
        return None

    def _batch_failure(self, classifier: Classifier, outputs: Floats) -> str | None:
        alone = np.vstack([self._outputs(classifier, [text]) for text in self.texts[:TEXTS_RUN_ALONE]])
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
    """Load an unfinished bundle, of one variant, on its `best_device`. It has no guard."""
    (variant,) = bundle.manifest.variants.values()
    trim_heap()  # of the last one's tokenizer and graphs, or an export's memory would grow with each
    return Classifier(bundle, best_device(variant), guard_share=0)
