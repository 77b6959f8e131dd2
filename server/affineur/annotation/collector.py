"""The buffer between live traffic and the queue. It does no I/O, and when it is full it drops and counts."""

import random
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from affineur.annotation.options import AUDIT_SHARE
from affineur.annotation.records import FINGERPRINT_BYTES, Item, digest, fingerprint, storage_problem
from affineur.engine.scores import Scores
from affineur.types import Result, Text, characters

BUFFER_CHARACTERS = 16_000_000  # a few hundred e-mails in HTML
OVERHEAD = 1200  # what a text counts for besides its characters, so that short ones are few enough to store at once
MAX_FINGERPRINT_BYTES = 1_000_000 * FINGERPRINT_BYTES


@dataclass(frozen=True)
class CollectedBatch:
    """Texts to store, and the counts of the traffic since the last batch."""

    items: list[Item]
    arrived: list[float]  # for each item, by the monotonic clock
    fingerprints: bytes  # of all the traffic, end to end
    seen: int
    dropped: int

    def ages(self) -> list[float]:
        """Return how many seconds ago each item arrived."""
        now = time.monotonic()
        return [now - arrived for arrived in self.arrived]


class _Entry(NamedTuple):
    text: Text
    key: float | None  # None unless it is in the audit sample
    arrived: float


class _Buffer:
    def __init__(self, room: int) -> None:
        self._room = room
        self._entries = deque[_Entry]()

    def put(self, entry: _Entry) -> bool:
        """Keep an entry if it fits, and return whether it did."""
        size = characters(entry.text) + OVERHEAD
        if size > self._room:
            return False
        self._room -= size
        self._entries.append(entry)
        return True

    def take(self, limit: int | None = None) -> list[_Entry]:
        """Remove and return the oldest entries: all of them, or up to `limit`."""
        count = len(self._entries) if limit is None else min(limit, len(self._entries))
        taken = [self._entries.popleft() for _ in range(count)]
        self._room += sum(characters(entry.text) + OVERHEAD for entry in taken)
        return taken


class Collector:
    """Holds the classified texts that need review, and a random sample of all, until the queue stores them.

    The two kinds have a buffer each, of `room` characters, so that a flood of ambiguous texts cannot push out the
    sample. Any thread may call it.

    Attributes:
        cutoff: The share of the traffic that is sampled. The queue lowers it as its audit sample fills.
    """

    def __init__(self, room: int = BUFFER_CHARACTERS) -> None:
        self.cutoff = AUDIT_SHARE
        self._lock = threading.Lock()
        self._sampled = _Buffer(room)
        self._flagged = _Buffer(room)
        self._fingerprints = bytearray()
        self._seen = 0
        self._dropped = 0

    def observe(self, scores: Scores, results: Sequence[Result]) -> None:
        """Offer a classifier's answers. Pass this method to `Classifier` as an observer."""
        self.offer(scores.texts, results)

    def offer(self, texts: Sequence[Text], results: Sequence[Result]) -> None:
        """Count classified texts, and keep those that are sampled or need review."""
        now = time.monotonic()
        fingerprints = b"".join([fingerprint(digest(text)) for text in texts])
        with self._lock:
            self._seen += len(texts)
            self._fingerprints += fingerprints
            del self._fingerprints[:-MAX_FINGERPRINT_BYTES]
            for text, result in zip(texts, results, strict=True):
                key = random.random()
                if key < self.cutoff:
                    self._put(_Entry(text, key, now))
                elif result.needs_review:
                    self._put(_Entry(text, None, now))

    @contextmanager
    def drain(self, max_flagged: int | None = None) -> Iterator[CollectedBatch]:
        """Yield the sample and up to `max_flagged` other texts. If the block fails, they return to the buffer."""
        with self._lock:
            entries = self._sampled.take() + self._flagged.take(max_flagged)
            fingerprints = bytes(self._fingerprints)
            seen = self._seen
            dropped = self._dropped
            self._fingerprints.clear()
            self._seen = 0
            self._dropped = 0
        storable = [entry for entry in entries if not storage_problem(entry.text)]
        try:
            yield CollectedBatch(
                items=[Item(entry.text, key=entry.key) for entry in storable],
                arrived=[entry.arrived for entry in storable],
                fingerprints=fingerprints,
                seen=seen,
                dropped=dropped + len(entries) - len(storable),
            )
        except BaseException:
            with self._lock:
                self._fingerprints[:0] = fingerprints
                self._seen += seen
                self._dropped += dropped
                for entry in entries:
                    self._put(entry)
            raise

    def forget(self, digests: Collection[bytes]) -> set[bytes]:
        """Drop these texts, and return the digests of those that were there."""
        found = set()
        with self._lock:
            for entry in self._sampled.take() + self._flagged.take():
                text_digest = digest(entry.text)
                if text_digest in digests:
                    found.add(text_digest)
                else:
                    self._put(entry)
        return found

    def _put(self, entry: _Entry) -> None:
        buffer = self._flagged if entry.key is None else self._sampled
        if not buffer.put(entry):
            self._dropped += 1
