"""Opening a model, and the threads that will run it."""

import os
from pathlib import Path

from affineur.arguments import check_integer
from affineur.bundle import Bundle, Variant, device_for, folder_state, read_bundle, require_unchanged
from affineur.engine import cuda
from affineur.engine.cpu import available_threads
from affineur.engine.model import Model
from affineur.engine.scheduler import Scheduler
from affineur.errors import InputError
from affineur.types import Device

# With a GPU, some workers tokenise and run the student while others wait for it. More would only make batches smaller.
MIN_GPU_WORKERS = 2
MAX_GPU_WORKERS = 8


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


def best_device(variant: Variant) -> Device:
    """Return the device on which to check or calibrate a variant: its own, or the CPU where there is no GPU."""
    return "cuda" if device_for(variant.precision) == "cuda" and cuda.usable() else "cpu"


def thread_count(asked: int | None) -> int:
    """Return the threads that were asked for, or else the cores that this process may use."""
    if asked is None:
        return available_threads()
    check_integer("threads", asked)
    return int(asked)


def new_scheduler(device: Device, threads: int, max_queue: int | None) -> Scheduler:
    """Start as many workers as this device needs."""
    workers = min(max(threads, MIN_GPU_WORKERS), MAX_GPU_WORKERS) if device == "cuda" else threads
    return Scheduler(workers, max_queue)
