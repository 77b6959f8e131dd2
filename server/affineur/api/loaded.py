"""A bundle made ready to serve: verified, loaded and warm, with what watches its answers."""

import logging
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from affineur.api.settings import Settings
from affineur.api.tally import Traffic
from affineur.bundle import PROBES, Bundle, read_bundle
from affineur.choices import DEPTHS
from affineur.classifier import Classifier
from affineur.errors import AffineurError, ModelError
from affineur.folders import scratch_folder
from affineur.guard import Guard

Fingerprint = frozenset[tuple[str, int, int, int]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    """A request takes this once, so that all of its answer comes from one model."""

    classifier: Classifier
    guard: Guard
    traffic: Traffic = field(default_factory=Traffic)


def fingerprint(folder: Path) -> Fingerprint:
    """Return something that changes when a file of the folder does, without reading any."""
    try:
        files = [(file.name, file.stat()) for file in folder.iterdir()]
    except OSError:
        return frozenset()
    return frozenset((name, stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in files)


def load(settings: Settings) -> Loaded:
    before = fingerprint(settings.bundle)
    try:
        bundle = read_bundle(settings.bundle)
        with ExitStack() as stack:
            copy = _private_copy(bundle, stack)
            if fingerprint(settings.bundle) != before:
                raise ModelError(f"{settings.bundle} changed while it was being read. Try again once it is complete.")
            classifier = Classifier(copy, settings.device, settings.threads, max_queue=settings.max_queue)
        classifier.bundle = bundle
        for depth in DEPTHS:
            classifier.score(PROBES, depth)
    except AffineurError:
        raise
    except Exception as error:  # ONNX Runtime's and the tokenizer's errors have no common kind
        raise ModelError(f"{settings.bundle} cannot be loaded ({error}). Copy or export the bundle again.") from error
    return Loaded(classifier, Guard(classifier, settings.guard_share))


def _private_copy(bundle: Bundle, stack: ExitStack) -> Bundle:
    """ONNX Runtime maps weights into memory: a `cp` over the served folder would change answers, or crash the server.

    The copy can be deleted as soon as it is loaded, since the mappings keep their files alive.
    """
    try:
        folder = stack.enter_context(scratch_folder())
        for name in bundle.manifest.files:
            shutil.copyfile(bundle.path / name, folder / name)
    except OSError as error:
        log.warning("No room for a copy of the bundle in TMPDIR (%s): never overwrite its files in place.", error)
        return bundle
    return Bundle(folder, bundle.manifest)
