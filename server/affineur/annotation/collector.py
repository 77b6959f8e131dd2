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
from affineur.annotation.records import FINGERPRINT_BYTES, Item, digest, fingerprint, storage_fault
from affineur.engine.scores import Scores
from affineur.types import Result, Text, characters

BUFFER_CHARACTERS = 2_000_000
OVERHEAD = 150  # what holding a text costs besides its characters, so that short ones are bounded too
MAX_FINGERPRINT_BYTES = 1_000_000 * FINGERPRINT_BYTES


@dataclass(frozen=True)
class CollectedBatch:
    items: list[Item]
    arrived: list[float]  # for each item, by the monotonic clock
    fingerprints: bytes  # of all the traffic, end to end
    seen: int
    dropped: int

    def ages(self) -> list[float]:
        now = time.monotonic()
        return [now - arrived for arrived in self.arrived]


class _Entry(NamedTuple):
    text: Text
    key: float | None
    arrived: float


class _Buffer:
    def __init__(self, room: int) -> None:
        self.room, self.entries = room, deque[_Entry]()

    def put(self, entry: _Entry) -> bool:
        size = characters(entry.text) + OVERHEAD
        if size > self.room:
            return False
        self.room -= size
        self.entries.append(entry)
        return True

    def take(self, count: int | None = None) -> list[_Entry]:
        taken = [self.entries.popleft() for _ in range(min(count or len(self.entries), len(self.entries)))]
        self.room += sum(characters(entry.text) + OVERHEAD for entry in taken)
        return taken


class Collector:
    def __init__(self, room: int = BUFFER_CHARACTERS) -> None:
        self.cutoff = AUDIT_SHARE  # follows the queue's, which falls as the sample fills
        self._lock = threading.Lock()
        # Two buffers, so that a flood of ambiguous texts cannot push out the sample.
        self._sampled, self._flagged = _Buffer(room), _Buffer(room)
        self._fingerprints = bytearray()
        self._seen = self._dropped = 0

    def observe(self, scores: Scores, results: Sequence[Result]) -> None:
        """Offer a classifier's answers. This is its observer."""
        self.offer(scores.texts, results)

    def offer(self, texts: Sequence[Text], results: Sequence[Result]) -> None:
        """Keep the texts that need review, and a random sample of all."""
        now = time.monotonic()
        fingerprints = b"".join([fingerprint(digest(text)) for text in texts])
        with self._lock:
            self._seen += len(texts)
            self._fingerprints += fingerprints
            del self._fingerprints[:-MAX_FINGERPRINT_BYTES]
            for text, result in zip(texts, results, strict=True):
                if (key := random.random()) < self.cutoff:
                    self._dropped += not self._sampled.put(_Entry(text, key, now))
                elif result.needs_review:
                    self._dropped += not self._flagged.put(_Entry(text, None, now))

    @contextmanager
    def harvest(self, flagged: int | None = None) -> Iterator[CollectedBatch]:
        """Yield the sample and up to `flagged` other texts. If the block fails, they return to the buffer."""
        with self._lock:
            entries = self._sampled.take() + self._flagged.take(flagged)
            fingerprints, self._fingerprints = self._fingerprints, bytearray()
            seen, dropped, self._seen, self._dropped = self._seen, self._dropped, 0, 0
        storable = [entry for entry in entries if not storage_fault(entry.text)]
        try:
            yield CollectedBatch(
                items=[Item(entry.text, key=entry.key) for entry in storable],
                arrived=[entry.arrived for entry in storable],
                fingerprints=bytes(fingerprints),
                seen=seen,
                dropped=dropped + len(entries) - len(storable),
            )
        except BaseException:
            with self._lock:
                self._fingerprints[:0] = fingerprints
                self._seen += seen
                self._dropped += dropped + self._restore(entries)
            raise

    def forget(self, digests: Collection[bytes]) -> set[bytes]:
        """Drop these texts, and return the digests of those that were there."""
        with self._lock:
            entries = [(digest(entry.text), entry) for entry in self._sampled.take() + self._flagged.take()]
            self._restore([entry for key, entry in entries if key not in digests])
        return {key for key, _ in entries if key in digests}

    def _restore(self, entries: list[_Entry]) -> int:
        """Return how many did not fit."""
        return sum(not (self._flagged if entry.key is None else self._sampled).put(entry) for entry in entries)
