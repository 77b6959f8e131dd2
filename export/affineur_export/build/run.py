"""Train, export, and measure."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from affineur.bundle import Bundle, bundle_files
from affineur.bundle.replacing import replaceable_files, scratch_folder
from affineur.console import note
from affineur.engine.memory import trim_heap
from affineur.errors import InputError
from affineur.evaluation.calibration import ReviewSettings
from affineur.evaluation.held_out import unseen
from affineur.types import DEFAULT_TARGET_ERROR, Examples, Text
from affineur_export.build.blending import train_blend
from affineur_export.build.recipe import Recipe
from affineur_export.build.summary import Summary, measure
from affineur_export.checkpoint.history import read_record
from affineur_export.export import Options, export
from affineur_export.training.train import new_task, spelling_in

MOST_UNLABELLED = 50_000  # more would not be read, even by the student
DISTILLATION_TOKENS = 450_000  # half of an export's, so that the student takes less time than the training


@dataclass(frozen=True)
class Built:
    """A new bundle, and what can be expected of it. A bundle with no calibration has no `summary`."""

    bundle: Bundle
    summary: Summary | None


def build(
    examples: Examples,
    out: Path,
    unlabelled: Sequence[Text] = (),
    recipe: Recipe | None = None,
    *,
    target_error: float = DEFAULT_TARGET_ERROR,
    sensitive: Sequence[str] = (),
    exits: bool = True,
    gpu: bool = True,
    checkpoint: Path | None = None,
) -> Built:
    """Make a calibrated bundle at `out`. Whatever fails, `out` stays as it was.

    Args:
        examples: Labelled texts. They must be a random sample, apart from those in `examples.chosen`.
        out: The bundle's folder.
        unlabelled: Other texts of the same traffic. They make the model more accurate, and let it have a student.
        recipe: How to train.
        target_error: The share of the answers without `needs_review` that may be wrong.
        sensitive: The labels that are never automated.
        exits: Whether to add a student, given enough texts.
        gpu: Whether the bundle also holds the model in fp16, to serve on a GPU.
        checkpoint: A folder in which to keep the trained model, so that `export` can use it again.
    """
    recipe = recipe or Recipe()
    # Refuse before training what export would refuse after it.
    labels = new_task(examples, spelling_in(examples, recipe.none_label), recipe.multi_label).labels
    ReviewSettings().changed(labels, sensitive=sensitive)
    if checkpoint and _overlap(checkpoint.resolve(), out.resolve()):
        raise InputError("--checkpoint and --out must be two folders, and neither may be inside the other.")
    parent = out.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    others = sample(unlabelled, recipe.seed)
    with scratch_folder(parent) as scratch:
        replaceable_files(out.resolve(), bundle_files)
        checkpoint = checkpoint or scratch / "checkpoint"
        curve = train_blend(examples, others, checkpoint, recipe)
        gc.collect()  # the trained model, which export loads again
        trim_heap()
        held_out = unseen(examples, read_record(str(checkpoint)).learnt, recipe.cleaning)
        options = Options(
            data=held_out if held_out.texts else None,
            texts=with_unlabelled(examples, others),
            exits=exits,
            gpu=gpu,
            distillation_tokens=DISTILLATION_TOKENS,
            target_error=target_error,
            sensitive=sensitive,
        )
        note("Exporting the model.")
        bundle = export(str(checkpoint), out, options)
    return Built(bundle, measure(bundle, held_out, others or examples.texts, curve))


def sample(unlabelled: Sequence[Text], seed: int) -> list[Text]:
    """Draw as many unlabelled texts as a build can use."""
    drawn = np.random.default_rng(seed).permutation(len(unlabelled))[:MOST_UNLABELLED]
    return [unlabelled[index] for index in drawn.tolist()]


def with_unlabelled(examples: Examples, unlabelled: list[Text]) -> Examples:
    """Return what `export` takes as its texts: the examples, whose labels say which are off topic, and the others."""
    return replace(examples, texts=examples.texts + unlabelled, labels=examples.labels + [()] * len(unlabelled))


def _overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)
