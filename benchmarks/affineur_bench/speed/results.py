"""What a run found. `dataclasses.asdict` of `BenchmarkResults` is the JSON, so the fields' names are public."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from affineur_bench.speed.plan import Section

OURS = {"adaptive": "affineur", "full": "affineur-full"}
"""Our engine's name at each depth."""


@dataclass(frozen=True)
class Fidelity:
    """An engine's answers to `texts` texts, against PyTorch's in fp32 and against the labels.

    The agreements and the gap are None with no checkpoint, and the accuracy is None with no labels. Over HTTP only
    labels are compared, so there is no gap.
    """

    texts: int
    agreement: float | None = None  # near-ties left out
    raw_agreement: float | None = None
    accuracy: float | None = None
    largest_gap: float | None = None  # between two probabilities


@dataclass(frozen=True)
class Rate:
    """Texts a second: the median turn, the slowest and the fastest."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(turns: Sequence[float]) -> Rate:
        """Summarise the rates of one or more turns."""
        return Rate(float(np.median(turns)), min(turns), max(turns))


@dataclass(frozen=True)
class Latency:
    """Milliseconds, over the calls of all turns. A percentile is None until there is one call to lie beyond it."""

    calls: int
    p50: float
    p95: float | None
    p99: float | None

    @staticmethod
    def of(seconds: Sequence[float]) -> Latency:
        """Summarise the durations of one or more calls, given in seconds."""
        calls = len(seconds)
        p50, p95, p99 = (1000 * np.percentile(seconds, [50, 95, 99])).tolist()
        return Latency(calls, p50, p95 if calls >= 20 else None, p99 if calls >= 100 else None)


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One engine's figures on one model, in one section: a line of a table.

    Attributes:
        provider: The runtime, as the running engine reports it. So is `device`.
        settings: Those that a peer's tuning kept, in words.
        peak_megabytes: The process's peak resident memory while it was timed.
        batch: In the grid, the texts of one call.
        length: In the grid, the tokens of each text, or None for the file's own mix.
        route: The path that was called over HTTP, or None in process.
        offered: In the section `arrivals`, the requests sent a second.
        stages: Over HTTP, a request's mean milliseconds in queueing, tokenising, inference and the rest.
        failures: The requests that were refused, cut off or never answered.
        guard_tripped: Whether the guard had closed the exits by the end of these turns. If so, some or all of the
            time was spent at full depth.
    """

    section: Section
    model: str
    engine: str
    provider: str
    device: str
    settings: str
    fidelity: Fidelity
    peak_megabytes: float
    rate: Rate | None = None
    latency: Latency | None = None
    batch: int | None = None
    length: int | None = None
    route: str | None = None
    offered: float | None = None
    stages: dict[str, float] | None = None
    failures: int = 0
    guard_tripped: bool = False

    @property
    def ours(self) -> bool:
        """Whether the engine is Affineur, at either depth."""
        return self.engine in OURS.values()

    @property
    def title(self) -> str:
        """The engine, as tables, plots and ratios name it."""
        return f"{self.engine} (guard tripped)" if self.guard_tripped else self.engine


@dataclass(frozen=True)
class Ratio:
    """One of our figures, divided by the same figure of what it is measured `against` in the same turns."""

    section: Section
    model: str
    engine: str
    figure: str
    against: str
    value: float


@dataclass(frozen=True)
class ModelFacts:
    """A bundle, and the texts that it was timed on."""

    name: str
    version: str
    precision: str
    layers: int
    exits: list[int]  # the layers that have run when each one answers: 0 for the student
    texts: int
    mean_tokens: float


@dataclass(frozen=True)
class Advice:
    """The model to choose for a latency budget, and why."""

    budget_ms: float
    model: str | None  # if none fits, or if too few texts ran to tell
    reason: str


@dataclass(frozen=True)
class BenchmarkResults:
    """Everything that one run found. `method` and `notes` are sentences for the reader."""

    machine: dict[str, str]
    method: str
    models: list[ModelFacts]
    rows: list[Measurement]
    ratios: list[Ratio]
    advice: Advice | None = None
    notes: list[str] = field(default_factory=list)

    def by_model(self, section: Section) -> Iterator[tuple[str, list[Measurement]]]:
        """Yield the name and the measurements of each model that has some in this section."""
        for model in self.models:
            if rows := [row for row in self.rows if row.section == section and row.model == model.name]:
                yield model.name, rows
