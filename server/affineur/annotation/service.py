"""A queue together with the model that serves it: what a server does on request, and in the background."""

import logging
from collections.abc import Callable, Iterator, Sequence

from affineur.annotation import inference
from affineur.annotation.cleaning import with_cleaned_text
from affineur.annotation.collector import Collector
from affineur.annotation.label_list import LabelList
from affineur.annotation.options import QueueOptions, locate
from affineur.annotation.ranking import Ranker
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
    as_arrivals,
    digest,
)
from affineur.annotation.stats import read_stats
from affineur.annotation.store import (
    answer_queue,
    answering,
    arrivals,
    erasure,
    intake,
    joining,
    labels,
    leases,
    relabelling,
    scoring,
    shortlist,
)
from affineur.annotation.store.database import Database
from affineur.annotation.store.leader import LeaderLease
from affineur.classifier import Classifier
from affineur.engine.job import Priority
from affineur.errors import ConflictError
from affineur.types import Text

STEP_TEXTS = 256  # stored or scored in one step of the background work
BUSY_STEP_TEXTS = 8  # scored in one step while requests keep the cores busy
STEP_MARGINS = 2000  # computed again in one step, after a calibration
RANKING_SHARE = 0.1  # of the time, at most, goes to rebuilding the shortlist in the background
BUSY_RANKING_SHARE = 0.01

log = logging.getLogger(__name__)


class QueueService:
    """A server's queue. Creating it opens the database and joins the classifier's queue.

    Any thread may call it. Every call blocks, and raises `UnavailableError` if the database cannot be used.

    Attributes:
        classifier: The served model. After replacing it, call `follow`.
        queue: The queue that the model has joined.
    """

    def __init__(self, options: QueueOptions, classifier: Classifier, collector: Collector | None = None) -> None:
        self.classifier = classifier
        self._options = options
        self._collector = collector
        self._ranker = Ranker()
        self._served_queue_ids: set[int] = set()
        self._database = Database(locate(options.db))
        try:
            self._join(classifier)
        except BaseException:
            self._database.close()
            raise

    def follow(self) -> None:
        """If `classifier` has been replaced, join its queue as a restart would."""
        if self.classifier.bundle is not self._joined_bundle:
            self._join(self.classifier)

    def add(self, given: Sequence[Item]) -> tuple[list[str], Intake]:
        """Score and store items, all of them or none. Return their ids, and what became of them."""
        items = list(as_arrivals(given))
        new_texts = {digest(item.text): item.text for item in items}
        with self.queue.reading() as transaction:
            for known in transaction.texts_by_digest(list(new_texts)):
                del new_texts[known]
            if len(new_texts) > transaction.room:  # found out now, before the model does any work
                raise intake.pool_is_full(transaction.state.capacity, transaction.room)
        classifier = self.classifier
        scored = inference.score(classifier, list(new_texts.values()), Priority.BULK)
        with self.queue.writing() as transaction:
            outcome = intake.add(transaction, items)
            if outcome.overflow:
                raise intake.pool_is_full(transaction.state.capacity, outcome.added)
            if outcome.conflicts:
                position = outcome.conflicts[0]
                raise ConflictError(
                    f"items[{position}]: the id {items[position].id!r} already has another text. "
                    "Give it another id, or erase the first text. Nothing was added."
                )
            stored = transaction.texts_by_digest(list(new_texts))
            scoring.store(transaction, classifier.bundle, [stored[each].id for each in new_texts], scored)
        if len(new_texts) >= shortlist.REFIT_SHARE * transaction.state.pending:
            self.rank()
        return [item.id for item in items], outcome

    def lease(self, annotator: str, k: int, top_k: int) -> list[Lease]:
        """Hand out up to `k` texts, each with its `top_k` likeliest labels unless it is an audit text."""
        with self.queue.reading() as transaction:
            running_out = not leases.shortlist_has(transaction, annotator, k)
            was_idle = not leases.in_use(transaction)  # the background work leaves an idle queue's shortlist alone
            suggestions_are_due = shortlist.suggestions_are_due(transaction)
        if running_out:  # the background work has not caught up with a new model or a new file
            inference.score_next(self.queue, self.classifier, STEP_TEXTS, Priority.BULK)
        if running_out or was_idle or suggestions_are_due:
            self.rank()
        with self.queue.writing() as transaction:
            leased = leases.lease(transaction, annotator, k, top_k=top_k, seconds=self._options.lease_seconds)
        return [with_cleaned_text(lease, self.classifier.manifest.cleaning) for lease in leased]

    def renew(self, annotator: str, ids: Sequence[str], top_k: int) -> Renewal:
        """Extend an annotator's leases, and return their present suggestions."""
        with self.queue.reading() as transaction:
            suggestions_are_due = shortlist.suggestions_are_due(transaction)
        if suggestions_are_due:
            self.rank()
        with self.queue.writing() as transaction:
            return leases.renew(transaction, annotator, ids, top_k=top_k, seconds=self._options.lease_seconds)

    def release(self, annotator: str, ids: Sequence[str]) -> int:
        """End an annotator's leases early, and return how many there were."""
        with self.queue.writing() as transaction:
            return leases.release(transaction, annotator, ids)

    def answer(self, annotator: str, answers: Sequence[Answer]) -> Receipt:
        """Store answers, all of them or none, each in the queue that handed its text out."""
        seconds = self._options.lease_seconds
        return answer_queue.record(
            self.queue, annotator, answers, served_before=self._served_queue_ids, lease_seconds=seconds
        )

    def mirror(self, annotator: str, item: Item, answer: Answer) -> int:
        """Store an answer given in another tool, with its text if that is new. Return 0 if it was there, or else 1."""
        with self.queue.writing() as transaction:
            if intake.add(transaction, [item], capped=False).conflicts:
                raise ConflictError(f"The id {item.id!r} already has another text. Erase that one first.")
            return answering.record(transaction, annotator, {0: answer}, self._options.lease_seconds).recorded

    def withdraw(self, sources: Sequence[str]) -> int:
        """Withdraw the answers that mirror these annotations of another tool. Return how many texts had one."""
        with self.queue.writing() as transaction:
            return answering.withdraw_sources(transaction, sources)

    def erase(self, ids: Sequence[str], texts: Sequence[Text]) -> tuple[int, list[str]]:
        """Delete texts from every queue. Return how many there were, and sentences that say where they may remain."""
        outcome = erasure.erase(self._database, self.queue.id, ids, texts)
        buffered = self._collector.forget(outcome.named) if self._collector else set()
        return len(outcome.erased | buffered), outcome.remains

    def label_list(self) -> LabelList:
        """Return the labels that annotators choose from."""
        with self.queue.reading() as transaction:
            return transaction.labels

    def relabel(self, change: Callable[[LabelList], LabelList]) -> LabelList:
        """Apply a change to the list of labels, and return the new list. If `change` raises, nothing changes."""
        with self.queue.writing() as transaction:
            return relabelling.relabel(transaction, change)

    def labelled(self, origin: Origin | None) -> Iterator[list[Labelled]]:
        """Yield the labelled texts of an origin, or of both, a page at a time."""
        return labels.labelled(self.queue, origin)

    def history(self, id_: str) -> list[PastAnswer]:
        """Return every answer about a text, from the oldest."""
        with self.queue.reading() as transaction:
            return labels.history(transaction, id_)

    def stats(self) -> Stats:
        """Return the progress of annotation, and what the audit sample says of the model."""
        with self.queue.reading() as transaction:
            return read_stats(transaction)

    def work(self, busy: bool = False) -> bool:
        """Do one bounded step of the background work, and return whether the next should follow at once.

        Every replica stores what it has collected, and the leader does the rest. What is left to do is read from the
        database each time, so any process resumes where another stopped. Pass `busy` while requests need the cores.
        """
        has_backlog = self.store_collected(STEP_TEXTS) >= STEP_TEXTS
        if self._leader_lease.acquire():
            count = BUSY_STEP_TEXTS if busy else STEP_TEXTS
            heartbeat = self._leader_lease.acquire
            scored = inference.score_next(self.queue, self.classifier, count, Priority.BACKGROUND, heartbeat)
            filled = inference.fill_ngrams(self.queue, count)
            updated = self._update_margins()
            has_backlog |= max(scored, filled) >= STEP_TEXTS or updated >= STEP_MARGINS
            if self._ranker.has_rested(BUSY_RANKING_SHARE if busy else RANKING_SHARE) and self._in_use():
                self.rank()
        return has_backlog and not busy

    def store_collected(self, max_flagged: int | None = None) -> int:
        """Move the collector's sample, and up to `max_flagged` of its other texts, to the pool. Return how many."""
        if self._collector is None:
            return 0
        with self._collector.drain(max_flagged) as batch:
            if batch.items or batch.seen or batch.dropped:
                with self.queue.writing() as transaction:
                    ages = batch.ages()
                    arrivals.record(transaction, batch.fingerprints)
                    kept = erasure.not_erased(transaction, batch.items, ages)
                    intake.collect(transaction, kept, since=transaction.now - max(ages, default=0))
                    transaction.increase(seen=batch.seen, dropped=batch.dropped)
                self._collector.cutoff = transaction.state.audit_cutoff
        return len(batch.items)

    def rank(self) -> None:
        """Refit the learner and rebuild the shortlist, if that is stale."""
        self._ranker.refresh(self.queue)

    def resign(self) -> None:
        """Let another replica take over the background work at once."""
        self._leader_lease.release()

    def close(self) -> None:
        """Disconnect from the database."""
        self._database.close()

    def _join(self, classifier: Classifier) -> None:
        queue = joining.join(self._database, classifier.bundle, classifier.device, self._options.name)
        if self._options.capacity:
            with queue.writing() as transaction:
                transaction.set(capacity=self._options.capacity)
        with queue.reading() as transaction:
            if notice := joining.notice(transaction):
                log.warning("%s", notice)
        self._served_queue_ids.add(queue.id)
        self._leader_lease = LeaderLease(queue, classifier.bundle, classifier.device)
        self.queue = queue
        self._joined_bundle = classifier.bundle

    def _update_margins(self) -> int:
        with self.queue.reading() as transaction:
            if transaction.state.margins_to is None:
                return 0
        with self.queue.writing() as transaction:
            return scoring.update_margins(transaction, STEP_MARGINS)

    def _in_use(self) -> bool:
        with self.queue.reading() as transaction:
            return leases.in_use(transaction)
