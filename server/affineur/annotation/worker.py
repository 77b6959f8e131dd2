"""Keeps a server's queue running without ever holding up its start or its classifications."""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from affineur.annotation.collector import Collector
from affineur.annotation.options import QueueOptions, locate, shown
from affineur.classifier import Classifier
from affineur.errors import AffineurError, ConflictError, OverloadedError, UnavailableError

if TYPE_CHECKING:
    from affineur.annotation.service import QueueService

IDLE_SECONDS = 1.0
BREATH_SECONDS = 0.05  # between two steps of a backlog: long enough to see whether requests need the cores
BUSY_SHARE = 0.6  # of the cores
RETRY_SECONDS = 5.0
STOP_SECONDS = 5.0  # for the step in hand, then as much for the last write

log = logging.getLogger(__name__)


class QueueWorker:
    def __init__(self, options: QueueOptions, classifier: Classifier, collector: Collector | None) -> None:
        self._place = locate(options.db)
        self.location = shown(self._place)
        self.collector = collector
        self._options, self._classifier = options, classifier
        self._served: QueueService | None = None
        self._opening, self._stopping = threading.Lock(), threading.Event()
        self._failure: AffineurError | None = None
        self._thread = threading.Thread(target=self._attend, name="affineur-queue", daemon=True)

    def open(self) -> "QueueService":
        """Return the queue, after connecting if need be. This blocks: call it from a thread."""
        earlier = self._failure
        with self._opening:
            if self._failure and self._failure is not earlier:  # those who waited for an attempt share its fate
                raise self._failure
            try:
                if self._served is None:
                    from affineur.annotation.service import QueueService

                    self._served = QueueService(self._options, self._classifier, self.collector)
                    log.info("Using the queue %r of %s", self._served.queue.name, self.location)
                self._served.classifier = self._classifier
                self._served.follow()
            except AffineurError as error:
                self._failure = error
                raise
            return self._served

    def open_last(self) -> "QueueService":
        """Return the queue even if it has refused a new model: its texts can still be answered and erased."""
        try:
            return self.open()
        except ConflictError:
            if self._served is None:
                raise
            return self._served

    def adopt(self, classifier: Classifier) -> None:
        """Work with another model from now on. This neither blocks nor fails: the database is told at the next use."""
        self._classifier = classifier
        if self._served:
            self._served.classifier = classifier

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """End the background work, and store what has been collected. A silent database delays this by little."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(STOP_SECONDS)
        leaving = threading.Thread(target=self._leave, name="affineur-queue-stop", daemon=True)
        leaving.start()
        leaving.join(STOP_SECONDS)
        if leaving.is_alive():
            log.warning("The queue's database does not answer. Any texts that were still buffered are lost.")
        if self._served:
            self._served.close()

    def _leave(self) -> None:
        try:
            if self.collector:
                self.open().store_collected()
        except AffineurError as error:
            log.warning("The last collected texts are lost. %s", error)
        if self._served:
            with suppress(UnavailableError):  # the lease then runs out by itself
                self._served.resign()

    def _in_use(self) -> bool:
        """A server that only classifies creates no database, and spares the memory of the libraries for one."""
        return bool(self.collector) or not isinstance(self._place, Path) or os.access(self._place, os.F_OK)

    def _attend(self) -> None:
        pause, reported = IDLE_SECONDS, ""
        while True:
            used = time.process_time()
            if self._stopping.wait(pause):
                return
            if not self._in_use():
                continue
            busy = time.process_time() - used > BUSY_SHARE * self._classifier.threads * pause
            try:
                pause, reported = BREATH_SECONDS if self.open().work(busy) else IDLE_SECONDS, ""
            except OverloadedError:
                pause = IDLE_SECONDS
            except Exception as error:
                if str(error) != reported:
                    log.warning("The queue is on hold. %s", error, exc_info=not isinstance(error, AffineurError))
                pause, reported = RETRY_SECONDS, str(error)
