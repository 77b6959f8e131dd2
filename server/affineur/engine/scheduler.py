"""The worker threads, and the order in which they serve every model's work: the earliest deadline first.

There is no timer. An idle worker starts at once with whatever has arrived, and what arrives meanwhile shares the next
batch. Work is cut into single stages, so an urgent text waits for one layer of a large job, and not for the whole job.
"""

import heapq
import itertools
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from affineur.engine.job import Job, Priority
from affineur.errors import InferenceError, OverloadedError
from affineur.types import Text, characters

CHUNK_DELAYS = 96  # in a priority's delays: longer than the batches of a chunk are given
CHARACTERS_PER_TOKEN = 4  # to estimate work before tokenising
MAX_ESTIMATE = 512  # tokens
QUEUE_SHARES = {
    Priority.INTERACTIVE: 0.1,
    Priority.BULK: 1.0,
    Priority.GUARD: math.inf,  # the guard bounds its own work, as a refusal would bias its sample
    Priority.BACKGROUND: 0.2,
}


class JobSlice(NamedTuple):
    """The texts of a job from `start` up to `end`."""

    job: Job
    start: int
    end: int


class Runner(Protocol):
    """What the scheduler needs of a model's pipeline."""

    chunk_tokens: int  # that are tokenised and sorted by length at a time

    def dispatch(self, chunk: list[JobSlice]) -> None:
        """Start on these texts, whose jobs all have the same options."""


class Work(NamedTuple):
    """Something for a worker to do. If `run` raises, the `jobs` fail."""

    run: Callable[[], None]
    jobs: Sequence[Job]


class _WaitingJob(NamedTuple):
    job: Job
    runner: Runner


class Scheduler:
    """A pool of worker threads. Any number of models can share one, and then never compete for the cores.

    With `max_queue`, a number of tokens, it refuses jobs once that much is waiting. Each priority has its own share.
    """

    def __init__(self, workers: int, max_queue: int | None = None) -> None:
        self._max_queue = max_queue
        self._lock = threading.Condition()  # re-entrant: garbage collection may call close() from under it
        self._heap: list[tuple[float, int, _WaitingJob | Work]] = []  # by deadline, then by arrival
        self._arrivals = itertools.count()
        self._waiting_tokens: Counter[Priority] = Counter()
        self._busy_since: dict[int, float] = {}  # by worker
        self._closed = False
        self._process = os.getpid()
        self._workers = [threading.Thread(target=self._serve, name="affineur", daemon=True) for _ in range(workers)]
        for worker in self._workers:
            worker.start()

    @property
    def alive(self) -> bool:
        """Whether it takes jobs, and has all of its workers."""
        return not self._closed and all(worker.is_alive() for worker in self._workers)

    @property
    def uncontended(self) -> bool:
        """Whether the calling worker has the only work there is, and so may use every core."""
        return len(self._busy_since) == 1 and not self._heap

    def waiting_tokens(self) -> dict[Priority, int]:
        """Return the estimated tokens of the jobs that are accepted and not finished."""
        with self._lock:
            return {priority: self._waiting_tokens[priority] for priority in Priority}

    def oldest_work_seconds(self) -> float:
        """Return how long the busiest worker has spent on its present work, or 0 if all are idle."""
        with self._lock:
            now = time.perf_counter()
            return now - min(self._busy_since.values(), default=now)

    def submit(self, job: Job, runner: Runner) -> None:
        """Queue a job. Raise an `OverloadedError` if its priority has no room left, unless nothing else waits there."""
        if os.getpid() != self._process:
            raise InferenceError("A Classifier does not survive a fork. Create it in the process that uses it.")
        if not job.texts:
            job.finish()
            return
        priority = job.options.priority
        tokens = sum(map(_estimate_tokens, job.texts))
        with self._lock:
            if self._closed:
                raise InferenceError("This Classifier is closed.")
            waiting = self._waiting_tokens[priority]
            if self._max_queue and waiting and waiting + tokens > self._max_queue * QUEUE_SHARES[priority]:
                raise OverloadedError("Too many texts are waiting. Try again in a moment.")
            self._waiting_tokens[priority] += tokens
            self._push(job.arrived + priority.value, _WaitingJob(job, runner))
        job.future.add_done_callback(lambda _: self._release(priority, tokens))

    def defer(self, deadline: float, work: Work) -> None:
        """Queue a part of a job that was accepted already. `deadline` is a time of `time.perf_counter`."""
        with self._lock:
            self._push(deadline, work)

    def has_work_before(self, deadline: float) -> bool:
        """Say whether something more urgent than this deadline is waiting."""
        with self._lock:
            return bool(self._heap) and self._heap[0][0] < deadline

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

    def _release(self, priority: Priority, tokens: int) -> None:
        with self._lock:
            self._waiting_tokens[priority] -= tokens

    def _push(self, deadline: float, entry: _WaitingJob | Work) -> None:
        heapq.heappush(self._heap, (deadline, next(self._arrivals), entry))
        self._lock.notify()

    def _serve(self) -> None:
        worker = threading.get_ident()
        while work := self._next_work(worker):
            _run(work)
            del work  # an idle worker must not keep a replaced model in memory

    def _next_work(self, worker: int) -> Work | None:
        """Wait for the most urgent work. Return None once the scheduler is closed and nothing is left."""
        with self._lock:
            self._busy_since.pop(worker, None)
            while not self._heap:
                if self._closed:
                    return None
                self._lock.wait()
            _, _, entry = heapq.heappop(self._heap)
            self._busy_since[worker] = time.perf_counter()
            if isinstance(entry, Work):
                return entry
            runner = entry.runner
            chunk = self._take_chunk(entry.job, runner)
            return Work(lambda: runner.dispatch(chunk), [part.job for part in chunk])

    def _take_chunk(self, job: Job, runner: Runner) -> list[JobSlice]:
        """Take texts from this job, and from those right behind it that can share its batches."""
        chunk = []
        room = runner.chunk_tokens
        while True:
            if not job.future.done():
                start = job.taken
                while job.taken < len(job.texts) and room > 0:
                    room -= _estimate_tokens(job.texts[job.taken])
                    job.taken += 1
                chunk.append(JobSlice(job, start, job.taken))
                if job.taken < len(job.texts):  # the rest comes after this chunk's batches, or goes to an idle worker
                    delay = CHUNK_DELAYS * job.options.priority.value
                    self._push(time.perf_counter() + delay, _WaitingJob(job, runner))
            if room <= 0 or not self._heap:
                return chunk
            _, _, following = self._heap[0]
            if isinstance(following, Work) or following.runner is not runner or following.job.options != job.options:
                return chunk
            heapq.heappop(self._heap)
            job = following.job


def _run(work: Work) -> None:
    try:
        work.run()
    except BaseException as error:  # no caller may be left waiting, and no worker lost
        for job in work.jobs:
            job.fail(error)


def _estimate_tokens(text: Text) -> int:
    return min(characters(text) // CHARACTERS_PER_TOKEN + 2, MAX_ESTIMATE)
