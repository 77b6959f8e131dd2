"""The one scheduler of all inference.

There is no timer: an idle worker starts at once with whatever has arrived, and what arrives meanwhile shares the
next batch. Work is cut into single stages, so an urgent text waits for one layer of a large job, not for the job.
"""

import heapq
import itertools
import math
import os
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from affineur.arrays import Ints
from affineur.engine.batch import Batch, split_by_budget
from affineur.engine.job import Job, Priority
from affineur.engine.model import Answers, Model
from affineur.errors import InferenceError, OverloadedError
from affineur.scores import Scores
from affineur.texts import Text, characters

WINDOW_BATCHES = 48  # batches' worth of text that is tokenised and sorted by length at a time
CHARACTERS_PER_TOKEN = 4  # to estimate work before tokenising
ADAPTIVE_BUDGETS = 4  # most texts leave early, so a batch starts larger when exits are open
QUEUE_SHARES = {
    Priority.INTERACTIVE: 0.1,
    Priority.BULK: 1.0,
    Priority.GUARD: math.inf,  # the guard bounds its own work, as a refusal would bias its sample
    Priority.BACKGROUND: 0.2,
}


@dataclass(frozen=True)
class Flight:
    """A batch on its way through the stages."""

    batch: Batch
    jobs: list[Job]
    origins: Ints  # [B, 2]: each text's job, and its row there
    stage: int = 0

    def select(self, rows: Ints) -> "Flight":
        return Flight(self.batch.select(rows), self.jobs, self.origins[rows], self.stage)

    def owners(self) -> list[Job]:
        return [self.jobs[owner] for owner in set(self.origins[:, 0].tolist())]


@dataclass(frozen=True)
class Load:
    waiting: dict[Priority, int]  # estimated tokens
    batches: dict[int, int]  # how many have started with each number of texts
    oldest: float  # seconds that the oldest running batch has taken so far
    failing: bool  # the model has failed, and has answered nothing since


Window = list[tuple[Job, int, int]]
"""Texts to tokenise together: for each job, the start and the end of its share."""


class Batcher:
    def __init__(self, model: Model, workers: int, max_queue: int | None = None) -> None:
        """With `max_queue`, a number of tokens, refuse work once that much is waiting."""
        self._model, self._max_queue = model, max_queue
        self._lock = threading.Condition()  # re-entrant: garbage collection may call close() from under it
        self._heap: list[tuple[float, int, Job | Flight]] = []
        self._order = itertools.count()
        self._waiting: Counter[Priority] = Counter()  # estimated tokens
        self._running: dict[int, float] = {}  # when each busy worker began its task
        self._batches: Counter[int] = Counter()
        self._failing = False
        self._closed = False
        self._process = os.getpid()
        self._workers = [threading.Thread(target=self._work, name="affineur", daemon=True) for _ in range(workers)]
        for worker in self._workers:
            worker.start()

    @property
    def alive(self) -> bool:
        return not self._closed and all(worker.is_alive() for worker in self._workers)

    def load(self) -> Load:
        with self._lock:
            now = time.perf_counter()
            waiting = {priority: self._waiting[priority] for priority in Priority}
            return Load(waiting, dict(self._batches), now - min(self._running.values(), default=now), self._failing)

    def submit(self, job: Job) -> Future[Scores]:
        """Queue a job. Cancelling its future drops what is left of it."""
        if os.getpid() != self._process:
            raise InferenceError("A Classifier does not survive a fork. Create it in the process that uses it.")
        if not job.texts:
            job.finish()
            return job.future
        tokens = sum(map(self._estimate, job.texts))
        with self._lock:
            if self._closed:
                raise InferenceError("This Classifier is closed.")
            waiting = self._waiting[job.priority]
            if self._max_queue and waiting and waiting + tokens > self._max_queue * QUEUE_SHARES[job.priority]:
                raise OverloadedError("Too many texts are waiting. Try again in a moment.")
            self._waiting[job.priority] += tokens
            self._push(job.arrived + job.priority.value, job)
        priority = job.priority
        job.future.add_done_callback(lambda _: self._release(priority, tokens))
        return job.future

    def close(self) -> None:
        """Finish the work that was accepted, then stop the workers."""
        if os.getpid() != self._process:
            return
        with self._lock:
            self._closed = True
            self._lock.notify_all()
        if threading.current_thread() not in self._workers:
            for worker in self._workers:
                worker.join()

    def _estimate(self, text: Text) -> int:
        return min(characters(text) // CHARACTERS_PER_TOKEN + 2, 512)

    def _release(self, priority: Priority, tokens: int) -> None:
        with self._lock:
            self._waiting[priority] -= tokens

    def _push(self, due: float, work: Job | Flight) -> None:
        heapq.heappush(self._heap, (due, next(self._order), work))
        self._lock.notify()

    def _work(self) -> None:
        worker = threading.get_ident()
        while True:
            with self._lock:
                while not self._heap:
                    if self._closed:
                        return
                    self._lock.wait()
                due, _, work = heapq.heappop(self._heap)
                task = self._take_window(work) if isinstance(work, Job) else work
                self._running[worker] = time.perf_counter()
            try:
                if isinstance(task, Flight):
                    self._fly(due, task)
                elif task:
                    self._launch(task)
            except Exception as error:  # out of memory, say: no caller may be left waiting
                for job in task.owners() if isinstance(task, Flight) else [job for job, _, _ in task]:
                    job.fail(_failure(error))
            with self._lock:
                del self._running[worker]

    def _take_window(self, job: Job) -> Window:
        """Take texts from this job, and from those right behind it that can share its batches."""
        window: Window = []
        room = WINDOW_BATCHES * self._model.token_budget
        while True:
            if not job.future.done():
                start = job.taken
                while job.taken < len(job.texts) and room > 0:
                    room -= self._estimate(job.texts[job.taken])
                    job.taken += 1
                window.append((job, start, job.taken))
                if job.taken < len(job.texts):  # the rest comes after this window's batches, or goes to an idle worker
                    self._push(time.perf_counter() + 2 * WINDOW_BATCHES * job.priority.value, job)
            following = self._heap[0][2] if self._heap and room > 0 else None
            if not isinstance(following, Job) or (following.priority, following.adaptive) != (
                job.priority,
                job.adaptive,
            ):
                return window
            heapq.heappop(self._heap)
            job = following

    def _launch(self, window: Window) -> None:
        """Tokenise a window, cut it into batches by length, and run the first."""
        began = time.perf_counter()
        jobs = [job for job, _, _ in window]
        try:
            batch, truncated = self._model.tokenizer.encode([t for job, a, b in window for t in job.texts[a:b]])
        except Exception as error:
            if len(window) == 1:
                return jobs[0].fail(_failure(error))
            for share in window:
                self._launch([share])
            return None
        now = time.perf_counter()
        origins = np.array([(owner, row) for owner, (_, a, b) in enumerate(window) for row in range(a, b)])
        for owner, row in origins[truncated]:
            jobs[owner].truncated[row] = True
        for job, start, _ in window:
            job.timings.tokenising += now - began
            if not start:
                job.timings.queueing = began - job.arrived
        patience = jobs[0].priority.value
        budget = self._model.token_budget * (ADAPTIVE_BUDGETS if jobs[0].adaptive else 1)
        first, *others = _split(Flight(batch, jobs, origins), budget)
        due = began + patience
        with self._lock:
            self._batches[len(first.batch)] += 1
            for turn, flight in enumerate(others, 1):
                self._batches[len(flight.batch)] += 1
                self._push(due + turn * patience, flight)
        return self._fly(due, first)

    def _fly(self, due: float, flight: Flight) -> None:
        """Carry a batch through the stages, until it is answered or something more urgent arrives."""
        while not all(job.future.done() for job in flight.owners()):
            alone = len(self._running) == 1 and not self._heap
            try:
                answers, rest = self._model.step(flight.batch, flight.stage, flight.jobs[0].adaptive, alone)
            except Exception as error:
                return self._isolate(due, flight, error)
            if answers is not None:
                self._deliver(flight, answers)
            if rest is None:
                break
            origins = flight.origins if answers is None else flight.origins[~answers.done]
            flight, *others = _split(
                replace(flight, batch=rest, origins=origins, stage=flight.stage + 1), self._model.token_budget
            )
            with self._lock:
                for other in others:
                    self._push(due, other)
                if self._heap and self._heap[0][0] < due:
                    return self._push(due, flight)
        return None

    def _isolate(self, due: float, flight: Flight, error: Exception) -> None:
        """After a failure, run each job's texts apart, so that only the culprit's caller sees it."""
        owners = np.unique(flight.origins[:, 0])
        if len(owners) == 1:
            self._failing = True
            flight.jobs[owners[0]].fail(_failure(error))
        else:
            for owner in owners:
                self._fly(due, flight.select(np.flatnonzero(flight.origins[:, 0] == owner)))

    def _deliver(self, flight: Flight, answers: Answers) -> None:
        origins = flight.origins[answers.done]
        shares = defaultdict(list)
        for at, owner in enumerate(origins[:, 0].tolist()):
            shares[owner].append(at)
        finished = []
        with self._lock:
            self._failing = False
            for owner, share in shares.items():
                mine = np.array(share)
                vectors = None if answers.vectors is None else answers.vectors[mine]
                if flight.jobs[owner].fill(origins[mine, 1], answers.logits[mine], answers.layers, vectors):
                    finished.append(flight.jobs[owner])
        for job in finished:
            job.finish()


def _split(flight: Flight, budget: int) -> list[Flight]:
    lengths = flight.batch.lengths
    if len(lengths) == 1 or len(lengths) * lengths.max() <= budget:
        return [flight]
    return [flight.select(rows) for rows in split_by_budget(lengths, budget)]


def _failure(cause: Exception) -> InferenceError:
    """Name the kind of failure only: a library's message may quote the text."""
    error = InferenceError(f"The model failed on this request ({type(cause).__name__}).")
    error.__cause__ = cause
    return error
