"""A queue together with the model that serves it: what a server does on request, and in the background."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from affineur.annotation import inference, stats
from affineur.annotation.collector import Collector
from affineur.annotation.label_list import LabelList
from affineur.annotation.options import QueueOptions, locate
from affineur.annotation.ranking import Memory
from affineur.annotation.records import (
    Answer,
    Intake,
    Item,
    Labelled,
    Lease,
    Origin,
    PastAnswer,
    Receipt,
    Renewal,
    Stats,
    digest,
    traffic,
)
from affineur.annotation.store import arrivals, erasure, intake, joining, labels, leases, routing, scoring, shortlist
from affineur.annotation.store.database import Database
from affineur.annotation.store.leader import LeaderLease
from affineur.annotation.store.queue import text_of
from affineur.classifier import Classifier
from affineur.engine.job import Priority
from affineur.errors import ConflictError
from affineur.types import Text

CHUNK = 256  # texts stored or scored in one step of the background work
TRICKLE = 8  # texts scored in one step while requests keep the cores busy
RANKING_SHARE = 0.1  # of the time, at most, goes to rebuilding the shortlist in the background
BUSY_RANKING_SHARE = 0.01
MARGINS = 2000  # computed again in one step, after a calibration

log = logging.getLogger(__name__)


class QueueService:
    def __init__(self, options: QueueOptions, classifier: Classifier, collector: Collector | None = None) -> None:
        self._options, self._collector = options, collector
        self._ranking = threading.Lock()  # only spares work: rebuilding twice at once would be harmless
        self._memory: Memory | None = None
        self._ranked_at = self._ranking_cost = 0.0
        self._queue_ids: set[int] = set()  # of every queue that it has served
        self.classifier, self._database = classifier, Database(locate(options.db))
        try:
            self._join(classifier)
        except BaseException:
            self._database.close()
            raise

    def follow(self) -> None:
        """If `classifier` has been replaced, join its queue as a restart would."""
        if self.classifier.bundle is not self._joined:
            self._join(self.classifier)

    def _join(self, classifier: Classifier) -> None:
        queue = joining.join(self._database, classifier.bundle, classifier.device, self._options.name)
        if self._options.capacity:
            with queue.writing() as turn:
                turn.set(capacity=self._options.capacity)
        with queue.reading() as turn:
            if notice := joining.notice(turn):
                log.warning("%s", notice)
        self._queue_ids.add(queue.id)
        self._candidacy = LeaderLease(queue, classifier.bundle, classifier.device)
        self.queue, self._joined = queue, classifier.bundle

    def add(self, given: Sequence[Item]) -> tuple[list[str], Intake]:
        """Score and store items, all of them or none. Return their ids, and what became of them."""
        items = list(traffic(given))
        fresh = {digest(item.text): item.text for item in items}
        with self.queue.reading() as turn:
            for key in turn.texts_by_digest(list(fresh)):
                del fresh[key]
            if len(fresh) > (room := max(0, turn.state.capacity - turn.state.pending)):
                raise _full(turn.state.capacity, room)
        classifier = self.classifier
        scored = inference.score(classifier, list(fresh.values()), Priority.BULK)
        with self.queue.writing() as turn:
            outcome = intake.add(turn, items)
            if outcome.overflow:
                raise _full(turn.state.capacity, outcome.added)
            if outcome.conflicts:
                at = outcome.conflicts[0]
                raise ConflictError(
                    f"items[{at}]: the id {items[at].id!r} already has another text. Give it another id, or erase "
                    "the first text. Nothing was added."
                )
            stored = turn.texts_by_digest(list(fresh))
            scoring.store(turn, classifier.bundle, [stored[key].id for key in fresh], scored)
        if len(fresh) >= shortlist.NEWS_SHARE * turn.state.pending:
            self.rank()
        return [item.id for item in items], outcome

    def lease(self, annotator: str, k: int, top_k: int) -> list[Lease]:
        with self.queue.reading() as turn:
            short, first = shortlist.free(turn) < k, not leases.in_use(turn)
            due = shortlist.suggestions_are_due(turn)
        if short:  # the background work has not caught up with a new model or a new file
            self.score(CHUNK, Priority.BULK)
        if short or first or due:  # it leaves the shortlist alone while nobody annotates
            self.rank()
        with self.queue.writing() as turn:
            return leases.lease(turn, annotator, k, top_k, self._options.lease_seconds, np.random.default_rng())

    def renew(self, annotator: str, ids: Sequence[str], top_k: int) -> Renewal:
        with self.queue.reading() as turn:
            due = shortlist.suggestions_are_due(turn)
        if due:
            self.rank()
        with self.queue.writing() as turn:
            return leases.renew(turn, annotator, ids, top_k, self._options.lease_seconds)

    def release(self, annotator: str, ids: Sequence[str]) -> int:
        with self.queue.writing() as turn:
            return leases.release(turn, annotator, ids)

    def answer(self, annotator: str, answers: Sequence[Answer]) -> Receipt:
        return routing.record(self.queue, self._queue_ids, annotator, answers, self._options.lease_seconds)

    def mirror(self, annotator: str, item: Item, answer: Answer) -> int:
        """Store an answer given in another tool, with its text if that is new. It is no part of the traffic."""
        with self.queue.writing() as turn:
            if intake.add(turn, [item], capped=False).conflicts:
                raise ConflictError(f"The id {item.id!r} already has another text. Erase that one first.")
            return labels.record(turn, annotator, {0: answer}, self._options.lease_seconds).recorded

    def withdraw(self, sources: Sequence[str]) -> int:
        with self.queue.writing() as turn:
            return labels.withdraw_sources(turn, sources)

    def erase(self, ids: Sequence[str], texts: Sequence[Text]) -> tuple[int, list[str]]:
        """Return how many texts were erased, and sentences that say where they may remain."""
        outcome = erasure.erase(self._database, self.queue.id, ids, texts)
        buffered = self._collector.forget(outcome.named) if self._collector else set()
        return len(outcome.erased | buffered), outcome.remains

    def label_list(self) -> tuple[LabelList, bool]:
        """Return the labels, and whether a text may have several."""
        with self.queue.reading() as turn:
            return turn.labels, turn.state.multi_label

    def relabel(self, change: Callable[[LabelList], LabelList]) -> LabelList:
        with self.queue.writing() as turn:
            return joining.relabel(turn, change)

    def labelled(self, origin: Origin | None) -> Iterator[list[Labelled]]:
        return labels.labelled(self.queue, origin)

    def history(self, id_: str) -> list[PastAnswer]:
        with self.queue.reading() as turn:
            return labels.history(turn, id_)

    def stats(self) -> Stats:
        with self.queue.reading() as turn:
            return stats.stats(turn)

    def work(self, busy: bool = False) -> bool:
        """Do one bounded step of the background work, and return whether more is waiting.

        Every replica stores what it has collected, and the leader does the rest. What is left to do is read from the
        database each time, so any process resumes where another stopped.
        """
        stored, scored, updated = self.store_collected(CHUNK), 0, 0
        if self._candidacy.leads():
            scored = self.score(TRICKLE if busy else CHUNK, Priority.BACKGROUND)
            updated = self._update_margins()
            rest = min(shortlist.MAX_AGE, self._ranking_cost / (BUSY_RANKING_SHARE if busy else RANKING_SHARE))
            if time.monotonic() - self._ranked_at > rest and self._in_use():
                self.rank()
        return (max(stored, scored) >= CHUNK or updated >= MARGINS) and not busy

    def store_collected(self, limit: int | None = None) -> int:
        if self._collector is None:
            return 0
        with self._collector.harvest(limit) as harvest:
            if harvest.items or harvest.seen or harvest.dropped:
                with self.queue.writing() as turn:
                    arrivals.record(turn, harvest.fingerprints)
                    since = turn.now - max(harvest.ages(), default=0)
                    intake.collect(turn, erasure.not_erased(turn, harvest), since)
                    turn.increase(seen=harvest.seen, dropped=harvest.dropped)
                self._collector.cutoff = turn.state.audit_cutoff
        return len(harvest.items)

    def score(self, count: int, priority: Priority) -> int:
        """Score the next texts that need it, if this is the queue's model, and return how many there were."""
        queue, candidacy = self.queue, self._candidacy
        with queue.reading() as turn:
            if turn.scorer is None or not turn.scorer.is_of(self.classifier.bundle):
                return 0
            model_id, start = turn.state.model_id, turn.state.scored_to
            rows, reached = scoring.next_to_score(turn, count)
        if reached > start:
            classifier = self.classifier  # read late, since a replaced one soon closes
            keep_leading = candidacy.leads if priority is Priority.BACKGROUND else None
            scored = inference.score(classifier, [text_of(row) for row in rows], priority, keep_leading)
            with queue.writing() as turn:
                kept = scoring.store(turn, classifier.bundle, [row.id for row in rows], scored)
                if kept and turn.state.model_id == model_id and start <= turn.state.scored_to < reached:
                    turn.set(scored_to=reached)
        return len(rows)

    def rank(self) -> None:
        """Refit the head and rebuild the shortlist, if that is stale."""
        with self._ranking:
            with self.queue.reading() as turn:
                stale = shortlist.is_stale(turn)
            if stale:
                began = time.thread_time()
                self._memory = shortlist.rebuild(self.queue, np.random.default_rng(), self._memory)
                self._ranked_at, self._ranking_cost = time.monotonic(), time.thread_time() - began

    def _update_margins(self) -> int:
        with self.queue.reading() as turn:
            if turn.state.margins_to is None:
                return 0
        with self.queue.writing() as turn:
            return scoring.update_margins(turn, MARGINS)

    def _in_use(self) -> bool:
        with self.queue.reading() as turn:
            return leases.in_use(turn)

    def resign(self) -> None:
        """Let another replica take over the background work at once."""
        self._candidacy.resign()

    def close(self) -> None:
        self._database.close()


def _full(capacity: int, room: int) -> ConflictError:
    return ConflictError(
        f"The pool holds at most {capacity:,} unlabelled texts, and has room for {room:,} more. Nothing was added. "
        "Label some, or raise --capacity."
    )
