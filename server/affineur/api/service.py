"""What the routes share: the loaded model, the annotation queue and the counts."""

import gc
import logging
import threading
import time
from collections.abc import Sequence

from fastapi import Request

from affineur.annotation.attendant import Attendant
from affineur.api.access import Access
from affineur.api.loaded import Loaded, fingerprint, load
from affineur.api.memory import trim_heap
from affineur.api.settings import Settings
from affineur.api.tally import Tally
from affineur.classifier import Classifier
from affineur.errors import AffineurError
from affineur.results import Result
from affineur.scores import Scores
from affineur.texts import Text

WATCH_SECONDS = 1.0
TRIM_SECONDS = 10.0
RETIRE_SECONDS = 120.0  # for a request that began before a swap to hand its texts to the old model

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings.keys, settings.host, settings.allow_anonymous)
        self._tried = fingerprint(settings.bundle)
        self.loaded = load(settings)
        self.attendant = Attendant(settings.queue, self.classifier)
        self.tally, self.reloads = Tally(), {"swapped": 0, "refused": 0}
        self.requests: set[int] = set()  # the numbers of those in progress
        self.stopping = False
        self._reloading = threading.Lock()
        self._next_trim = 0.0

    @property
    def classifier(self) -> Classifier:
        return self.loaded.classifier

    def results(self, loaded: Loaded, texts: Sequence[Text], scores: Scores, top_k: int) -> list[Result]:
        """Return the results of live traffic, which is counted, and collected if that is on."""
        results = loaded.classifier.results(scores, top_k)
        loaded.traffic.count(results, scores.adaptive)
        if collector := self.attendant.collector:
            collector.offer(texts, results)
        return results

    def start(self) -> None:
        self.attendant.start()
        threading.Thread(target=self._watch, name="affineur-watch", daemon=True).start()

    def stop(self) -> None:
        self.stopping = True
        with self._reloading:
            self.attendant.stop()

    def close(self) -> None:
        self.classifier.close()

    def reload(self, *, unless_tried: bool = False) -> None:
        """Swap in the bundle at the served path. This blocks; if it raises, the old model goes on serving."""
        with self._reloading:
            found, old = fingerprint(self.settings.bundle), self.classifier
            if self.stopping or (unless_tried and found == self._tried):
                return
            self._tried = found
            try:
                new = load(self.settings)
            except AffineurError as error:
                self.reloads["refused"] += 1
                log.error("Model %s goes on serving. %s", old.version, error)
                raise
            if new.classifier.manifest == old.manifest and old.alive:
                new.classifier.close()
                return
            new.guard.succeed(self.loaded.guard)
            self.loaded = new
            earlier = self.requests.copy()  # only these can hold the old model
            self.reloads["swapped"] += 1
            log.info("Model %s replaces %s.", new.classifier.version, old.version)
            self.attendant.adopt(new.classifier)
            threading.Thread(target=self._retire, args=(old, earlier), name="affineur-retire", daemon=True).start()

    def _retire(self, old: Classifier, earlier: set[int]) -> None:
        deadline = time.monotonic() + RETIRE_SECONDS
        while not earlier.isdisjoint(self.requests) and time.monotonic() < deadline:
            time.sleep(0.05)
        old.close()
        gc.collect()  # a failed request's traceback may hold the model in a cycle
        self._next_trim = 0.0

    def _watch(self) -> None:
        """Follow the served path, and give back the memory that old models and large requests have freed."""
        seen = self._tried
        while not self.stopping:
            time.sleep(WATCH_SECONDS)
            if time.monotonic() >= self._next_trim:
                self._next_trim = time.monotonic() + TRIM_SECONDS
                trim_heap()
            previous, seen = seen, fingerprint(self.settings.bundle)
            if seen == previous:  # or else a copy is under way
                try:
                    self.reload(unless_tried=True)
                except AffineurError:
                    pass  # logged; the next change on disk gets its own try
                except Exception:
                    log.exception("The reload failed.")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
