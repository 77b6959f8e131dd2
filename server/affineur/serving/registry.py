"""The models that a server holds, by name, and how each is replaced when its folder changes."""

import gc
import logging
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from affineur.bundle import FolderState, folder_state
from affineur.classifier import Classifier, Observer
from affineur.engine.loading import new_scheduler, thread_count
from affineur.engine.memory import trim_heap
from affineur.engine.model import Model
from affineur.errors import AffineurError, NotFoundError
from affineur.serving.served_model import ServedModel, load
from affineur.serving.settings import Settings

WATCH_SECONDS = 1.0
TRIM_SECONDS = 10.0

log = logging.getLogger(__name__)


@dataclass
class _Entry:
    folder: Path
    model: ServedModel
    observers: Sequence[Observer]
    tried: FolderState  # the folder, when it was last loaded or refused
    seen: FolderState  # the folder, when it was last looked at


class ModelRegistry:
    """Named models that share one scheduler, and so one set of threads and one limit on waiting work.

    A replaced model needs no closing: it finishes the requests that hold it, and is freed with the last of them.

    Attributes:
        reloads: How many new bundles were `swapped` in, and how many `refused`.
        on_swap: Functions that are given the name and the new classifier after each swap.
    """

    def __init__(self, settings: Settings) -> None:
        self.scheduler = new_scheduler(settings.device, thread_count(settings.threads), settings.max_queue)
        self.reloads = {"swapped": 0, "refused": 0}
        self.on_swap: list[Callable[[str, Classifier], None]] = []
        self._settings = settings
        self._entries: dict[str, _Entry] = {}
        self._replaced: weakref.WeakSet[Model] = weakref.WeakSet()
        self._reloading = threading.Lock()
        self._stopping = threading.Event()
        self._next_trim = 0.0

    def add(self, name: str, folder: Path, observers: Sequence[Observer] = ()) -> None:
        """Load the bundle in a folder under a name. The observers see its classifications, and its successors'."""
        found = folder_state(folder)
        model = load(folder, self._settings, self.scheduler, observers)
        self._entries[name] = _Entry(folder, model, observers, tried=found, seen=found)

    def get(self, name: str) -> ServedModel:
        """Return the model that is served under a name now, or raise a `NotFoundError`."""
        return self._entry(name).model

    def reload(self, name: str) -> None:
        """Swap in the bundle that is now in a model's folder. This blocks; if it raises, the old model goes on."""
        with self._reloading:
            self._reload(name)

    def watch(self) -> None:
        """Start a thread that reloads each model whose folder has changed."""
        threading.Thread(target=self._watch, name="affineur-watch", daemon=True).start()

    def stop_reloading(self) -> None:
        """Wait for any reload that is under way, and allow no other."""
        self._stopping.set()
        with self._reloading:
            pass

    def close(self) -> None:
        """Finish the work that was accepted, then stop the threads."""
        self.stop_reloading()
        self.scheduler.close()

    def _entry(self, name: str) -> _Entry:
        if name not in self._entries:
            raise NotFoundError(f"No model has that name. The models are: {', '.join(self._entries)}.")
        return self._entries[name]

    def _reload(self, name: str) -> None:
        if self._stopping.is_set():
            return
        entry = self._entry(name)
        entry.tried = folder_state(entry.folder)
        old = entry.model.classifier
        try:
            loaded = load(entry.folder, self._settings, self.scheduler, entry.observers)
        except AffineurError as error:
            self.reloads["refused"] += 1
            log.error("Model %s goes on serving. %s", old.version, error)
            raise
        new = loaded.classifier
        if new.manifest == old.manifest:
            return
        new.guard.tripped = old.guard.tripped and _same_exits(old, new)  # a new calibration does not mend them
        entry.model = loaded
        self.reloads["swapped"] += 1
        log.info("Model %s replaces %s.", new.version, old.version)
        for notify in self.on_swap:
            notify(name, new)
        self._replaced.add(old.model)
        self._next_trim = 0.0

    def _watch(self) -> None:
        while not self._stopping.wait(WATCH_SECONDS):
            self._release_memory()
            for name in self._entries:
                try:
                    with suppress(AffineurError):  # it is logged, and the next change on disk gets its own try
                        self._reload_if_changed(name)
                except Exception:
                    log.exception("The reload failed.")

    def _reload_if_changed(self, name: str) -> None:
        entry = self._entries[name]
        previous = entry.seen
        entry.seen = folder_state(entry.folder)
        if entry.seen != previous:  # a copy is under way
            return
        with self._reloading:
            if entry.seen != entry.tried:
                self._reload(name)

    def _release_memory(self) -> None:
        """Give the system back the memory that replaced models and large requests have freed."""
        if time.monotonic() < self._next_trim:
            return
        self._next_trim = time.monotonic() + TRIM_SECONDS
        if self._replaced:
            gc.collect()  # a failed request's traceback may hold a model in a cycle
        trim_heap()


def _same_exits(old: Classifier, new: Classifier) -> bool:
    return old.manifest.files == new.manifest.files and old.model.variant.stages == new.model.variant.stages
