"""What an operator can set. `affineur serve` makes an option and an environment variable of each field."""

# ruff: noqa: RUF009 (the two helpers return a `field`)

import ipaddress
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from affineur.annotation.options import DEFAULT_LEASE_SECONDS, QueueOptions
from affineur.errors import InputError
from affineur.types import DEFAULT_GUARD_SHARE, DEFAULT_MAX_QUEUE, DEFAULT_PORT, Device, LogFormat

STRONG_KEY_CHARACTERS = 16


def _option(default: object, meaning: str, **bounds: float) -> Any:
    return field(default=default, metadata={"help": meaning, **bounds})


def _key_option(meaning: str) -> Any:
    return field(default=None, repr=False, metadata={"help": meaning, "metavar": "KEY"})


@dataclass(frozen=True)
class Settings:
    """How to run a server. The fields that have no help here are options that other commands have too.

    Unusable keys, and an open address with no key, raise an `InputError` at once: before any model is loaded.
    """

    bundle: Path = field(metadata={"help": "A folder written by `affineur export`."})
    host: str = _option("127.0.0.1", "The address to listen on. Beyond loopback, it needs a key.")
    port: int = DEFAULT_PORT
    device: Device = "cpu"
    threads: int | None = None
    max_queue: int = _option(DEFAULT_MAX_QUEUE, "Tokens that may wait before requests get a 429.", min=1)
    guard_share: float = _option(DEFAULT_GUARD_SHARE, "Share of early answers checked at full depth.", min=0, max=1)
    db: str | None = None
    queue: str | None = None
    capacity: int | None = None
    lease_seconds: float = _option(
        DEFAULT_LEASE_SECONDS, "How long an annotator holds a text.", min=0.1, max=30 * 86_400
    )
    collect: bool = _option(False, "Queue the texts that need review, and a sample of all.")
    api_key: list[str] | None = _key_option("A key with every right. Each key option can be repeated.")
    classify_key: list[str] | None = _key_option("A key that may classify, rank and embed.")
    annotate_key: list[str] | None = _key_option("A key for the queue and Label Studio.")
    admin_key: list[str] | None = _key_option("A key that may reload, erase and change labels.")
    allow_anonymous: bool = _option(False, "With no key, answer beyond loopback all the same.")
    log_format: LogFormat = _option("auto", "`auto` is text on a terminal, and JSON elsewhere.")
    log_requests: bool = _option(False, "Log every request, not only those that get a 5xx.")
    drain_seconds: int = _option(0, "How long to go on accepting after SIGTERM.", min=0)

    def __post_init__(self) -> None:
        for option, keys in self.keys.items():
            _check_keys(option, keys)
        if not (self.keys or self.allow_anonymous or _is_loopback(self.host)):
            raise InputError(
                f"With --host {self.host!r}, anyone on the network could read and change the queue. "
                "Give --api-key KEY (or AFFINEUR_API_KEY), or --allow-anonymous if something else controls access."
            )

    @property
    def keys(self) -> dict[str, list[str]]:
        """The keys, by the option that gave them, such as `--api-key`. It is empty on a server without keys."""
        given = {
            "--api-key": self.api_key,
            "--classify-key": self.classify_key,
            "--annotate-key": self.annotate_key,
            "--admin-key": self.admin_key,
        }
        return {option: keys for option, keys in given.items() if keys}

    @property
    def queue_options(self) -> QueueOptions:
        """The settings that the annotation queue reads."""
        return QueueOptions(
            db=self.db, name=self.queue, capacity=self.capacity, lease_seconds=self.lease_seconds, collect=self.collect
        )


def _check_keys(option: str, keys: list[str]) -> None:
    for key in keys:
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError(f"{option} must be printable ASCII with no space. Make one with: openssl rand -hex 24")
        # Spaces separate keys in the environment, so each word of a passphrase would be accepted as a key.
        if len(keys) > 1 and len(key) < STRONG_KEY_CHARACTERS:
            raise InputError(f"{option} has several keys, so each needs at least {STRONG_KEY_CHARACTERS} characters.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
