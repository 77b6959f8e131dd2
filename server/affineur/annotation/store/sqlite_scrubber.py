"""Removes the bytes of deleted rows from an SQLite file and its write-ahead log.

`secure_delete` overwrites a row where it is, but not the copies that SQLite left behind when it moved rows between
pages. Only `VACUUM`, which rewrites the file, removes those, and only once no reader needs the old pages.

A scrub that is still due is marked in the file's `user_version`, so that any process can finish it, even after a crash.
Each request writes a new random mark: whoever finishes one scrub can tell whether another was requested meanwhile.
The mark is positive while the file has to be rewritten, negative while only the log has to be emptied, and then zero.
"""

import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from affineur.annotation.store.dialect import LOCK_SECONDS

READER_SECONDS = 2.0  # that an erasure waits for readers: enough for a request, and not for a backup
CHECKPOINT_SECONDS = 0.05  # that one checkpoint waits for them, keeping writers out
POLL_SECONDS = 1.0
REST_FACTOR = 3  # writers wait during a rewrite, so the next one leaves them this many times as long
REST_WAIT_SECONDS = 5.0  # an erasure waits out a shorter rest, and leaves a longer one to the background
RETRY_SECONDS = 60.0  # after a failure, such as a full disk
STOP_SECONDS = 2.0
STOP_CHECK_STEPS = 100_000  # of SQLite's virtual machine

log = logging.getLogger(__name__)


class Scrubber:
    """Scrubs one file: at once on request, and in a thread when an earlier scrub could not finish."""

    def __init__(self, path: Path, connect: Callable[[], sqlite3.Connection]) -> None:
        self._path = path
        self._connect = connect
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._finish_due_scrubs, name="affineur-scrub", daemon=True)
        self._rest_until = 0.0

    def start(self) -> None:
        """Start watching for scrubs that are due, whichever process requested them."""
        self._thread.start()

    def stop(self) -> None:
        """Abandon the scrub in progress, if any. It stays due."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(STOP_SECONDS)

    def scrub(self) -> str | None:
        """Request a scrub and attempt it. Return None if the bytes are gone, or else say why they remain."""
        try:
            with closing(self._connect()) as connection:
                connection.execute(f"PRAGMA user_version = {1 + secrets.randbits(30)}")
                obstacle = self._attempt(connection, READER_SECONDS)
        except sqlite3.DatabaseError as error:
            return (
                f"Erased bytes remain in {self._path}, which cannot be rewritten: {error}. Fix that, and erase again."
            )
        if obstacle is None:
            return None
        return (
            f"Erased bytes remain in {self._path} for now, because {obstacle}. "
            "A running server removes them as soon as it can; without one, erase again later."
        )

    def _finish_due_scrubs(self) -> None:
        pause = POLL_SECONDS
        while not self._stopping.wait(pause):
            pause = POLL_SECONDS
            try:
                with closing(self._connect()) as connection:
                    if _mark(connection):
                        self._attempt(connection, reader_seconds=0)
            except sqlite3.DatabaseError as error:
                if not self._stopping.is_set():
                    log.warning("Cannot scrub %s: %s. Erased bytes may remain in it.", self._path, error)
                pause = RETRY_SECONDS

    def _attempt(self, connection: sqlite3.Connection, reader_seconds: float) -> str | None:
        """Do the scrub that is due, or return what stands in its way."""
        reading = "something else, such as a backup, is reading it"
        with self._lock:
            rest = self._rest_until - time.monotonic()
            if rest > REST_WAIT_SECONDS:
                return "it is large, and has just been rewritten"
            self._stopping.wait(rest)
            mark = _mark(connection)
            if not mark:
                return None
            # Behind a reader, each rewrite would only add a copy of the whole file to the log.
            if not _empty_log(connection, reader_seconds):
                return reading
            if mark > 0:
                self._rewrite(connection)
                _replace_mark(connection, mark, -mark)
                if not _empty_log(connection, reader_seconds):
                    return reading
            _replace_mark(connection, -abs(mark), 0)
        return None

    def _rewrite(self, connection: sqlite3.Connection) -> None:
        connection.set_progress_handler(self._stopping.is_set, STOP_CHECK_STEPS)
        began = time.monotonic()
        try:
            connection.execute("VACUUM")
        except sqlite3.OperationalError:
            _empty_log(connection, reader_seconds=0)  # on a full disk, labels need the room that it took
            raise
        ended = time.monotonic()
        self._rest_until = ended + REST_FACTOR * (ended - began)


def _mark(connection: sqlite3.Connection) -> int:
    mark: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return mark


def _replace_mark(connection: sqlite3.Connection, old: int, new: int) -> None:
    """Do nothing if another scrub has been requested since `old` was read."""
    connection.execute("BEGIN IMMEDIATE")
    if _mark(connection) == old:
        connection.execute(f"PRAGMA user_version = {new}")
    connection.commit()


def _empty_log(connection: sqlite3.Connection, reader_seconds: float) -> bool:
    """Copy the log's pages to the file, and cut the log to nothing. Return False if a reader prevents it."""
    deadline = time.monotonic() + reader_seconds
    while True:
        connection.execute(f"PRAGMA busy_timeout = {CHECKPOINT_SECONDS * 1000:.0f}")
        busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        connection.execute(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}")
        if not busy or time.monotonic() >= deadline:
            return not busy
        time.sleep(3 * CHECKPOINT_SECONDS)  # lets the writers in
