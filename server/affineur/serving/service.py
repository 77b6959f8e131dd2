"""What a server's routes share: the models, the annotation queue and the counts."""

from affineur.annotation.collector import Collector
from affineur.annotation.worker import QueueWorker
from affineur.classifier import Classifier
from affineur.monitoring.requests import RequestMetrics
from affineur.serving.registry import ModelRegistry
from affineur.serving.served_model import ServedModel
from affineur.serving.settings import Settings

DEFAULT_MODEL = "default"


class Service:
    """A server's state. Creating it loads the model; `start` begins the background work.

    Attributes:
        stopping: Whether the server has been told to stop. It is then no longer ready.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.request_metrics = RequestMetrics()
        self.stopping = False
        collector = Collector() if settings.collect else None
        self.registry = ModelRegistry(settings)
        self.registry.add(DEFAULT_MODEL, settings.bundle, [collector.observe] if collector else [])
        self.queue_worker = QueueWorker(settings.queue_options, self.classifier, collector)
        self.registry.on_swap.append(lambda _, classifier: self.queue_worker.adopt(classifier))

    @property
    def model(self) -> ServedModel:
        """The model that is served now. A reload replaces it, so a request should read this once."""
        return self.registry.get(DEFAULT_MODEL)

    @property
    def classifier(self) -> Classifier:
        """The classifier of `model`."""
        return self.model.classifier

    def reload(self) -> None:
        """Swap in the bundle at the served path. This blocks; if it raises, the old model goes on serving."""
        self.registry.reload(DEFAULT_MODEL)

    def start(self) -> None:
        """Start the queue's background work, and watch the served path for a new bundle."""
        self.queue_worker.start()
        self.registry.watch()

    def stop(self) -> None:
        """End the background work, and store the texts that were collected."""
        self.stopping = True
        self.registry.stop_reloading()
        self.queue_worker.stop()

    def close(self) -> None:
        """Finish the classifications in hand, then stop their threads."""
        self.registry.close()
