"""The schema of `manifest.json`, which describes a bundle and hashes its files. docs/bundle.md explains the fields."""

import hashlib
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from affineur.bundle.calibration import Calibration, temperature_table
from affineur.bundle.digests import TextSet
from affineur.bundle.record import FileName, Record, StageId, added
from affineur.types import (
    Columns,
    Device,
    Flags,
    Floats,
    Ints,
    Precision,
    TaskName,
    TruncationSide,
)

FORMAT = 2
STUDENT_FILES = ("student.onnx", "student.weights")
CROSS_VALIDATION = "cross-validation.npz"


PROBES = ("Bonjour, où en est ma commande ?", "I was charged twice this month.", "merci")
"""Made-up texts whose answers are stored at export and checked at load."""


class Exit(Record):
    """A small model that answers for a text when its uncalibrated margin reaches `threshold`."""

    id: StageId = Field(exclude_if=str.isdigit)
    file: FileName
    threshold: float
    max_tokens: int  # a longer text is unlike any that it learnt from, and goes on
    # Its estimate of a text's novelty is rough. Inside this band the text goes on, and above it the text is unfamiliar.
    novelty_band: tuple[float, float] | None = added(None)
    calibration_sets_band: bool = added(False)  # it was certified with no band, so any band is safe

    def lets_leave(self, margins: Floats, lengths: Ints, novelty: Floats | None) -> Flags:
        """Say which texts the exit answers, given its outputs and their lengths in tokens."""
        leaving = (margins >= np.float64(self.threshold)) & (lengths <= self.max_tokens)
        if novelty is not None and self.novelty_band:
            low, high = self.novelty_band
            leaving &= (novelty <= np.float64(low)) | (novelty > np.float64(high))
        return leaving


class Stage(Record):
    """One graph of the chain. After it, a text has been through `layers` layers."""

    id: StageId = Field(exclude_if=str.isdigit)
    file: FileName | None  # None for a stage that only holds an exit
    # The form that a CPU runs, if `file` has packed attention, which only a GPU runs. Both read the same weights.
    cpu_file: FileName | None = added(None)
    layers: int
    exit: Exit | None = None

    @model_validator(mode="before")
    @classmethod
    def _name_format_1(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or "id" in stored:
            return stored
        name = {"id": str(stored.get("layers"))}
        if isinstance(stored.get("exit"), dict):
            stored = stored | {"exit": stored["exit"] | name}
        return stored | name


class Checks(Record):
    """What export measured against the reference model. Agreements are shares of texts."""

    texts: int
    agreement: float  # near-ties left out
    raw_agreement: float
    largest_gap: float  # between two probabilities
    decisions: list[str] = Field(default=[])  # what was kept, and why


class Variant(Record):
    """The model as one device runs it."""

    precision: Precision
    stages: list[Stage]
    novelty: FileName | None = added(None)  # the graph that scores how unlike the training texts a text is
    calibration: Calibration
    probes: list[list[float]] = Field(default=[])
    checks: Checks | None = None
    full_depth_checks: Checks | None = added(None)  # as they were before any student

    @property
    def answering_stages(self) -> dict[StageId, int]:
        """The ids of all that can answer for a text, each with its layers: the exits in order, then the last stage."""
        exits = {stage.exit.id: stage.layers for stage in self.stages if stage.exit}
        return exits | {self.stages[-1].id: self.stages[-1].layers}

    @property
    def student(self) -> Exit | None:
        """The exit that comes before the first layer."""
        return self.stages[0].exit

    def with_student(self, student: Exit | None) -> Self:
        """Return the variant with this exit before its first layer, or with none there."""
        first, *others = self.stages
        return self.model_copy(update={"stages": [first.model_copy(update={"exit": student}), *others]})

    @property
    def temperatures(self) -> Floats:
        """A row of temperatures for each of `answering_stages`. The last row is full depth's."""
        return temperature_table(self.calibration.temperatures, list(self.answering_stages))

    @property
    def novelty_thresholds(self) -> Floats:
        """For each of `answering_stages`, the novelty above which a text that it answers is unfamiliar."""
        bands = [stage.exit.novelty_band for stage in self.stages if stage.exit]
        thresholds = [*(band[1] if band else None for band in bands), self.calibration.novelty_threshold]
        return np.array([np.inf if threshold is None else threshold for threshold in thresholds])


class Moses(Record):
    """FlauBERT's words are split by Moses before BPE. A piece past the model's `vocabulary` is unknown."""

    lowercase: bool
    vocabulary: int
    unknown_id: int


class Provenance(Record):
    """Where a bundle comes from. None of it changes an answer."""

    ancestors: list[str] = Field(default=[])  # the ids of its checkpoint, and of the bundles that it replaced
    base: str | None = None  # the pretrained encoder: a Hub id or a folder
    learnt: TextSet = TextSet()  # the texts that trained it
    read: TextSet = added(TextSet())  # other texts that its training or its students read, or may have

    def having_read(self, texts: TextSet) -> Self:
        """Return it with more texts that must never certify a student."""
        return self.model_copy(update={"read": self.read | texts})


class Manifest(Record):
    """All that a bundle says about itself."""

    format: int = FORMAT
    route: Literal["packed", "padded"]
    family: str
    task: TaskName
    labels: list[str]
    # Multi-label: the uncalibrated probability from which each label applies.
    label_thresholds: list[float] = Field(default=[])
    cleaning: int = added(0)  # the version of the rules that clean each text; 0 leaves texts as they are
    max_tokens: int
    windows: int = added(1)  # the segments of `max_tokens` that a long text is cut into, at most
    truncation_side: TruncationSide = added("right")
    pad_id: int
    position_offset: int = 0
    moses: Moses | None = None
    columns: Columns = Columns()
    variants: dict[Device, Variant]
    files: dict[FileName, str] = Field(default={})  # SHA-256
    provenance: Provenance = added(Provenance())

    @property
    def version(self) -> str:
        """A hash of whatever can change an answer."""
        calibration = {"rows", "cross_validated", "texts", "source", "data_hash", "profiles"}
        variant = {"probes": True, "checks": True, "full_depth_checks": True, "calibration": calibration}
        inert: Any = {"provenance": True, "variants": {"__all__": variant}}
        return hashlib.sha256(self.model_dump_json(exclude=inert).encode()).hexdigest()[:16]

    @property
    def weights(self) -> str:
        """A hash of the files and the labels that give the logits at full depth.

        A new calibration or a new student leaves it alone. Format 1 hashes every file, as its queues remember.
        """
        left_out = (*STUDENT_FILES, CROSS_VALIDATION) if self.format > 1 else ()
        hashes = sorted(digest for name, digest in self.files.items() if name not in left_out)
        return hashlib.sha256("\0".join([*hashes, *self.labels]).encode()).hexdigest()[:16]

    @property
    def runs_on_gpu(self) -> bool:
        """Whether it has a single graph of floats, as a GPU needs."""
        return "cuda" in self.variants or self.route == "padded"

    @property
    def lineage(self) -> list[str]:
        """The ids of the weights and of their ancestors. Two bundles are related if their lineages share one."""
        return [self.weights, *self.provenance.ancestors]


def device_for(precision: Precision) -> Device:
    """Return the device that graphs of this precision are written for."""
    return "cuda" if precision == "fp16" else "cpu"
