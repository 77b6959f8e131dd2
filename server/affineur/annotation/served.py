"""A queue together with the model that serves it: what a server does on request, and in the background."""

import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np

from affineur.annotation import intake, labels, leases, scoring, shortlist, stats, tasks
from affineur.annotation.collector import Collector
from affineur.annotation.database import Database
from affineur.annotation.options import QueueOptions, locate
from affineur.annotation.queue import text_of
from affineur.annotation.records import (
    Answer,
    Intake,
    Item,
    Labelled,
    Lease,
    Origin,
    PastAnswer,
    Stats,
    digest,
    traffic,
)
from affineur.classifier import Classifier
from affineur.engine.job import Priority
from affineur.errors import ConflictError
from affineur.scores import Scores
from affineur.texts import Text

CHUNK = 256  # texts stored or scored in one step of the background work
TRICKLE = 8  # texts scored in one step while requests keep the cores busy
RANKING_SHARE = 0.01  # of the time, at most, goes to rebuilding the shortlist in the background


class ServedQueue:
    def __init__(self, options: QueueOptions, classifier: Classifier, collector: Collector | None = None) -> None:
        self._options, self._collector = options, collector
        self._ranking = threading.Lock()  # only spares work: rebuilding twice at once would be harmless
        self._rested_at = 0.0
        database = Database(locate(options.db))
        try:
            self.classifier, self.queue = (
                classifier,
                tasks.join(database, classifier.bundle, classifier.device, options.name),
            )
            if options.capacity:
                with self.queue.writing() as turn:
                    turn.set(capacity=options.capacity)
        except BaseException:
            database.close()
            raise

    def add(self, arrivals: Sequence[Item]) -> tuple[list[str], Intake]:
        """Score and store items, all of them or none. Return their ids, and what became of them."""
        classifier = self.classifier
        arrivals = list(traffic(arrivals))
        fresh = {digest(item.text): item.text for item in arrivals}
        with self.queue.reading() as turn:
            for key in turn.texts_by_digest(list(fresh)):
                del fresh[key]
            if len(fresh) > (room := max(0, turn.state.capacity - turn.state.pending)):
                raise _full(turn.state.capacity, room)
        scores = _score(classifier, list(fresh.values()), Priority.BULK)
        with self.queue.writing() as turn:
            outcome = intake.add(turn, arrivals)
            if outcome.overflow:
                raise _full(turn.state.capacity, outcome.added)
            if outcome.conflicts:
                at = outcome.conflicts[0]
                raise ConflictError(
                    f"items[{at}]: the id {arrivals[at].id!r} already has another text. Give it another id, or erase "
                    "the first text. Nothing was added."
                )
            if fresh:
                stored = turn.texts_by_digest(list(fresh))
                scoring.store(
                    turn, classifier.version, [stored[key].id for key in fresh], scores.logits, scores.vectors
                )
        if len(fresh) >= shortlist.NEWS_SHARE * turn.state.pending:
            self.rank()
        return [item.id for item in arrivals], outcome

    def lease(self, annotator: str, k: int, top_k: int) -> list[Lease]:
        with self.queue.reading() as turn:
            short, first = shortlist.length(turn) < k, not leases.count(turn)
        if short:  # the background work has not caught up with a new model or a new file
            self.score(CHUNK, Priority.BULK)
        if short or first:  # it leaves the shortlist alone while nobody annotates
            self.rank()
        with self.queue.writing() as turn:
            return leases.lease(turn, annotator, k, top_k, self._options.lease_seconds, np.random.default_rng())

    def release(self, annotator: str, ids: Sequence[str]) -> int:
        with self.queue.writing() as turn:
            return leases.release(turn, annotator, ids)

    def answer(self, annotator: str, answers: Sequence[Answer]) -> int:
        with self.queue.writing() as turn:
            return labels.record(turn, annotator, answers, self._options.lease_seconds)

    def mirror(self, annotator: str, item: Item, answer: Answer) -> int:
        """Store an answer given in another tool, with its text if that is new. It is no part of the traffic."""
        with self.queue.writing() as turn:
            if intake.add(turn, [item], capped=False).conflicts:
                raise ConflictError(f"The id {item.id!r} already has another text. Erase that one first.")
            return labels.record(turn, annotator, [answer], self._options.lease_seconds)

    def withdraw(self, sources: Sequence[str]) -> int:
        with self.queue.writing() as turn:
            return labels.withdraw_sources(turn, sources)

    def erase(self, ids: Sequence[str], texts: Sequence[Text]) -> int:
        erased = intake.erase(self.queue, ids, texts)
        if self._collector:
            self._collector.forget({*erased, *map(digest, texts)})
        return len(erased)

    def label_list(self) -> tuple[list[str], bool]:
        """Return the labels, and whether a text may have several."""
        with self.queue.reading() as turn:
            return turn.state.labels, turn.state.multi_label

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

        What is left to do is read from the database each time, so any process resumes where another stopped.
        """
        stored, scored = self.store_collected(CHUNK), self.score(TRICKLE if busy else CHUNK, Priority.BACKGROUND)
        if (began := time.monotonic()) > self._rested_at and self._in_use():
            spent = time.thread_time()
            self.rank()
            self._rested_at = began + min(shortlist.MAX_AGE, (time.thread_time() - spent) / RANKING_SHARE)
        return max(stored, scored) >= CHUNK and not busy

    def store_collected(self, limit: int | None = None) -> int:
        if self._collector is None:
            return 0
        with self._collector.harvest(limit) as harvest:
            if harvest.items or harvest.seen or harvest.dropped:
                with self.queue.writing() as turn:
                    intake.collect(turn, harvest.items)
                    turn.increase(seen=harvest.seen, dropped=harvest.dropped)
                self._collector.cutoff = turn.state.audit_cutoff
        return len(harvest.items)

    def score(self, count: int, priority: Priority) -> int:
        """Score the next texts that need it, if this is the queue's model, and return how many there were."""
        classifier = self.classifier
        with self.queue.reading() as turn:
            if turn.scorer is None or turn.scorer.version != classifier.version:
                return 0
            start, (rows, reached) = turn.state.scored_to, scoring.next_to_score(turn, count)
        if reached > start:
            scores = _score(classifier, [text_of(row) for row in rows], priority)
            with self.queue.writing() as turn:
                kept = scoring.store(turn, classifier.version, [row.id for row in rows], scores.logits, scores.vectors)
                if kept and start <= turn.state.scored_to < reached:
                    turn.set(scored_to=reached)
        return len(rows)

    def rank(self) -> None:
        """Rebuild the shortlist if it is stale."""
        with self._ranking:
            with self.queue.reading() as turn:
                stale = shortlist.is_stale(turn)
            if stale:
                shortlist.rebuild(self.queue, np.random.default_rng())

    def _in_use(self) -> bool:
        with self.queue.reading() as turn:
            return leases.count(turn) > 0

    def close(self) -> None:
        self.queue.database.close()


def _score(classifier: Classifier, texts: Sequence[Text], priority: Priority) -> Scores:
    vectors = "vectors" in classifier.model.graphs[-1].outputs
    return classifier.submit(texts, vectors=vectors, priority=priority).result()


def _full(capacity: int, room: int) -> ConflictError:
    return ConflictError(
        f"The pool holds at most {capacity:,} unlabelled texts, and has room for {room:,} more. Nothing was added. "
        "Label some, or raise --capacity."
    )
