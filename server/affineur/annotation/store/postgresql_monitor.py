"""Tells a frozen PostgreSQL from a slow statement.

A frozen server enforces none of its own time-outs, and its kernel keeps the connections alive. A deadline on our side
would also end a long migration. So when a statement is slow, we ask the server a trivial question on a new connection.
If that gets no answer either, every call fails at once until it does.
"""

import math
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import psycopg
from psycopg.abc import PQGen

ANSWER_SECONDS = 3  # for what takes no work: connecting, or a ping
SLOW_SECONDS = 1.0  # of silence before a probe, and between two probes
SILENT = "it has stopped answering"


class SilenceError(psycopg.OperationalError):
    """The server has not answered, and Affineur has stopped waiting for it."""


class WatchedConnection(psycopg.Connection[Any]):
    """A connection that stops waiting, and closes, once `on_silence` raises or `silence_limit` has passed."""

    silence_limit: float = ANSWER_SECONDS
    on_silence: Callable[[float], None] | None = None  # called ten times a second, with the seconds of silence

    def wait[Outcome](self, gen: PQGen[Outcome], *arguments: Any, **options: Any) -> Outcome:
        """Every exchange with the server goes through here."""
        try:
            return super().wait(self._watched(gen), *arguments, **options)
        except SilenceError:
            self.close()
            raise

    def _watched[Outcome](self, exchange: PQGen[Outcome]) -> PQGen[Outcome]:
        """Relay between psycopg's exchange and its polling loop, which reports nothing ready at each interval."""
        heard_at = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                ready = yield awaited
                if ready:
                    heard_at = time.monotonic()
                else:
                    self._check_silence(time.monotonic() - heard_at)
                awaited = exchange.send(ready)
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome

    def _check_silence(self, silence: float) -> None:
        if silence > self.silence_limit:
            raise SilenceError(SILENT)
        if self.on_silence:
            self.on_silence(silence)


class Monitor:
    """Knows whether one server answers, and probes it in a thread when that is in doubt."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._lock = threading.Lock()
        self._frozen = False
        self._probing = False
        self._answered_at = -math.inf

    def connect(self, **parameters: Any) -> WatchedConnection:
        """Open a connection, or fail at once if the server is known to be frozen."""
        if self._frozen:
            raise SilenceError(SILENT)
        try:
            return WatchedConnection.connect(**parameters)
        except psycopg.errors.ConnectionTimeout:
            self._start_probing(frozen=True)
            raise SilenceError(SILENT) from None

    def check(self, silence: float) -> None:
        """Raise if a statement that has had no answer for this many seconds should be given up."""
        if self._frozen:
            raise SilenceError(SILENT)
        if min(silence, time.monotonic() - self._answered_at) > SLOW_SECONDS:
            self._start_probing(frozen=False)

    def _start_probing(self, *, frozen: bool) -> None:
        with self._lock:
            self._frozen |= frozen
            if not self._probing:
                self._probing = True
                threading.Thread(target=self._probe, name="affineur-probe", daemon=True).start()

    def _probe(self) -> None:
        while not self._answers():
            self._frozen = True
        with self._lock:
            self._frozen = False
            self._probing = False
            self._answered_at = time.monotonic()

    def _answers(self) -> bool:
        try:
            with WatchedConnection.connect(self._conninfo, autocommit=True) as connection:
                connection.execute("SELECT 1")  # a pooler accepts connections without its server
        except psycopg.errors.ConnectionTimeout, SilenceError:
            return False
        except psycopg.Error:
            pass  # a refusal, such as "too many clients", is an answer, and keeps nobody waiting
        return True


@cache
def monitor_of(conninfo: str) -> Monitor:
    """Return a server's monitor. A process has one, so that each attempt to connect knows what the last one found."""
    return Monitor(conninfo)
