"""What the user chooses of an export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from affineur.bundle import (
    Bundle,
)
from affineur.types import DEFAULT_TARGET_ERROR, Columns, Examples, Text
from affineur_export.distill import dataset
from affineur_export.verify.precision import (
    PrecisionChoice,
)


@dataclass(frozen=True)
class Options:
    """How to export. docs/export.md says how many texts each step needs.

    Attributes:
        data: Labelled texts that training never saw. They check the graphs, certify the exits and calibrate.
        texts: The training texts, with or without labels, and any others. They show what is familiar, and fit int8 and
            the student. Some that Affineur's training did not read may certify the student instead.
        columns: Where the texts and the labels are in those files.
        labels: The classes' names, in order, in place of the checkpoint's.
        precision: "auto" keeps the faster of int8 and fp32, among those that pass the parity check. With "fp16", the
            bundle has no variant for CPUs.
        gpu: Whether to add a variant for GPUs to the one for CPUs. By default, only if the precision is "auto".
        exits: Whether to add early exits, given enough texts.
        target_error: The share of the answers without `needs_review` that may be wrong.
        clean: Whether the bundle cleans e-mails. It will not if that was off in training, or harms accuracy on `data`.
        windows: How many windows a text past the model's limit is read through, at most. By default 4, or 1 in a
            multi-label task.
        none_label: The label of the off-topic rows of `data` and `texts`. By default, the one that `train` was given.
        sensitive: The labels that are never automated.
        portable: Whether to write a plain padded graph, for other runtimes.
        headless: Whether to keep the encoder alone.
        parent: The bundle that the new one is to replace, if that is not the one in `out`.
        distillation_tokens: How many tokens the student learns from, at most.
    """

    data: Path | Examples | None = None
    texts: Path | Examples | list[Text] | None = None
    columns: Columns = Columns()
    labels: Sequence[str] | None = None
    precision: PrecisionChoice = "auto"
    exits: bool = True
    target_error: float = DEFAULT_TARGET_ERROR
    clean: bool = True
    windows: int | None = None
    none_label: str | None = None
    sensitive: Sequence[str] = ()
    portable: bool = False
    headless: bool = False
    parent: Bundle | None = None
    gpu: bool | None = None
    distillation_tokens: int = dataset.TOKENS
