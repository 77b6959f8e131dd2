"""Opening a model, and the threads that will run it."""

import os
from pathlib import Path

from affineur.arguments import check_integer
from affineur.bundle import Bundle, folder_state, read_bundle, require_unchanged
from affineur.engine.cpu import available_threads
from affineur.engine.model import Model
from affineur.engine.scheduler import Scheduler
from affineur.errors import InputError
from affineur.types import Device

GPU_WORKERS = 2  # one tokenises while the other waits for the GPU


def load_model(source: str | os.PathLike[str] | Bundle, device: Device, threads: int) -> tuple[Bundle, Model]:
    """Verify and load the bundle in a folder. A `Bundle` is taken as verified."""
    if isinstance(source, Bundle):
        return source, Model(source, device, threads)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"bundle must be the path of a folder, not a value of type {type(source).__name__}.")
    folder = Path(source)
    before = folder_state(folder)
    bundle = read_bundle(folder)
    model = Model(bundle, device, threads)
    require_unchanged(folder, before)
    return bundle, model


def thread_count(asked: int | None) -> int:
    """Return the threads that were asked for, or else the cores that this process may use."""
    if asked is None:
        return available_threads()
    check_integer("threads", asked)
    return int(asked)


def new_scheduler(device: Device, threads: int, max_queue: int | None) -> Scheduler:
    """Start as many workers as this device needs."""
    return Scheduler(GPU_WORKERS if device == "cuda" else threads, max_queue)
