"""What to measure, and for how long."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from affineur.types import Columns, Device

Section = Literal["throughput", "single", "grid", "http", "arrivals", "ranking"]


@dataclass(frozen=True)
class Plan:
    sections: tuple[Section, ...]
    threads: int
    device: Device = "cpu"
    data: Path | None = None  # labelled
    texts: Path | None = None
    columns: Columns = Columns()
    limit: int = 5000  # texts drawn from the file
    peers: tuple[str, ...] = ()
    environments: Path = Path()
    seconds: float = 2.0  # of one engine's turn
    turns: int = 3
    batches: tuple[int, ...] = (1, 8, 32)
    lengths: tuple[int, ...] = (16, 128, 512)
    connections: int = 64
    rates: tuple[float, ...] = ()  # requests a second; by default, shares of each server's saturation
    ranking_texts: int = 10_000
    budget_ms: float | None = None
