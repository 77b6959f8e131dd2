"""`affineur serve`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from affineur.annotation.options import DEFAULT_LEASE_SECONDS, QueueOptions
from affineur.cli.options import DeviceOption, ThreadsOption
from affineur.cli.queue import CapacityOption, DbOption, QueueOption
from affineur.types import DEFAULT_GUARD_SHARE, DEFAULT_MAX_QUEUE, DEFAULT_PORT, LogFormat

PortOption = Annotated[int, typer.Option(min=0, max=65535, envvar="AFFINEUR_PORT", help="0 takes a free one.")]


def _key(name: str, meaning: str) -> Any:
    return typer.Option(envvar=f"AFFINEUR_{name}_KEY", metavar="KEY", help=meaning)


def serve(
    bundle: Annotated[Path, typer.Argument(envvar="AFFINEUR_BUNDLE", help="A folder written by `affineur export`.")],
    host: Annotated[str, typer.Option(envvar="AFFINEUR_HOST")] = "127.0.0.1",
    port: PortOption = DEFAULT_PORT,
    device: DeviceOption = "cpu",
    threads: ThreadsOption = None,
    max_queue: Annotated[
        int, typer.Option(min=1, envvar="AFFINEUR_MAX_QUEUE", help="Tokens that may wait before requests get a 429.")
    ] = DEFAULT_MAX_QUEUE,
    guard_share: Annotated[
        float,
        typer.Option(min=0, max=1, envvar="AFFINEUR_GUARD_SHARE", help="Share of early answers checked at full depth."),
    ] = DEFAULT_GUARD_SHARE,
    db: DbOption = None,
    queue: QueueOption = None,
    capacity: CapacityOption = None,
    lease_seconds: Annotated[
        float,
        typer.Option(
            min=0.1, max=30 * 86_400, envvar="AFFINEUR_LEASE_SECONDS", help="How long an annotator holds a text."
        ),
    ] = DEFAULT_LEASE_SECONDS,
    collect: Annotated[
        bool, typer.Option(envvar="AFFINEUR_COLLECT", help="Queue the texts that need review, and a sample of all.")
    ] = False,
    api_key: Annotated[
        list[str] | None, _key("API", "A key with every right. Each key option can be repeated.")
    ] = None,
    classify_key: Annotated[list[str] | None, _key("CLASSIFY", "A key that may classify, rank and embed.")] = None,
    annotate_key: Annotated[list[str] | None, _key("ANNOTATE", "A key for the queue and Label Studio.")] = None,
    admin_key: Annotated[list[str] | None, _key("ADMIN", "A key that may reload, erase and change labels.")] = None,
    allow_anonymous: Annotated[
        bool, typer.Option(envvar="AFFINEUR_ALLOW_ANONYMOUS", help="With no key, answer beyond loopback all the same.")
    ] = False,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="AFFINEUR_LOG_FORMAT", help="`auto` is text on a terminal, and JSON elsewhere.")
    ] = "auto",
    log_requests: Annotated[
        bool, typer.Option(envvar="AFFINEUR_LOG_REQUESTS", help="Log every request, not only those that get a 5xx.")
    ] = False,
    drain_seconds: Annotated[
        int, typer.Option(min=0, envvar="AFFINEUR_DRAIN_SECONDS", help="How long to go on accepting after SIGTERM.")
    ] = 0,
) -> None:
    """Serve a bundle over HTTP."""
    from affineur.api.server import run
    from affineur.serving.settings import Keys, Settings

    options = QueueOptions(db, queue, capacity, lease_seconds, collect)
    keys = Keys(api_key or (), classify_key or (), annotate_key or (), admin_key or ())
    run(
        Settings(
            bundle,
            host,
            port,
            device,
            threads,
            max_queue,
            guard_share,
            options,
            keys,
            allow_anonymous,
            log_format,
            log_requests,
            drain_seconds,
        )
    )
