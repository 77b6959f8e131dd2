"""A job's way through one model: cut its texts into segments, batch them by length, run the stages, deliver."""

import itertools
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import numpy as np

from affineur.engine.batch import Batch, fits, split_by_budget
from affineur.engine.job import Inspector, Job, JobOptions, Priority
from affineur.engine.model import Model, Outputs
from affineur.engine.scheduler import JobSlice, Scheduler, Work
from affineur.engine.scores import Scores
from affineur.engine.tokenizer import Segments
from affineur.types import Ints, Text

ADAPTIVE_BUDGETS = 4  # most texts leave early, so a batch starts this much larger when exits are open
JOB, TEXT = 0, 1  # the columns of `origins`


@dataclass(frozen=True)
class InFlightBatch:
    """A batch on its way through the stages."""

    batch: Batch
    jobs: list[Job]
    origins: Ints  # [B, 2]: each segment's job, and its text in that job
    stage: int = 0  # the next one to run

    def select(self, rows: Ints) -> InFlightBatch:
        """Return these segments, in this order."""
        return InFlightBatch(self.batch.select(rows), self.jobs, self.origins[rows], self.stage)

    def split(self, token_budget: int) -> list[InFlightBatch]:
        """Return batches of similar lengths that each fit the budget."""
        lengths = self.batch.lengths
        if fits(lengths, token_budget):
            return [self]
        return [self.select(rows) for rows in split_by_budget(lengths, token_budget)]

    def owners(self) -> list[Job]:
        """Return the jobs that have a segment here."""
        if len(self.jobs) == 1:
            return self.jobs
        return [self.jobs[owner] for owner in set(self.origins[:, JOB].tolist())]


class Pipeline:
    """Runs one model's jobs on a scheduler's threads.

    Attributes:
        failing: Whether the model has failed, and has answered nothing at full depth since.
    """

    def __init__(self, model: Model, scheduler: Scheduler) -> None:
        self.model = model
        self.scheduler = scheduler
        self.token_budget = model.token_budget
        self.chunk_tokens = model.chunk_tokens
        self.failing = False
        self._batch_sizes: Counter[int] = Counter()
        self._lock = threading.Lock()  # for `_batch_sizes`, and for the jobs' answers

    def submit(
        self, texts: Sequence[Text], options: JobOptions, *, vectors: bool = False, inspect: Inspector | None = None
    ) -> Future[Scores]:
        """Queue texts that are known to be valid. Cancelling the future drops what is left of the work."""
        job = Job(self.model, texts, options, vectors)
        job.inspect = inspect
        self.scheduler.submit(job, self)
        return job.future

    def batch_sizes(self) -> dict[int, int]:
        """Return how many batches have started with each number of segments."""
        with self._lock:
            return dict(self._batch_sizes)

    def dispatch(self, chunk: list[JobSlice]) -> None:
        """Tokenise some jobs' texts and cut them into batches. Run the first batch, and queue the others."""
        if not chunk:  # every caller has gone
            return
        began = time.perf_counter()
        options = chunk[0].job.options
        texts = [text for job, start, end in chunk for text in job.texts[start:end]]
        try:
            segments = self.model.tokenizer.encode(texts, options.truncation_side)
        except BaseException as error:  # a panic in Rust is no Exception
            self._dispatch_apart(chunk, error)
            return
        _record_tokenising(chunk, began)
        budget = self.token_budget * (ADAPTIVE_BUDGETS if options.adaptive else 1)
        batches = self._attach(segments, chunk).split(budget)
        with self._lock:
            for in_flight in batches:
                self._batch_sizes[len(in_flight.batch)] += 1
        delay = options.priority.value
        for place, in_flight in enumerate(batches[1:], 2):
            self._defer(began + place * delay, in_flight)
        self._run_stages(began + delay, batches[0])

    def _attach(self, segments: Segments, chunk: list[JobSlice]) -> InFlightBatch:
        """Tie each segment to its job and its text, and tell the jobs how their texts were cut."""
        jobs = [part.job for part in chunk]
        places = [(owner, text) for owner, part in enumerate(chunk) for text in range(part.start, part.end)]
        for owner, text in itertools.compress(places, segments.truncated.tolist()):
            jobs[owner].truncated[text] = True
        origins = np.array(places)
        if segments.text_numbers is not None:
            origins = origins[segments.text_numbers]
            with self._lock:
                for owner, job in enumerate(jobs):
                    job.expect(origins[origins[:, JOB] == owner, TEXT])
        return InFlightBatch(segments.batch, jobs, origins)

    def _run_stages(self, deadline: float, in_flight: InFlightBatch) -> None:
        """Carry a batch through the stages, until it is answered or something more urgent arrives."""
        options = in_flight.jobs[0].options
        while not all(job.future.done() for job in in_flight.owners()):
            # Nobody waits for the guard, and its caller needs a core to build the results that it checks.
            all_cores = self.scheduler.uncontended and options.priority is not Priority.GUARD
            try:
                step = self.model.step(in_flight.batch, in_flight.stage, options.adaptive, all_cores)
            except Exception as error:
                self._run_apart(deadline, in_flight, error)
                return
            origins = in_flight.origins
            if step.rest is None:
                assert step.outputs is not None
                self._deliver(in_flight.jobs, origins, step.outputs)
                return
            if step.outputs is not None:
                self._deliver(in_flight.jobs, origins[step.answered], step.outputs)
                origins = origins[~step.answered]
            going_on = InFlightBatch(step.rest, in_flight.jobs, origins, in_flight.stage + 1)
            in_flight, *others = going_on.split(self.token_budget)
            for other in others:
                self._defer(deadline, other)
            if self.scheduler.has_work_before(deadline):
                self._defer(deadline, in_flight)
                return

    def _defer(self, deadline: float, in_flight: InFlightBatch) -> None:
        self.scheduler.defer(deadline, Work(partial(self._run_stages, deadline, in_flight), in_flight.owners()))

    def _deliver(self, jobs: list[Job], origins: Ints, outputs: Outputs) -> None:
        finished = []
        with self._lock:
            if outputs.answered_by == self.model.last_stage:  # the student goes on answering when a GPU has died
                self.failing = False
            for job, text_numbers, own_outputs in _by_job(jobs, origins, outputs):
                if job.add(text_numbers, own_outputs):
                    finished.append(job)
        for job in finished:  # outside the lock, since this runs the callers' callbacks
            job.finish()

    def _dispatch_apart(self, chunk: list[JobSlice], error: BaseException) -> None:
        """After the tokenizer fails, give it each job alone, so that only the culprit's caller sees the error."""
        if len(chunk) == 1:
            chunk[0].job.fail(error)
            return
        for part in chunk:
            self.dispatch([part])

    def _run_apart(self, deadline: float, in_flight: InFlightBatch, error: Exception) -> None:
        """After a stage fails, give it each job alone, so that only the culprit's caller sees the error."""
        owners = np.unique(in_flight.origins[:, JOB])
        if len(owners) == 1:
            self.failing = True
            in_flight.jobs[owners[0]].fail(error)
            return
        for owner in owners:
            rows = np.flatnonzero(in_flight.origins[:, JOB] == owner)
            self._run_stages(deadline, in_flight.select(rows))


def _by_job(jobs: list[Job], origins: Ints, outputs: Outputs) -> list[tuple[Job, Ints, Outputs]]:
    """Share out a batch's outputs: each job that has some, the text of each of its segments, and their outputs."""
    if len(jobs) == 1:
        return [(jobs[0], origins[:, TEXT], outputs)]
    rows_by_owner = defaultdict(list)
    for row, owner in enumerate(origins[:, JOB].tolist()):
        rows_by_owner[owner].append(row)
    shares = []
    for owner, owned in rows_by_owner.items():
        rows = np.array(owned)
        shares.append((jobs[owner], origins[rows, TEXT], outputs.select(rows)))
    return shares


def _record_tokenising(chunk: list[JobSlice], began: float) -> None:
    seconds = time.perf_counter() - began
    for job, start, _ in chunk:
        job.timings.tokenising += seconds
        if start == 0:
            job.timings.queueing = began - job.arrived
