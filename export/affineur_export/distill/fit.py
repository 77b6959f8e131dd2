"""Adding certified exits to a bundle. The model itself is not touched."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from affineur.bundle import Bundle, Exit
from affineur.console import plural
from affineur.engine.batch import Batch, split_by_budget
from affineur.engine.cpu import CpuGraph
from affineur.engine.model import Model
from affineur.types import Floats, Text
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.distill import policy
from affineur_export.distill.dataset import DistillationSet, distillation_set
from affineur_export.distill.models import ExitModel, LayerExit, Student, distill
from affineur_export.verify.budget import TOTAL_AGREEMENT, Reference
from affineur_export.verify.parity import ParityCheck, Trial, open_classifier

MIN_TEXTS = 500
LAYER_SHARES = (1 / 2, 2 / 3, 5 / 6)  # where an exit is tried; earlier ones add nothing to the student
VALIDATION_SHARE = 0.08  # of the distillation set, kept to choose among the exits
SAMPLING_ROOM = 0.003  # so that the whole is inside the budget on other texts too


def add_exits(
    trial: Trial, parity: ParityCheck, checkpoint: Checkpoint, texts: list[Text], decisions: list[str]
) -> tuple[Bundle, Floats]:
    """Distill exits on `texts`, and certify them on the parity check's labelled rows.

    Return the trial's bundle with its exits, if it can have any, and its logits on the check's texts. What was kept,
    or why nothing was, is appended to `decisions`.
    """
    bundle = trial.bundle
    labelled = len(parity.reference.truth)
    full_logits = trial.outputs[:labelled]
    if obstacle := _obstacle(bundle, len(texts), full_logits):
        decisions.append(f"No early exits: {obstacle}.")
        return bundle, trial.outputs
    with open_classifier(bundle) as classifier:
        model = classifier.model
        data = distillation_set(
            model,
            texts,
            extra_words=_random_words(checkpoint),
            layers=_layers_to_try(model),
            threads=classifier.threads,
        )
        candidates, validation = _distill_candidates(data, checkpoint, model)
        chosen = policy.choose_exits(validation)
        files = {layer: bundle.path / f"{_exit_id(layer)}.onnx" for layer in chosen}
        for layer, file in files.items():
            candidates[layer].write(file)
        batch = model.tokenizer.encode(parity.texts[:labelled]).batch
        unseen = replace(validation, by_exit=_run_exits(model, batch, files), full=full_logits, lengths=batch.lengths)
    reference = replace(parity.reference, logits=parity.reference.logits[:labelled])
    outcome = policy.certify(unseen, chosen, lambda logits: _inside_budget(reference, logits))
    if not outcome or outcome.work > 1 - policy.MIN_SAVING:
        _delete_graphs(files.values())
        decisions.append("No early exits: none saves enough work while giving the full model's answers.")
        return bundle, trial.outputs
    decisions += _describe(outcome, left_out=sorted(candidates.keys() - files.keys()))
    exits = {
        layer: Exit(id=_exit_id(layer), file=files[layer].name, threshold=threshold, max_tokens=unseen.max_tokens)
        for layer, threshold in outcome.thresholds.items()
    }
    variant = bundle.variant("cpu")
    stages = [stage.model_copy(update={"exit": exits.get(stage.layers)}) for stage in variant.stages]
    bundle = bundle.with_variant(variant.model_copy(update={"stages": stages}))
    with open_classifier(bundle) as classifier:
        return bundle, classifier.score(parity.texts, "adaptive").logits


def _exit_id(layer: int) -> str:
    return f"exit-{layer}" if layer else "student"


def _obstacle(bundle: Bundle, texts: int, labelled_logits: Floats) -> str | None:
    """Say why a bundle can have no exit, if it cannot."""
    single_label = bundle.task.has_head and not bundle.task.multi_label
    if not (single_label and bundle.manifest.route == "packed" and "cpu" in bundle.manifest.variants):
        return "they are only for single-label models on the packed route, on a CPU"
    usable = int((~bundle.task.near_ties(labelled_logits)).sum())
    needs = []
    if texts < MIN_TEXTS:
        needs.append(f"{MIN_TEXTS} texts in --texts (it has {texts})")
    if usable < policy.MIN_ROWS:
        needs.append(f"{policy.MIN_ROWS} rows in --data that are not near-ties (it has {usable})")
    return f"they need at least {' and '.join(needs)}" if needs else None


def _layers_to_try(model: Model) -> list[int]:
    layers = {round(share * model.layers) for share in LAYER_SHARES}
    return sorted(layers - {0, model.layers})


def _random_words(checkpoint: Checkpoint) -> list[str]:
    """Return words from all over the vocabulary, to show the exits what lies outside the task."""
    ids = np.random.default_rng(0).integers(checkpoint.tokenizer.vocab_size, size=(20_000, 1))
    return " ".join(checkpoint.tokenizer.batch_decode(ids.tolist(), skip_special_tokens=True)).split()


def _distill_candidates(
    data: DistillationSet, checkpoint: Checkpoint, model: Model
) -> tuple[dict[int, ExitModel], policy.ExitLogits]:
    """Return every candidate exit, and their logits on the rows of the distillation set that they did not learn."""
    torch.manual_seed(0)
    word_embeddings = checkpoint.model.get_input_embeddings().weight.detach().cpu().numpy()
    candidates: dict[int, ExitModel] = {0: Student(data, word_embeddings)}
    candidates |= {layer: LayerExit(data, layer) for layer in data.pooled}
    lengths = data.batch.lengths
    validation_size = round(VALIDATION_SHARE * len(lengths))  # the first rows, as the set is in random order
    groups = split_by_budget(lengths[:validation_size], 4096)
    by_exit = {}
    for layer, candidate in candidates.items():
        distill(candidate, np.arange(validation_size, len(lengths)))
        with torch.no_grad():
            by_exit[layer] = torch.cat([candidate(rows) for rows in groups]).numpy()
    validation_rows = np.concatenate(groups)
    return candidates, policy.ExitLogits(
        task=model.task,
        by_exit=by_exit,
        full=data.logits[validation_rows],
        lengths=lengths[validation_rows],
        layers=model.layers,
        max_tokens=int(lengths.max()),
    )


def _run_exits(model: Model, batch: Batch, files: dict[int, Path]) -> dict[int, Floats]:
    """Return each exit's logits for every text, from the very graphs that will be served."""
    graphs = {layer: CpuGraph(file) for layer, file in files.items()}
    logits: dict[int, Floats] = {layer: np.empty((len(batch), model.classes), np.float32) for layer in graphs}
    needed_layers = range(max(graphs, default=-1) + 1)
    for rows in split_by_budget(batch.lengths, model.token_budget):
        for layer, step in zip(needed_layers, model.steps(batch.select(rows)), strict=False):
            if step.rest is not None and layer in graphs:
                logits[layer][rows] = graphs[layer].run(step.rest)["logits"]
    return logits


def _inside_budget(reference: Reference, logits: Floats) -> bool:
    return reference.failure(logits, TOTAL_AGREEMENT + SAMPLING_ROOM) is None


def _delete_graphs(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink()
        file.with_suffix(".weights").unlink()


def _describe(outcome: policy.ExitOutcome, left_out: list[int]) -> list[str]:
    shares = [f"{_name(layer)} answers {(outcome.layers == layer).mean():.0%}" for layer in outcome.thresholds]
    lines = [
        f"Kept early exits. Of the texts in --data, {_in_words(shares)}. "
        f"That leaves {outcome.work:.0%} of the full model's work.",
        f"Early answers change the label of {outcome.differs.sum():,} of {plural(len(outcome.differs), 'text')}. "
        f"With {policy.CONFIDENCE:.0%} confidence, they change at most {outcome.disagreement_bound:.2%} of such texts.",
    ]
    if left_out:
        lines.append(f"Left out {_names(left_out)}, which would save too little work.")
    return lines


def _name(layer: int) -> str:
    return f"the exit after layer {layer}" if layer else "the student (a small model that runs before the encoder)"


def _names(layers: list[int]) -> str:
    names = ["the student"] if 0 in layers else []
    later = [str(layer) for layer in layers if layer]
    if len(later) == 1:
        names.append(f"the exit after layer {later[0]}")
    elif later:
        names.append(f"the exits after layers {_in_words(later)}")
    return " and ".join(names)


def _in_words(items: list[str]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
