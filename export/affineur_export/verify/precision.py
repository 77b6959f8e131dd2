"""Choosing the fastest arithmetic that stays inside the fidelity budget."""

from collections.abc import Sequence
from typing import Literal

from affineur.console import plural
from affineur.engine import cuda
from affineur.engine.loading import best_device
from affineur.errors import InputError, ModelError
from affineur.types import Precision, Text
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.graph import half
from affineur_export.graph.encoder import EncoderWeights, read_encoder
from affineur_export.graph.packed import write_stages
from affineur_export.graph.padded import write_padded
from affineur_export.graph.quantise import QuantisedModel, quantise
from affineur_export.verify.parity import ParityCheck, Trial

MIN_INT8_TEXTS = 100  # to fit its scales
FP32_TEXTS = 64  # enough to show that a graph is the same function
FP32_SHARES = (0, 1 / 24, 1 / 8, 1 / 4, 1 / 2)  # of the matmuls, starting with those that int8 disturbs most

PrecisionChoice = Precision | Literal["auto"]


def write_padded_variant(
    parity: ParityCheck, checkpoint: Checkpoint, asked: PrecisionChoice, decisions: list[str], *, portable: bool
) -> Trial:
    """Write and check the one variant of the padded route, and say so in `decisions`."""
    if asked not in ("auto", "fp32"):
        raise InputError("This model takes the padded route, which is fp32 on CPU and GPU. Leave out --precision.")
    decisions.append("Kept fp32: this model takes the padded route, which has no int8 and no early exits.")
    return parity.require("fp32", write_padded(parity.draft.path, checkpoint, portable))


def write_packed_variants(
    parity: ParityCheck,
    checkpoint: Checkpoint,
    asked: PrecisionChoice,
    decisions: list[str],
    *,
    texts: Sequence[Text],
    gpu: bool,
) -> list[Trial]:
    """Write and check the variant that was asked for and then, with `gpu`, one in fp16 if that is another.

    `texts` fit int8. What was tried is appended to `decisions`.
    """
    encoder = read_encoder(checkpoint)
    if asked == "fp16":
        trial = parity.require("fp16", half.write_half(parity.draft.path, encoder))
        decisions.append(f"Kept fp16, as asked: {_where_checked(trial)}.")
        return [trial]
    for_cpus = _write_for_cpus(parity, checkpoint, encoder, asked, decisions, texts)
    for_gpus = _try_fp16(parity, encoder, decisions) if gpu else None
    return [for_cpus, for_gpus] if for_gpus else [for_cpus]


def _write_for_cpus(
    parity: ParityCheck,
    checkpoint: Checkpoint,
    encoder: EncoderWeights,
    asked: PrecisionChoice,
    decisions: list[str],
    texts: Sequence[Text],
) -> Trial:
    shortage = f"int8 needs at least {MIN_INT8_TEXTS} texts, and --texts and --data give {len(texts)}."
    if asked == "fp32":
        decisions.append("Kept fp32, as asked.")
    elif len(texts) < MIN_INT8_TEXTS:
        if asked == "int8":
            raise InputError(f"{shortage} Give more texts, or leave out --precision.")
        decisions.append(f"Kept fp32: {shortage}")
    elif trial := _try_int8(parity, checkpoint, encoder, texts, decisions, even_if_slower=asked == "int8"):
        return trial
    elif asked == "int8":
        raise ModelError(f"{decisions[-1]} Use --precision auto, which falls back to fp32.")
    else:
        decisions.append("Kept fp32.")
    return parity.require("fp32", write_stages(parity.draft.path, encoder, "fp32", {}))


def _try_fp16(parity: ParityCheck, encoder: EncoderWeights, decisions: list[str]) -> Trial | None:
    """Return the variant for GPUs, or delete its files if it misses the budget."""
    folder = parity.draft.path
    try:
        trial = parity.run("fp16", half.write_half(folder, encoder))
        problem = trial.failure and f"In fp16, the graph {trial.failure}."
    except ModelError as error:  # such as an overflow
        problem = str(error)
    if problem:
        decisions.append(f"Rejected fp16, so the bundle is for CPUs only. {problem}")
        for name in half.FILES:
            (folder / name).unlink()
        return None
    decisions.append(f"Kept fp16 for GPUs: {_where_checked(trial)}.")
    return trial


def _where_checked(trial: Trial) -> str:
    on_gpu = best_device(trial.variant) == "cuda"
    return f"it agrees with the checkpoint on {cuda.gpu_name() if on_gpu else 'this CPU'}"


def _try_int8(
    parity: ParityCheck,
    checkpoint: Checkpoint,
    encoder: EncoderWeights,
    texts: Sequence[Text],
    decisions: list[str],
    *,
    even_if_slower: bool,
) -> Trial | None:
    """Return int8 with as few fp32 matmuls as the check allows, or None if none passes or it is no faster than fp32."""
    folder = parity.draft.path
    fp32 = parity.require("fp32", write_stages(folder, encoder, "fp32", {}), FP32_TEXTS)
    quantised = quantise(checkpoint, encoder, texts)
    errors = {(layer, name): matmul.error for layer in quantised for name, matmul in quantised[layer].items()}
    worst_first = sorted(errors, key=lambda matmul: -errors[matmul])
    for count in sorted({round(share * len(errors)) for share in FP32_SHARES}):
        trial = parity.run("int8", write_stages(folder, encoder, "int8", _without(quantised, worst_first[:count])))
        name = f"int8 with {count} of its {plural(len(errors), 'matmul')} in fp32" if count else "int8"
        if trial.failure:
            decisions.append(f"Rejected {name}: it {trial.failure}.")
        elif trial.seconds < fp32.seconds or even_if_slower:
            speed = fp32.seconds / trial.seconds
            decisions.append(f"Kept {name}: it agrees with the checkpoint, and runs at {speed:.1f} times fp32's speed.")
            return trial
        else:
            decisions.append(f"Rejected {name}: it is no faster than fp32 on this machine.")
            break
    return None


def _without(quantised: QuantisedModel, left_in_fp32: list[tuple[int, str]]) -> QuantisedModel:
    return {
        layer: {name: matmul for name, matmul in matmuls.items() if (layer, name) not in left_in_fp32}
        for layer, matmuls in quantised.items()
    }
