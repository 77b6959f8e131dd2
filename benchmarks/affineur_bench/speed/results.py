"""What a run found. `dataclasses.asdict` of `Results` is the JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from affineur_bench.speed.plan import Section

OURS = {"adaptive": "affineur", "full": "affineur-full"}


@dataclass(frozen=True)
class Fidelity:
    """An engine's answers to `texts` texts, against PyTorch's in fp32 and against the labels."""

    texts: int
    agreement: float | None = None  # near-ties left out
    raw_agreement: float | None = None
    accuracy: float | None = None


@dataclass(frozen=True)
class Rate:
    """Texts a second: the median turn, the slowest and the fastest."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(turns: Sequence[float]) -> "Rate":
        return Rate(float(np.median(turns)), min(turns), max(turns))


@dataclass(frozen=True)
class Latency:
    """Milliseconds, over the calls of all turns. A percentile is absent until there is one call to lie beyond it."""

    calls: int
    p50: float
    p95: float | None
    p99: float | None

    @staticmethod
    def of(seconds: Sequence[float]) -> "Latency":
        p50, p95, p99 = (1000 * np.percentile(seconds, [50, 95, 99])).tolist()
        return Latency(len(seconds), p50, p95 if len(seconds) >= 20 else None, p99 if len(seconds) >= 100 else None)


@dataclass(frozen=True)
class Row:
    """One engine's figures in one measure."""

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
    batch: int | None = None  # grid
    length: int | None = None  # grid; absent for the file's own mix
    route: str | None = None  # over HTTP; absent in process
    offered: float | None = None  # arrivals: requests a second
    stages: dict[str, float] | None = None  # mean milliseconds
    failures: int = 0

    @property
    def ours(self) -> bool:
        return self.engine in OURS.values()


@dataclass(frozen=True)
class Ratio:
    """One of our figures divided by another figure of the same turns."""

    section: Section
    model: str
    engine: str
    figure: str
    against: str
    value: float


@dataclass(frozen=True)
class ModelFacts:
    name: str
    version: str
    precision: str
    layers: int
    exits: list[int]
    texts: int
    mean_tokens: float


@dataclass(frozen=True)
class Advice:
    budget_ms: float
    model: str | None  # none fits
    reason: str


@dataclass(frozen=True)
class Results:
    machine: dict[str, str]
    method: str
    models: list[ModelFacts]
    rows: list[Row]
    ratios: list[Ratio]
    advice: Advice | None = None
    notes: list[str] = field(default_factory=list)
