"""What an operator can set, and the limits that they cannot."""

from dataclasses import dataclass, field
from pathlib import Path

from affineur.annotation.options import QueueOptions
from affineur.choices import DEFAULT_GUARD_SHARE, DEFAULT_MAX_QUEUE, DEFAULT_PORT, Device

MAX_TEXTS = 10_000
MAX_BODY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Settings:
    bundle: Path
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    device: Device = "cpu"
    threads: int | None = None
    max_queue: int = DEFAULT_MAX_QUEUE
    guard_share: float = DEFAULT_GUARD_SHARE
    queue: QueueOptions = field(default_factory=QueueOptions)
