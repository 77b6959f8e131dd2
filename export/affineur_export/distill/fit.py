"""Adding certified exits to a bundle. The model itself is not touched."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from affineur.bundle import Bundle, Exit
from affineur.engine.batch import Batch, split_by_budget
from affineur.engine.cpu import CpuGraph
from affineur.engine.model import Model
from affineur.types import Floats, Text
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.distill import policy
from affineur_export.distill.dataset import Lessons, prepare
from affineur_export.distill.students import LayerStudent, PhraseStudent, Student, teach
from affineur_export.verify.budget import TOTAL_AGREEMENT, Reference
from affineur_export.verify.precision import Gate, Trial, open_classifier

MIN_TEXTS = 500
DEPTH_SHARES = (1 / 2, 2 / 3, 5 / 6)  # of the layers; heads before these add nothing to the one that reads phrases
TRIAL_SHARE = 0.08  # of the lessons, kept to choose among the heads
SAMPLING_ROOM = 0.003  # so that the whole is inside the budget on other texts too


def add_exits(
    trial: Trial, gate: Gate, checkpoint: Checkpoint, texts: list[Text], decisions: list[str]
) -> tuple[Bundle, Floats]:
    """Return the bundle with its exits, if it can have any, and its logits on the gate's texts."""
    rows = len(gate.reference.truth)
    if obstacle := _obstacle(trial, len(texts), rows):
        decisions.append(f"No exits: {obstacle}.")
        return trial.bundle, trial.outputs
    variant, folder = trial.bundle.variant("cpu"), trial.bundle.path
    with open_classifier(trial.bundle) as classifier:
        model, layers = classifier.model, classifier.model.layers
        depths = sorted({round(share * layers) for share in DEPTH_SHARES} - {0, layers})
        lessons = prepare(model, classifier.threads, texts, _some_words(checkpoint), depths)
        students, evidence = _fit_heads(lessons, checkpoint, model)
        exits = policy.paying_exits(evidence)
        files = {depth: students[depth].write(folder / f"{_exit_id(depth)}.onnx") for depth in exits}
        batch = model.tokenizer.encode(gate.texts[:rows]).batch
        heads = _run_heads(model, batch, {depth: folder / file for depth, file in files.items()})
    labelled = replace(gate.reference, logits=gate.reference.logits[:rows])
    unseen = replace(evidence, heads=heads, full=trial.outputs[:rows], lengths=batch.lengths)
    routing = policy.certify(unseen, exits, lambda logits: _inside_budget(labelled, logits))
    if not routing or routing.work > 1 - policy.WORTHWHILE:
        for depth in exits:
            for file in folder.glob(f"{_exit_id(depth)}.*"):
                file.unlink()
        decisions.append("No exits: none pays for itself inside the budget.")
        return trial.bundle, trial.outputs
    decisions.append(_describe(routing, dropped=sorted(students.keys() - set(exits))))
    ways_out = {
        depth: Exit(id=_exit_id(depth), file=files[depth], threshold=threshold, max_tokens=evidence.max_tokens)
        for depth, threshold in routing.thresholds.items()
    }
    stages = [stage.model_copy(update={"exit": ways_out.get(stage.layers)}) for stage in variant.stages]
    bundle = trial.bundle.with_variant(variant.model_copy(update={"stages": stages}))
    with open_classifier(bundle) as classifier:
        return bundle, classifier.score(gate.texts, "adaptive").logits


def _exit_id(depth: int) -> str:
    return f"exit-{depth}" if depth else "student"


def _obstacle(trial: Trial, texts: int, rows: int) -> str | None:
    manifest = trial.bundle.manifest
    if manifest.task != "single-label" or manifest.route != "packed" or "cpu" not in manifest.variants:
        return "they are for single-label, BERT-shaped models on a CPU"
    usable = int((~trial.bundle.task.near_ties(trial.outputs[:rows])).sum())
    lacks = []
    if texts < MIN_TEXTS:
        lacks.append(f"{MIN_TEXTS} texts in --texts (there are {texts})")
    if usable < policy.MIN_ROWS:
        lacks.append(f"{policy.MIN_ROWS} rows in --data, not counting near-ties (there are {usable})")
    return f"they need at least {' and '.join(lacks)}" if lacks else None


def _some_words(checkpoint: Checkpoint) -> list[str]:
    """Return words from all over the vocabulary, to show the heads what lies outside the task."""
    ids = np.random.default_rng(0).integers(checkpoint.tokenizer.vocab_size, size=(20_000, 1))
    return " ".join(checkpoint.tokenizer.batch_decode(ids.tolist(), skip_special_tokens=True)).split()


def _fit_heads(lessons: Lessons, checkpoint: Checkpoint, model: Model) -> tuple[dict[int, Student], policy.Evidence]:
    """Return a head for each candidate depth, and their answers on lessons that they were not taught."""
    torch.manual_seed(0)
    words = checkpoint.model.get_input_embeddings().weight.detach().cpu().numpy()
    students: dict[int, Student] = {0: PhraseStudent(lessons, words)}
    students |= {depth: LayerStudent(lessons, depth) for depth in lessons.pooled}
    lengths = lessons.batch.lengths
    kept, taught = np.split(np.arange(len(lengths)), [round(TRIAL_SHARE * len(lengths))])
    groups = split_by_budget(lengths[kept], 4096)
    heads = {}
    for depth, student in students.items():
        teach(student, taught)
        with torch.no_grad():
            heads[depth] = torch.cat([student(group) for group in groups]).numpy()
    kept = np.concatenate(groups)
    return students, policy.Evidence(
        model.task, heads, lessons.logits[kept], lengths[kept], model.layers, int(lengths.max())
    )


def _run_heads(model: Model, batch: Batch, files: dict[int, Path]) -> dict[int, Floats]:
    """Return each head's logits for every text, from the very graphs that will be served."""
    graphs = {depth: CpuGraph(file) for depth, file in files.items()}
    groups = split_by_budget(batch.lengths, model.token_budget)
    parts: dict[int, list[Floats]] = {depth: [] for depth in graphs}
    for rows in groups:
        for depth, step in zip(range(max(graphs, default=-1) + 1), model.steps(batch.select(rows)), strict=False):
            if step.rest is not None and depth in graphs:
                parts[depth].append(graphs[depth].run(step.rest)["logits"])
    back = np.argsort(np.concatenate(groups))
    return {depth: np.concatenate(logits)[back] for depth, logits in parts.items()}


def _inside_budget(reference: Reference, logits: Floats) -> bool:
    return reference.fault(logits, TOTAL_AGREEMENT + SAMPLING_ROOM) is None


def _describe(routing: policy.Routing, dropped: list[int]) -> str:
    shares = ", ".join(f"{(routing.depths == depth).mean():.0%} after {depth} layers" for depth in routing.thresholds)
    return (
        f"Kept exits: of --data, {shares}, for {1 / routing.work:.1f}x less work. They differ from full depth on "
        f"{routing.differs.sum()} of {len(routing.differs):,} texts (95% upper bound: {policy.bound(routing):.2%})."
    ) + f" Heads after {dropped} layers did not pay for themselves." * bool(dropped)
