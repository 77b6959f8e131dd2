"""Among the replicas that serve a queue, one at a time does the background work. It holds a lease in the database.

The lease only spares work. Every step is checked again when it is stored, so a leader that wakes up late does no harm.
"""

import logging
import secrets

from affineur.annotation.options import LEADER_SECONDS
from affineur.annotation.store import models
from affineur.annotation.store.queue import Queue, Transaction
from affineur.bundle import Bundle
from affineur.types import Device

RENEW_SECONDS = LEADER_SECONDS / 3

log = logging.getLogger(__name__)


class LeaderLease:
    """One replica's claim to a queue's background work, for a bundle that has joined that queue."""

    def __init__(self, queue: Queue, bundle: Bundle, device: Device) -> None:
        self._queue = queue
        self._bundle = bundle
        self._device = device
        self._replica = secrets.token_hex(8)

    def acquire(self) -> bool:
        """Take or renew the lease if possible, and tell whether this replica holds it."""
        with self._queue.reading() as transaction:
            if not self._may_lead(transaction):
                return False
            state = transaction.state
            renewed_at = state.led_until - LEADER_SECONDS
            if state.leader == self._replica and transaction.now - renewed_at < RENEW_SECONDS:
                return True
        with self._queue.writing() as transaction:
            if not self._may_lead(transaction):
                return False
            if transaction.state.leader != self._replica:
                log.info("This replica now does the background work of the queue %r", self._queue.name)
            models.adopt(transaction, self._bundle, self._device)
            transaction.set(leader=self._replica, led_until=transaction.now + LEADER_SECONDS)
        return True

    def release(self) -> None:
        """Give the lease up, if this replica holds it, so that another can take it at once."""
        with self._queue.writing() as transaction:
            if transaction.state.leader == self._replica:
                transaction.set(leader=None)

    def _may_lead(self, transaction: Transaction) -> bool:
        """A replica with another model waits for the lease to expire. By then, the queue's model has no server."""
        if transaction.state.led_until <= transaction.now:
            return True
        has_the_model = transaction.model is not None and transaction.model.version == self._bundle.version
        return has_the_model and transaction.state.leader in (None, self._replica)
