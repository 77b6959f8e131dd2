"""Keeps a server's queue running without ever holding up its start or its classifications."""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from affineur.annotation.collector import Collector
from affineur.annotation.options import QueueOptions, display_name, locate
from affineur.classifier import Classifier
from affineur.errors import AffineurError, ConflictError, OverloadedError, UnavailableError

if TYPE_CHECKING:
    from affineur.annotation.service import QueueService

IDLE_PAUSE_SECONDS = 1.0
BACKLOG_PAUSE_SECONDS = 0.05  # between two steps of a backlog: long enough to see whether requests need the cores
RETRY_PAUSE_SECONDS = 5.0
BUSY_SHARE = 0.6  # of the cores: a server that used more during a pause is busy
STOP_SECONDS = 5.0  # for the step in progress, then as much for the last write

log = logging.getLogger(__name__)


class QueueWorker:
    """Opens the queue at its first use, and does its background work in a thread. Creating it touches no database.

    Attributes:
        location: The database's name, without any password.
        collector: The buffer of live traffic, under `--collect`.
    """

    def __init__(self, options: QueueOptions, classifier: Classifier, collector: Collector | None) -> None:
        self._path_or_url = locate(options.db)
        self.location = display_name(self._path_or_url)
        self.collector = collector
        self._options = options
        self._classifier = classifier
        self._service: QueueService | None = None
        self._failure: AffineurError | None = None
        self._opening = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="affineur-queue", daemon=True)

    def open(self) -> QueueService:
        """Return the served model's queue, after connecting or joining if need be. This blocks."""
        earlier_failure = self._failure
        with self._opening:
            if self._failure and self._failure is not earlier_failure:
                raise self._failure  # the attempt that this call waited for has failed, and so would another
            try:
                if self._service is None:
                    from affineur.annotation.service import QueueService

                    self._service = QueueService(self._options, self._classifier, self.collector)
                    log.info("Using the queue %r of %s", self._service.queue.name, self.location)
                self._service.classifier = self._classifier
                self._service.follow()
            except AffineurError as error:
                self._failure = error
                raise
            return self._service

    def open_or_previous(self) -> QueueService:
        """Like `open`, but return the queue even if it has refused a new model: it can still store and erase."""
        try:
            return self.open()
        except ConflictError:
            if self._service is None:
                raise
            return self._service

    def adopt(self, classifier: Classifier) -> None:
        """Work with another model from now on. This neither blocks nor fails: the database is told at the next use."""
        self._classifier = classifier
        if self._service:
            self._service.classifier = classifier

    def start(self) -> None:
        """Start the background work."""
        self._thread.start()

    def stop(self) -> None:
        """End the background work, and store what has been collected. A silent database delays this by seconds only."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(STOP_SECONDS)
        last_write = threading.Thread(target=self._flush_and_resign, name="affineur-queue-stop", daemon=True)
        last_write.start()
        last_write.join(STOP_SECONDS)
        if last_write.is_alive():
            log.warning("The queue's database does not answer. Any texts that were still buffered are lost.")
        if self._service:
            self._service.close()

    def _flush_and_resign(self) -> None:
        try:
            if self.collector:
                self.open().store_collected()
        except AffineurError as error:
            log.warning("The last collected texts are lost. %s", error)
        if self._service:
            with suppress(UnavailableError):  # the leader's lease then runs out by itself
                self._service.resign()

    def _has_a_queue(self) -> bool:
        """A server that only classifies creates no database, and spares the memory of the libraries for one."""
        if self.collector or not isinstance(self._path_or_url, Path):
            return True
        return os.access(self._path_or_url, os.F_OK)

    def _run(self) -> None:
        pause = IDLE_PAUSE_SECONDS
        logged_failure = None
        while True:
            cpu_before = time.process_time()
            if self._stopping.wait(pause):
                return
            if not self._has_a_queue():
                continue
            busy = time.process_time() - cpu_before > BUSY_SHARE * self._classifier.threads * pause
            try:
                has_backlog = self.open().work(busy)
            except OverloadedError:
                pause = IDLE_PAUSE_SECONDS
            except Exception as error:
                if str(error) != logged_failure:
                    log.warning("The queue is on hold. %s", error, exc_info=not isinstance(error, AffineurError))
                logged_failure = str(error)
                pause = RETRY_PAUSE_SECONDS
            else:
                logged_failure = None
                pause = BACKLOG_PAUSE_SECONDS if has_backlog else IDLE_PAUSE_SECONDS
