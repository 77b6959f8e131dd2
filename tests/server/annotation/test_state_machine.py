"""Any sequence of operations keeps every acknowledged answer and added text. Plain dictionaries say what must be there.

AFFINEUR_TEST_EXAMPLES sets how many sequences each database gets, and makes them new at each run.
"""

import os
import tempfile
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from affineur import Classifier
from affineur.annotation.collector import Collector
from affineur.annotation.options import QueueOptions
from affineur.annotation.records import Answer, Item, digest
from affineur.annotation.service import QueueService
from affineur.annotation.store import labels, tables
from affineur.annotation.store.queue import Queue, on_lease
from affineur.errors import ConflictError, NotFoundError
from tests import queues, support

EXAMPLES = os.environ.get("AFFINEUR_TEST_EXAMPLES")
CAPACITY = 12
TEXTS = st.sampled_from(support.texts(24))
BATCHES = st.lists(TEXTS, min_size=1, max_size=6)
ANNOTATORS = st.sampled_from(["ana", "bob"])
REPLICAS = st.integers(0, 1)
PICKS = st.integers(0, 30)  # taken modulo a list's length, since which texts are leased is random
KINDS = st.sampled_from(["label", "label", "label", "none", "skip", "undo"])


@dataclass
class Said:
    annotator: str
    kind: str
    labels: list
    late: bool


@dataclass
class Expected:
    """What one queue must hold about one text."""

    ids: set = field(default_factory=set)  # under which it was added
    answers: list = field(default_factory=list)
    holder: str | None = None
    handed: dict = field(default_factory=dict)  # annotator -> the id under which they got it
    awaited: set = field(default_factory=set)

    def label(self):
        standing = [said for said in self.answers if said.kind != "skip"]
        timely = [said for said in standing if not said.late]
        return timely[-1] if timely else next(iter(standing), None)

    def is_free_for(self, annotator):
        skipped = any((said.annotator, said.kind) == (annotator, "skip") for said in self.answers)
        return self.holder is None and not self.label() and not skipped

    def hand(self, annotator, id_):
        self.holder = annotator
        self.handed[annotator] = id_
        self.awaited.add(annotator)

    def undo(self, annotator, id_):
        before = self.answers
        self.answers = [said for said in before if said.annotator != annotator]
        if before == self.answers:
            return
        if self.holder in (None, annotator) and not self.label():
            self.hand(annotator, id_)
        elif annotator in self.handed:
            self.awaited.add(annotator)

    def answer(self, annotator, kind, chosen):
        if [(said.kind, said.labels) for said in self.answers if said.annotator == annotator][-1:] == [(kind, chosen)]:
            return
        overtaken = annotator in self.awaited and self.label() and self.label().annotator != annotator
        self.answers.append(Said(annotator, kind, chosen, late=bool(overtaken) and kind != "skip"))
        self.awaited.discard(annotator)
        if kind != "skip" or self.holder == annotator:
            self.holder = None


class Operations(RuleBasedStateMachine):
    """Two replicas on one database, which holds a queue for each task that they have served."""

    def __init__(self, kind, classifiers):
        super().__init__()
        self.stack = ExitStack()
        self.classifiers = classifiers
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        db = self.stack.enter_context(queues.empty_database(kind, folder))
        self.options = QueueOptions(db, capacity=CAPACITY)
        self.replicas = [QueueService(self.options, classifiers[0], Collector()) for _ in range(2)]
        self.queue_ids = {self.current}
        self.expected = defaultdict(Expected)  # by queue and text
        self.erased = set()  # and not seen since

    def teardown(self):
        for replica in self.replicas:
            replica.close()
        self.stack.close()

    @property
    def current(self):
        return self.replicas[0].queue.id

    def queue(self, queue_id):
        return Queue(self.replicas[0].queue.database, queue_id, "")

    @initialize(texts=BATCHES)
    def start(self, texts):
        self.add(0, texts, named=True)
        self.lease(0, "ana", 2)

    @rule(at=REPLICAS, texts=BATCHES, named=st.booleans())
    def add(self, at, texts, named):
        items = [Item(text, f"{self.current}/{digest(text).hex()}" if named else "") for text in texts]
        with suppress(ConflictError):  # the pool is full
            ids, _ = self.replicas[at].add(items)
            for id_, text in zip(ids, texts, strict=True):
                self.expected[self.current, text].ids.add(id_)
            self.erased -= set(texts)

    @rule(at=REPLICAS, texts=st.lists(TEXTS, min_size=1, max_size=20), stored=st.booleans())
    def collect(self, at, texts, stored):
        self.replicas[at]._collector.offer(texts, [queues.FLAGGED] * len(texts))
        self.erased -= set(texts)
        if stored:
            self.work(at)

    @rule(at=REPLICAS)
    def work(self, at):
        self.replicas[at].work()

    @rule(at=REPLICAS, annotator=ANNOTATORS, k=st.integers(1, 6))
    def lease(self, at, annotator, k):
        free = [
            each
            for (queue_id, _), each in self.expected.items()
            if queue_id == self.current and each.ids and each.is_free_for(annotator)
        ]
        leases = self.replicas[at].lease(annotator, k, 3)
        assert len(leases) >= min(k, len(free))
        for lease in leases:
            expected = self.expected[self.current, lease.text]
            assert expected.is_free_for(annotator)
            expected.hand(annotator, lease.id)

    def handed(self, annotator):
        found = self.expected.items()
        return {
            each.handed[annotator]: each
            for (queue_id, _), each in found
            if queue_id == self.current and annotator in each.handed
        }

    @rule(at=REPLICAS, annotator=ANNOTATORS)
    def renew(self, at, annotator):
        handed = self.handed(annotator)
        kept = [id_ for id_, each in handed.items() if each.holder == annotator or each.is_free_for(annotator)]
        assert self.replicas[at].renew(annotator, list(handed), 3).renewed == kept
        for id_ in kept:
            handed[id_].hand(annotator, id_)

    @rule(at=REPLICAS, annotator=ANNOTATORS)
    def release(self, at, annotator):
        handed = self.handed(annotator)
        self.replicas[at].release(annotator, list(handed))
        for each in handed.values():
            each.awaited.discard(annotator)
            each.holder = None if each.holder == annotator else each.holder

    @rule()
    def expire(self):
        queues.expire_in(self.replicas[0].queue)
        for (queue_id, _), each in self.expected.items():
            each.holder = None if queue_id == self.current else each.holder

    @rule(at=REPLICAS, annotator=ANNOTATORS, pick=PICKS, kind=KINDS, label=PICKS)
    def answer_a_handed_text(self, at, annotator, pick, kind, label):
        """It may come from an earlier queue. An id made from a text is the same in each, so then it may not."""
        handed = [(key, each.handed[annotator]) for key, each in self.expected.items() if annotator in each.handed]
        if handed := [(key, id_) for key, id_ in handed if key[0] == self.current or "/" in id_]:
            self.answer(at, annotator, *handed[pick % len(handed)], kind, label)

    @rule(at=REPLICAS, annotator=ANNOTATORS, pick=PICKS, kind=KINDS, label=PICKS)
    def answer_by_id(self, at, annotator, pick, kind, label):
        added = [(key, id_) for key, each in self.expected.items() for id_ in sorted(each.ids) if "/" in id_]
        if added := [(key, id_) for key, id_ in added if key[0] == self.current]:
            self.answer(at, annotator, *added[pick % len(added)], kind, label)

    def answer(self, at, annotator, key, id_, kind, label):
        with self.queue(key[0]).reading() as transaction:
            names = transaction.labels.names  # former ones too, as from a page that was already open
        expected = self.expected[key]
        chosen = [names[label % len(names)]] if kind == "label" else []
        receipt = self.replicas[at].answer(annotator, [Answer(id_, kind, tuple(chosen))])
        if kind == "undo":
            expected.undo(annotator, id_)
            assert bool(receipt.lost) == (expected.holder != annotator)
            return
        expected.answer(annotator, kind, chosen)
        last = [said for said in expected.answers if said.annotator == annotator][-1]
        assert bool(receipt.superseded) == (last.late and last is not expected.label())

    @rule(action=st.sampled_from(["add", "rename", "merge", "restore"]), first=PICKS, second=PICKS)
    def change_labels(self, action, first, second):
        def change(names):
            known = [*names.names, "x", "y"]
            arguments = [known[first % len(known)], known[second % len(known)]]
            return getattr(names, action)(*arguments[: 2 if action in ("rename", "merge") else 1])

        with suppress(ConflictError, NotFoundError):
            self.replicas[0].relabel(change)

    @rule(at=REPLICAS, text=TEXTS, by_id=st.booleans())
    def erase(self, at, text, by_id):
        ids = sorted(self.expected[self.current, text].ids)[:1] if by_id else []
        self.replicas[at].erase(ids, [] if ids else [text])
        self.erased.add(text)
        for queue_id in self.queue_ids:
            self.expected.pop((queue_id, text), None)

    # Two races that single steps would seldom put together.

    @rule(at=REPLICAS, texts=BATCHES, by_id=st.booleans())
    def erase_what_the_other_replica_has_buffered(self, at, texts, by_id):
        self.collect(1 - at, texts, stored=False)
        self.erase(at, texts[0], by_id)
        self.work(1 - at)

    @rule(at=REPLICAS, answers=st.lists(st.tuples(ANNOTATORS, KINDS, PICKS), min_size=2, max_size=5))
    def answer_a_text_that_both_were_handed(self, at, answers):
        for annotator in ("ana", "bob"):
            self.expire()
            self.lease(at, annotator, CAPACITY)
        shared = [key for key, each in self.expected.items() if key[0] == self.current and len(each.handed) == 2]
        for key in shared[-1:]:
            for annotator, kind, label in answers:
                self.answer(at, annotator, key, self.expected[key].handed[annotator], kind, label)

    @rule(pick=PICKS)
    def swap_or_recalibrate(self, pick):
        for replica in self.replicas:
            replica.classifier = self.classifiers[pick % len(self.classifiers)]
            replica.follow()
        assert self.replicas[1].queue.id == self.current
        self.queue_ids.add(self.current)

    @rule(at=REPLICAS, cleanly=st.booleans())
    def restart(self, at, cleanly):
        old = self.replicas[at]
        before = self.current
        if cleanly:
            old.store_collected()
            old.resign()
        old.close()
        self.replicas[at] = QueueService(self.options, old.classifier, Collector())
        assert self.replicas[at].queue.id == before

    @invariant()
    def everything_acknowledged_is_there(self):
        for queue_id in self.queue_ids:
            ours = {text: each for (owner, text), each in self.expected.items() if owner == queue_id}
            with self.queue(queue_id).reading() as transaction:
                stored = transaction.rows(tables.texts.select().where(tables.texts.c.queue_id == queue_id))
                assert self.erased.isdisjoint(row.text for row in stored)
                assert transaction.state.pending == sum(row.answer_id is None for row in stored)
                added = {id_: text for text, each in ours.items() for id_ in each.ids}
                assert {id_: row.text for id_, row in transaction.texts_by_id(list(added)).items()} == added
                holders = {
                    row.text: row.holder for row in transaction.rows(tables.texts.select().where(on_lease(transaction)))
                }
                assert holders == {text: each.holder for text, each in ours.items() if each.holder}
                standing = tables.answers.join(tables.texts).select().where(~tables.answers.c.withdrawn)
                answers = transaction.rows(
                    standing.where(tables.texts.c.queue_id == queue_id).order_by(tables.answers.c.id)
                )
                names = transaction.labels
            assert sorted(((r.text, r.annotator, r.kind, r.labels) for r in answers), key=lambda row: row[0]) == [
                (text, said.annotator, said.kind, said.labels) for text in sorted(ours) for said in ours[text].answers
            ]
            exported = [row for page in labels.labelled(self.queue(queue_id)) for row in page]
            assert {row.text: (row.annotator, _as_list(row.label)) for row in exported} == {
                text: (said.annotator, names.currents(said.labels))
                for text, each in ours.items()
                if (said := each.label())
            }

    @rule(at=REPLICAS)
    def read_the_figures(self, at):
        labelled = sum(queue_id == self.current and bool(each.label()) for (queue_id, _), each in self.expected.items())
        assert self.replicas[at].stats().labelled == labelled


def _as_list(label):
    return [label] if isinstance(label, str) else label or []


@pytest.fixture(scope="module")
def classifiers(bundle, plain_bundle, headless_bundle, multi_label_bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    recalibrated = queues.recalibrated(bundle, folder / "recalibrated")
    with ExitStack() as stack:
        paths = (bundle, recalibrated, plain_bundle, headless_bundle, multi_label_bundle)
        yield [stack.enter_context(Classifier(path, threads=1)) for path in paths]


@pytest.mark.parametrize("kind", queues.KINDS)
def test_any_sequence_of_operations_keeps_every_acknowledged_answer_and_added_text(kind, classifiers, tmp_path):
    with queues.empty_database(kind, tmp_path):  # skips if there is none of that kind
        pass
    limits = settings(
        max_examples=int(EXAMPLES or 8),
        stateful_step_count=50,
        derandomize=not EXAMPLES,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Operations(kind, classifiers), settings=limits)
