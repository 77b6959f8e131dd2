"""What an operator can set, and the limits that they cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from affineur.annotation.options import QueueOptions
from affineur.types import DEFAULT_GUARD_SHARE, DEFAULT_MAX_QUEUE, DEFAULT_PORT, Device, LogFormat

MAX_TEXTS = 10_000
MAX_BODY_BYTES = 16 * 2**20
MAX_VALUES = 500_000  # in a JSON body: parsing takes memory by the value, not by the byte
MAX_SCORES = 1_000_000  # texts times labels, in an answer
MAX_ANSWER_BYTES = 128 * 2**20  # room for 10,000 vectors of 1,024 values
MAX_HELD_BYTES = 8 * MAX_BODY_BYTES  # of all the large bodies in progress
MAX_UNREAD_BYTES = 128 * 2**20  # of all the large answers that wait for their clients
BODY_PAUSE_SECONDS = 30
ANSWER_PAUSE_SECONDS = 30


@dataclass(frozen=True)
class Keys:
    every_right: Sequence[str] = field(default=(), repr=False)
    classify: Sequence[str] = field(default=(), repr=False)
    annotate: Sequence[str] = field(default=(), repr=False)
    admin: Sequence[str] = field(default=(), repr=False)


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
    keys: Keys = field(default_factory=Keys)
    allow_anonymous: bool = False
    log_format: LogFormat = "auto"
    log_requests: bool = False
    drain_seconds: int = 0
