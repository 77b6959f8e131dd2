"""The choices that every interface offers, under the same names."""

from typing import Literal

Depth = Literal["adaptive", "full"]
Device = Literal["cpu", "cuda"]
LogFormat = Literal["auto", "json", "text"]
Precision = Literal["fp32", "int8", "fp16"]
Task = Literal["single-label", "multi-label", "embedding"]

DEPTHS: tuple[Depth, ...] = ("adaptive", "full")
DEFAULT_BASE = "cmarkea/distilcamembert-base"
DEFAULT_TARGET_ERROR = 0.05
DEFAULT_TOP_K = 3
DEFAULT_PORT = 8000
DEFAULT_MAX_QUEUE = 500_000  # tokens
DEFAULT_GUARD_SHARE = 0.02
