"""The buffer between live traffic and the queue. It does no I/O, and when it is full it drops and counts."""

import random
import threading
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from affineur.annotation.options import AUDIT_SHARE
from affineur.annotation.records import Item, digest, storage_fault
from affineur.results import Result
from affineur.texts import Text, characters

BUFFER_CHARACTERS = 2_000_000
OVERHEAD = 150  # what holding a text costs besides its characters, so that short ones are bounded too


@dataclass(frozen=True)
class Harvest:
    items: list[Item]
    seen: int
    dropped: int


class _Buffer:
    def __init__(self, room: int) -> None:
        self.room, self.entries = room, deque[tuple[Text, float | None]]()

    def put(self, text: Text, key: float | None) -> bool:
        size = characters(text) + OVERHEAD
        if size > self.room:
            return False
        self.room -= size
        self.entries.append((text, key))
        return True

    def take(self, count: int | None = None) -> list[tuple[Text, float | None]]:
        taken = [self.entries.popleft() for _ in range(min(count or len(self.entries), len(self.entries)))]
        self.room += sum(characters(text) + OVERHEAD for text, _ in taken)
        return taken


class Collector:
    def __init__(self, room: int = BUFFER_CHARACTERS) -> None:
        self.cutoff = AUDIT_SHARE  # follows the queue's, which falls as the sample fills
        self._lock = threading.Lock()
        # Two buffers, so that a flood of ambiguous texts cannot push out the sample.
        self._sampled, self._flagged = _Buffer(room), _Buffer(room)
        self._seen = self._dropped = 0

    def offer(self, texts: Sequence[Text], results: Sequence[Result]) -> None:
        """Keep the texts that need review, and a random sample of all."""
        with self._lock:
            self._seen += len(texts)
            for text, result in zip(texts, results, strict=True):
                if (key := random.random()) < self.cutoff:
                    self._dropped += not self._sampled.put(text, key)
                elif result.needs_review:
                    self._dropped += not self._flagged.put(text, None)

    @contextmanager
    def harvest(self, flagged: int | None = None) -> Iterator[Harvest]:
        """Yield the sample and up to `flagged` other texts. If the block fails, they return to the buffer."""
        with self._lock:
            entries = self._sampled.take() + self._flagged.take(flagged)
            seen, dropped, self._seen, self._dropped = self._seen, self._dropped, 0, 0
        items = [Item(text, key=key) for text, key in entries if not storage_fault(text)]
        try:
            yield Harvest(items, seen, dropped + len(entries) - len(items))
        except BaseException:
            with self._lock:
                self._seen += seen
                self._dropped += dropped + self._restore(entries)
            raise

    def forget(self, digests: Collection[bytes]) -> None:
        with self._lock:
            entries = self._sampled.take() + self._flagged.take()
            self._restore([entry for entry in entries if digest(entry[0]) not in digests])

    def _restore(self, entries: list[tuple[Text, float | None]]) -> int:
        """Return how many did not fit."""
        return sum(not (self._flagged if key is None else self._sampled).put(text, key) for text, key in entries)
