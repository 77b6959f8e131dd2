"""The schema of `manifest.json`, which describes a bundle and hashes its files. docs/bundle.md explains the fields."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from affineur.bundle.digests import TextSet
from affineur.stats.thresholds import Review
from affineur.types import (
    DEFAULT_TARGET_ERROR,
    Columns,
    Depth,
    Device,
    Flags,
    Floats,
    Ints,
    Precision,
    TaskName,
    TruncationSide,
)

FORMAT = 2
MARGIN_EDGES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)  # upper edges; the last bin has none

PROBES = ("Bonjour, où en est ma commande ?", "I was charged twice this month.", "merci")
"""Made-up texts whose answers are stored at export and checked at load."""

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]

StageId = str
"""The name of a stage or of an exit, such as `layer-3` or `student`.

Format 1 stores none: there, the id is the number of layers, and is left out again when the manifest is written.
"""


class Record(BaseModel):
    """A part of the manifest. An unknown field is refused, since ignoring it could give wrong answers."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


def added(default: Any) -> Any:
    """Declare a field that format 1 lacks. It is left out while it has its default, so older versions do not change."""
    return Field(default, exclude_if=lambda value: value == default)


class Exit(Record):
    """A small model that answers for a text when its uncalibrated margin reaches `threshold`."""

    id: StageId = Field(exclude_if=str.isdigit)
    file: FileName
    threshold: float
    max_tokens: int  # a longer text is unlike any that it learnt from, and goes on
    # Its estimate of a text's novelty is rough. Inside this band the text goes on, and above it the text is unfamiliar.
    novelty_band: tuple[float, float] | None = added(None)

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


class Profile(Record):
    """Counts of a model's answers, which drift is measured against."""

    labels: list[int]  # by the likeliest
    margins: list[int]  # in the bins of MARGIN_EDGES
    review: list[int]  # not flagged, flagged

    @classmethod
    def of(cls, label_counts: Sequence[int], margins: ArrayLike, flagged: int) -> Self:
        """Count some answers, given how many got each label, their margins, and how many need review."""
        bins = np.searchsorted(MARGIN_EDGES, np.asarray(margins))
        margin_counts = np.bincount(bins, minlength=len(MARGIN_EDGES) + 1)
        unflagged = sum(label_counts) - flagged
        return cls(labels=list(label_counts), margins=margin_counts.tolist(), review=[unflagged, flagged])

    @property
    def review_rate(self) -> float:
        """The share of the answers that need review."""
        return self.review[1] / sum(self.review)


class Source(Record):
    """Where a labelled file was, and how it was read."""

    path: str
    columns: Columns


class Sensitive(Record):
    """Labels that are never automated. A text is also flagged if their summed probability reaches the threshold."""

    labels: list[str]
    thresholds: dict[Depth, float] = {}  # empty until the bundle is calibrated


class Calibration(Record):
    """What turns logits into probabilities that can be trusted, and into `needs_review`."""

    temperatures: dict[StageId, list[float]] = {}  # one value, or one for each label of a multi-label task
    review: dict[Depth, Review]
    novelty_threshold: float | None = added(None)  # of the last stage: a text above it is unfamiliar
    none_label: str | None = added(None)  # marks the off-topic rows of labelled files
    sensitive: Sensitive | None = added(None)
    target_error: float = DEFAULT_TARGET_ERROR
    rows: int = 0
    cross_validated: bool = added(False)  # the rows also trained the model
    texts: TextSet = added(TextSet())  # that fitted it
    source: Source | None = added(None)  # where `retrain` finds them again
    data_hash: str | None = None  # format 1 has this in place of `texts`: the sum of their digests
    profiles: dict[Depth, Profile] = {}


class Checks(Record):
    """What export measured against the reference model. Agreements are shares of texts."""

    texts: int
    agreement: float  # near-ties left out
    raw_agreement: float
    largest_gap: float  # between two probabilities
    decisions: list[str] = []  # what was kept, and why


class Variant(Record):
    """The model as one device runs it."""

    precision: Precision
    stages: list[Stage]
    novelty: FileName | None = added(None)  # the graph that scores how unlike the training texts a text is
    calibration: Calibration
    probes: list[list[float]] = []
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

    ancestors: list[str] = []  # the ids of its checkpoint, and of the bundles that it replaced
    base: str | None = None  # the pretrained encoder: a Hub id or a folder
    learnt: TextSet = TextSet()  # the texts that trained it
    read: TextSet = added(TextSet())  # other texts that training read, or may have


class Manifest(Record):
    """All that a bundle says about itself."""

    format: int = FORMAT
    route: Literal["packed", "padded"]
    family: str
    task: TaskName
    labels: list[str]
    label_thresholds: list[float] = []  # multi-label: the uncalibrated probability from which each label applies
    cleaning: int = added(0)  # the version of the rules that clean each text; 0 leaves texts as they are
    max_tokens: int
    windows: int = added(1)  # the segments of `max_tokens` that a long text is cut into, at most
    truncation_side: TruncationSide = added("right")
    pad_id: int
    position_offset: int = 0
    moses: Moses | None = None
    columns: Columns = Columns()
    variants: dict[Device, Variant]
    files: dict[FileName, str] = {}  # SHA-256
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
        """A hash of the files and the labels, and so of the logits. A new calibration leaves it alone."""
        return hashlib.sha256("\0".join([*sorted(self.files.values()), *self.labels]).encode()).hexdigest()[:16]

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


def temperature_table(temperatures: Mapping[StageId, list[float]], stage_ids: Sequence[StageId]) -> Floats:
    """Return a row of temperatures for each stage: [stages, 1], or [stages, labels] in a multi-label task.

    A stage that was not calibrated gets 1, which leaves its logits alone.
    """
    width = max(map(len, temperatures.values()), default=1)
    table = np.ones((len(stage_ids), width))
    for row, stage_id in enumerate(stage_ids):
        table[row] = temperatures.get(stage_id, 1.0)
    return table
