"""Among the replicas that serve a queue, one at a time does the background work. It holds a lease in the database.

The lease only spares work. Every step is checked again when it is stored, so a leader that wakes up late does no harm.
"""

import logging
import secrets

from affineur.annotation.options import LEADER_SECONDS
from affineur.annotation.store import joining
from affineur.annotation.store.queue import Queue, Transaction
from affineur.bundle import Bundle
from affineur.types import Device

RENEW_SECONDS = LEADER_SECONDS / 3

log = logging.getLogger(__name__)


class LeaderLease:
    """That of one replica, for a bundle that has joined the queue."""

    def __init__(self, queue: Queue, bundle: Bundle, device: Device) -> None:
        self._queue, self._name = queue, secrets.token_hex(8)
        self._bundle, self._device = bundle, device

    def leads(self) -> bool:
        """Take or renew the lease if possible, and tell whether this replica holds it."""
        with self._queue.reading() as turn:
            if not self._may_lead(turn):
                return False
            if turn.state.leader == self._name and turn.state.led_until - turn.now > LEADER_SECONDS - RENEW_SECONDS:
                return True
        with self._queue.writing() as turn:
            if not self._may_lead(turn):
                return False
            if turn.state.leader != self._name:
                log.info("This replica now does the background work of the queue %r", self._queue.name)
            joining.adopt(turn, self._bundle, self._device)
            turn.set(leader=self._name, led_until=turn.now + LEADER_SECONDS)
        return True

    def resign(self) -> None:
        with self._queue.writing() as turn:
            if turn.state.leader == self._name:
                turn.set(leader=None)

    def _may_lead(self, turn: Transaction) -> bool:
        """A replica with another model waits for a whole lease to pass: by then, the queue's model has no server."""
        ours = turn.scorer is not None and turn.scorer.version == self._bundle.version
        return bool(turn.state.led_until <= turn.now or (ours and turn.state.leader in (None, self._name)))
