"""Choosing the fastest arithmetic that stays inside the fidelity budget."""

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
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.graph.encoder import Encoder
from affineur_export.graph.packed import write_stages
from affineur_export.graph.quantise import quantise
from affineur_export.verify.budget import BATCH_GAP, FP32_GAP, PRECISION_AGREEMENT, Reference

FP32_TEXTS = 64  # enough to show that a graph is the same function
ALONE_TEXTS = 48
FP32_SHARES = (0, 1 / 24, 1 / 8, 1 / 4, 1 / 2)  # of the products, starting with those that int8 disturbs most


@dataclass(frozen=True)
class Trial:
    """A variant, and how it did on the gate's texts."""

    bundle: Bundle
    outputs: Floats
    fault: str | None
    seconds: float  # for the first FP32_TEXTS texts


@dataclass(frozen=True)
class Gate:
    draft: Bundle
    texts: list[Text]
    reference: Reference

    def run(self, precision: Precision, stages: list[Stage], rows: int | None = None) -> Trial:
        """Run a variant as it will be served, on the first `rows` texts or on all."""
        bundle = self.draft.with_variant(Variant(precision=precision, stages=stages, calibration=uncalibrated()))
        with open_classifier(bundle) as classifier:
            try:
                outputs = self._outputs(classifier, self.texts[:rows])
                alone = np.vstack([self._outputs(classifier, [text]) for text in self.texts[:ALONE_TEXTS]])
            except InferenceError as error:
                raise ModelError(f"In {precision}, the graph fails: {error.__cause__ or error}") from error
            seconds = min(self._seconds(classifier) for _ in range(2))
        fault = None
        if precision == "fp32":
            if (gap := self.reference.task.largest_gap(outputs, self.reference.logits[:rows])) > FP32_GAP:
                fault = f"is {gap:.1e} away from the reference in a probability, over {FP32_GAP:.0e}"
        else:
            fault = self.reference.fault(outputs, PRECISION_AGREEMENT)
        # A GPU picks its kernels by shape, so fp16 rounds differently from one batch to the next.
        if precision != "fp16" and (gap := self.reference.task.largest_gap(alone, outputs[:ALONE_TEXTS])) > BATCH_GAP:
            fault = fault or f"moves a probability by {gap:.1e} with the other texts of a batch"
        return Trial(bundle, outputs, fault, seconds)

    def require(self, precision: Precision, stages: list[Stage], rows: int | None = None) -> Trial:
        trial = self.run(precision, stages, rows)
        if trial.fault:
            remedy = "This model cannot be exported." if precision == "fp32" else "Use --precision fp32."
            raise ModelError(f"In {precision}, the graph {trial.fault}. {remedy}")
        return trial

    def _outputs(self, classifier: Classifier, texts: Sequence[Text]) -> Floats:
        return classifier.score(texts).logits if self.reference.task.has_head else classifier.embed(texts)

    def _seconds(self, classifier: Classifier) -> float:
        began = time.process_time()  # unlike the clock, this does not count other programs' work
        classifier.score(self.texts[:FP32_TEXTS])
        return time.process_time() - began


def open_classifier(bundle: Bundle) -> Classifier:
    """Load a draft on its own device, or on the CPU where there is no GPU."""
    (variant,) = bundle.manifest.variants.values()
    return Classifier(bundle, device_for(variant.precision) if cuda.usable() else "cpu", guard_share=0)


def choose_int8(
    gate: Gate, checkpoint: Checkpoint, encoder: Encoder, texts: Sequence[Text], forced: bool, decisions: list[str]
) -> Trial:
    """Return int8 with as few fp32 products as the gate allows, or fp32 if that is no slower or none passes."""
    folder = gate.draft.path
    exact = gate.require("fp32", write_stages(folder, encoder, "fp32", {}), FP32_TEXTS)
    products = quantise(checkpoint, encoder, texts)
    ranked = [(depth, name) for depth in products for name in products[depth]]
    ranked.sort(key=lambda product: -products[product[0]][product[1]].error)
    for count in sorted({round(share * len(ranked)) for share in FP32_SHARES}):
        int8 = {
            depth: {name: product for name, product in layer.items() if (depth, name) not in ranked[:count]}
            for depth, layer in products.items()
        }
        trial = gate.run("int8", write_stages(folder, encoder, "int8", int8))
        name = f"int8 with {count} of {len(ranked)} products in fp32" if count else "int8"
        if trial.fault:
            decisions.append(f"Rejected {name}: it {trial.fault}.")
        elif trial.seconds < exact.seconds or forced:
            decisions.append(f"Kept {name}: inside the budget, at {exact.seconds / trial.seconds:.1f}x fp32's speed.")
            return trial
        else:
            decisions.append(f"Rejected {name}: it is no faster than fp32 here.")
            break
    if forced:
        raise ModelError(f"{decisions[-1]} Use --precision auto, which falls back to fp32.")
    decisions.append("Kept fp32.")
    return gate.require("fp32", write_stages(folder, encoder, "fp32", {}))
