"""What to measure, and for how long."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from affineur.types import Columns, Device

Section = Literal["throughput", "single", "grid", "http", "arrivals", "ranking"]


class ModelFolders(NamedTuple):
    """A bundle, and the checkpoint that it was exported from. Without the checkpoint, no peer can run."""

    bundle: Path
    checkpoint: Path | None = None


@dataclass(frozen=True)
class BenchmarkPlan:
    """The options of `affineur bench`.

    Attributes:
        sections: What to measure.
        threads: For each engine.
        device: Where the bundles and the peers run.
        data: A labelled file, which also gives the accuracy.
        texts: A file with no labels. With neither file, the sample tickets are used.
        columns: The columns to read from the file.
        limit: The most texts to draw from the file.
        peers: Names of peers or of their families. By default, all that are installed.
        environments: The folder that holds the peers' environments.
        seconds: The length of one engine's turn.
        turns: The timed turns of each engine.
        batches: The grid's batch sizes.
        lengths: The grid's lengths, in tokens.
        connections: The connections that saturate a server.
        rates: Arrival rates, in requests a second. By default, shares of each server's saturation.
        ranking_texts: The texts in the request to rank.
        budget_ms: The p99 for one text within which to choose a model. It needs the section `single`.
    """

    sections: tuple[Section, ...]
    threads: int
    device: Device = "cpu"
    data: Path | None = None
    texts: Path | None = None
    columns: Columns = Columns()
    limit: int = 5000
    peers: tuple[str, ...] = ()
    environments: Path = Path()
    seconds: float = 2.0
    turns: int = 3
    batches: tuple[int, ...] = (1, 8, 32)
    lengths: tuple[int, ...] = (16, 128, 512)
    connections: int = 64
    rates: tuple[float, ...] = ()
    ranking_texts: int = 10_000
    budget_ms: float | None = None
