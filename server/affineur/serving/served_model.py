"""A bundle made ready to serve: verified, copied, loaded and warm."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from affineur.bundle import Bundle, folder_state, read_bundle, require_unchanged
from affineur.bundle.replacing import scratch_folder
from affineur.classifier import Classifier, Observer
from affineur.engine.scheduler import Scheduler
from affineur.errors import AffineurError, ModelError
from affineur.monitoring.predictions import PredictionMetrics
from affineur.serving.settings import Settings
from affineur.types import Device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServedModel:
    """A classifier, with the counts of its answers. A request takes it once, so that one model gives all its answer."""

    classifier: Classifier
    metrics: PredictionMetrics


def load(folder: Path, settings: Settings, scheduler: Scheduler, observers: Sequence[Observer]) -> ServedModel:
    """Load the bundle in a folder onto a shared scheduler. Any failure is an `AffineurError`."""
    metrics = PredictionMetrics()
    before = folder_state(folder)
    try:
        bundle = read_bundle(folder)
        with ExitStack() as stack:
            copy = _private_copy(bundle, settings.device, stack)
            require_unchanged(folder, before)
            classifier = Classifier(
                copy,
                settings.device,
                settings.threads,
                guard_share=settings.guard_share,
                scheduler=scheduler,
                observers=[metrics.count, *observers],
            )
        classifier.bundle = bundle  # the copy is gone
        classifier.model.warm_up()
    except AffineurError:
        raise
    except Exception as error:  # ONNX Runtime's and the tokenizer's errors have no common kind
        raise ModelError(f"{folder} cannot be loaded ({error}). Copy or export the bundle again.") from error
    return ServedModel(classifier, metrics)


def _private_copy(bundle: Bundle, device: Device, stack: ExitStack) -> Bundle:
    """ONNX Runtime maps weights into memory: a `cp` over the served folder would change answers, or crash the server.

    The copy can be deleted as soon as it is loaded, since the mappings keep their files alive.
    """
    try:
        folder = stack.enter_context(scratch_folder())
        for name in bundle.files_for(device):
            shutil.copyfile(bundle.path / name, folder / name)
    except OSError as error:
        log.warning("No room for a copy of the bundle in TMPDIR (%s): never overwrite its files in place.", error)
        return bundle
    return Bundle(folder, bundle.manifest)
