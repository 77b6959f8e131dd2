"""The public face of the one prediction pipeline. Python, files and every route go through it."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from affineur.active.strategies import Pool, Strategy, check_request, needs_vectors, select
from affineur.arguments import check_choice, check_integer, check_share
from affineur.bundle import Bundle
from affineur.engine.guard import Guard
from affineur.engine.job import JobOptions, Priority
from affineur.engine.loading import load_model, new_scheduler, thread_count
from affineur.engine.pipeline import Pipeline
from affineur.engine.postprocess import Postprocessor
from affineur.engine.scheduler import Scheduler
from affineur.engine.scores import Scores
from affineur.errors import ModelError
from affineur.text.validation import checked_texts
from affineur.types import DEFAULT_TOP_K, DEPTHS, Depth, Device, Floats, Ranked, Result, Text, TruncationSide

INTERACTIVE_TEXTS = 16  # a request of more texts lets smaller ones go first
GUARD_SHARE = 0.002  # lower than a server's: here the model is all of the cost, so each re-run shows in the throughput

Observer = Callable[[Scores, Sequence[Result]], None]
"""Is told of every classification, in the caller's thread."""


class Classifier:
    """A loaded bundle. Any number of threads may call it, and their texts share batches.

        with Classifier("bundle") as classifier:
            [result] = classifier.classify(["Mon colis est perdu."])

    A text is a string, or a tuple of two strings for a pair. Every expected failure is an `AffineurError`.

    Args:
        bundle: The folder that `affineur export` wrote.
        device: `cpu` or `cuda`. It never falls back to the other.
        threads: By default, the cores that this process may use.
        max_queue: The tokens that may wait. Past that, calls raise `OverloadedError`. By default there is no limit.
        guard_share: The share of early answers that are checked at full depth, in the background. If too many differ,
            every text runs at full depth from then on. 0 turns this off.
        scheduler: Worker threads that several classifiers share. Their owner sets `max_queue`, and closes them.
        observers: Functions that are given every classification, to count or to collect it.

    Attributes:
        labels: The label names, in the order of the logits.
        version: A hash of all that can change an answer.
        calibrated: Whether the probabilities were fitted on labelled texts.
        guard: Its `status()` says how early answers compare with full depth.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str] | Bundle,
        device: Device = "cpu",
        threads: int | None = None,
        *,
        max_queue: int | None = None,
        guard_share: float = GUARD_SHARE,
        scheduler: Scheduler | None = None,
        observers: Sequence[Observer] = (),
    ) -> None:
        check_choice("device", device, get_args(Device))
        check_share("guard_share", guard_share)
        if max_queue is not None:
            check_integer("max_queue", max_queue)
        self._options = {"device": device, "threads": threads, "max_queue": max_queue, "guard_share": guard_share}
        self.device = device
        self.threads = thread_count(threads)
        self.bundle, self.model = load_model(bundle, device, self.threads)
        self.manifest = self.bundle.manifest
        self.version = self.bundle.version
        self.task = self.bundle.task
        self.labels = self.manifest.labels
        self.calibration = self.model.variant.calibration
        self.calibrated = bool(self.calibration.temperatures)
        self._close_scheduler: Callable[[], object] | None = None
        if scheduler is None:
            scheduler = new_scheduler(device, self.threads, max_queue)
            self._close_scheduler = weakref.finalize(self, scheduler.close)
        self.pipeline = Pipeline(self.model, scheduler)
        self.postprocessor = Postprocessor(self.task, self.model.variant)
        self.guard = Guard(self.pipeline, guard_share)
        self._observers = observers

    def classify(self, texts: Iterable[Text], depth: Depth = "adaptive", top_k: int = DEFAULT_TOP_K) -> list[Result]:
        """Return a result for each text, in order.

        Args:
            texts: Pass many at once: they are sorted by length and batched for you.
            depth: `adaptive` lets easy texts leave early. `full` runs every layer.
            top_k: How many of the likeliest labels to list in each result's `top`.
        """
        self.task.require_head()
        check_integer("top_k", top_k)
        return self.results(_wait(self.submit(texts, depth)), top_k)

    def rank(
        self,
        texts: Iterable[Text],
        k: int | None = None,
        strategy: Strategy = "margin",
        depth: Depth = "full",
        top_k: int = DEFAULT_TOP_K,
        seed: int | None = None,
    ) -> list[Ranked]:
        """Return the texts most worth labelling, starting with the best.

        Args:
            texts: The unlabelled texts. Each result's `index` points into them.
            k: How many to return; by default, all. The strategies that compare texts need a `k` of at most 1,000.
            strategy: `margin`, `entropy`, `random`, `diversity`, `margin-diversity` or `margin-cluster`.
            depth: `adaptive` is faster, but an early exit can hide an ambiguous text.
            top_k: How many of the likeliest labels to list in each result's `top`.
            seed: Makes a strategy's random draws repeatable.
        """
        check_integer("top_k", top_k)
        if seed is not None:
            check_integer("seed", seed, minimum=0)
        scores = _wait(self.submit_ranking(texts, k, strategy, depth))
        return list(self.ranked(scores, k, strategy, top_k, seed))

    def embed(self, texts: Iterable[Text]) -> Floats:
        """Return the last layer's [CLS] vectors [texts, hidden]. A blend, or no head, gives the tokens' mean."""
        vectors = _wait(self.submit(texts, vectors=True)).vectors
        return np.empty((0, 0), np.float32) if vectors is None else vectors

    def score(
        self, texts: Iterable[Text], depth: Depth = "full", *, vectors: bool = False, guarded: bool = True
    ) -> Scores:
        """Return the model's raw logits, and its vectors if asked. The arguments are those of `submit`."""
        return _wait(self.submit(texts, depth, vectors=vectors, guarded=guarded))

    def submit(
        self,
        texts: Iterable[Text],
        depth: Depth = "full",
        *,
        vectors: bool = False,
        priority: Priority | None = None,
        truncation_side: TruncationSide | None = None,
        guarded: bool = True,
    ) -> Future[Scores]:
        """Queue texts without waiting. Pass the future's value to `results`, or cancel it to drop the work.

        Args:
            texts: They are checked at once.
            depth: `adaptive` lets easy texts leave early. `full` runs every layer.
            vectors: Also return each text's vector. That always takes full depth.
            priority: By default, up to 16 texts go before larger jobs.
            truncation_side: The end of a long text to cut off, in place of reading it through the bundle's windows.
            guarded: Pass False to measure the exits themselves. The guard then neither samples nor closes them.
        """
        check_choice("depth", depth, DEPTHS)
        if vectors and not self.model.gives_vectors:
            raise ModelError("This bundle's graph gives no vectors. Export it again from the PyTorch checkpoint.")
        valid = checked_texts(texts)
        if priority is None:
            priority = Priority.INTERACTIVE if len(valid) <= INTERACTIVE_TEXTS else Priority.BULK
        if guarded:
            depth = self.guard.depth(depth)
        adaptive = depth == "adaptive" and bool(self.model.exits) and not vectors
        check = self.guard.draw(len(valid), truncation_side) if adaptive and guarded else None
        options = JobOptions(priority, adaptive, truncation_side)
        return self.pipeline.submit(valid, options, vectors=vectors, inspect=check)

    def results(self, scores: Scores, top_k: int = DEFAULT_TOP_K) -> list[Result]:
        """Turn what `score` or `submit` gave into results, and show them to the observers.

        For texts that are not live traffic, call `postprocessor.results`, which nothing observes.
        """
        check_integer("top_k", top_k)
        results = self.postprocessor.results(scores, top_k)
        for observe in self._observers:
            observe(scores, results)
        return results

    def submit_ranking(self, texts: Iterable[Text], k: int | None, strategy: Strategy, depth: Depth) -> Future[Scores]:
        """Do the first half of `rank` without waiting. Pass the future's value to `ranked`."""
        self.task.require_head()
        check_request(strategy, k)
        check_choice("depth", depth, DEPTHS)
        # A pool of texts is not live traffic, so it obeys the guard without entering its sample.
        return self.submit(texts, self.guard.depth(depth), vectors=needs_vectors(strategy), guarded=False)

    def ranked(
        self, scores: Scores, k: int | None, strategy: Strategy, top_k: int, seed: int | None
    ) -> Iterator[Ranked]:
        """Do the second half of `rank`, holding few results at a time. A ranking is not shown to the observers."""
        pool = self.pool(scores)
        picked = select(pool, k, strategy, np.random.default_rng(seed))
        for part in scores.parts(len(picked)):
            rows = picked[part]
            results = self.postprocessor.results(scores[rows], top_k)
            for result, row, entropy in zip(results, rows.tolist(), pool.entropies[rows].tolist(), strict=True):
                fields = {name: getattr(result, name) for name in Result.__slots__}
                yield Ranked(**fields, index=row, entropy=entropy)

    def pool(self, scores: Scores) -> Pool:
        """Return scored texts as the selection strategies read them."""
        probabilities, margins = self.postprocessor.calibrate(scores)
        return Pool(margins, self.task.entropies(probabilities), scores.vectors)

    def close(self) -> None:
        """Finish the work in hand and stop the threads, unless they are shared. Garbage collection does the same."""
        if self._close_scheduler:
            self._close_scheduler()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by reference: the other process loads the same folder, which must hold the same version."""
        return _unpickle, (self.bundle.path, self.version, self._options)


def _unpickle(folder: Path, version: str, options: dict[str, Any]) -> Classifier:
    classifier = Classifier(folder, **options)
    if classifier.version != version:
        classifier.close()
        raise ModelError(
            f"This Classifier was pickled as version {version}, but {folder} now holds {classifier.version}. "
            "Put the earlier bundle back, or load the folder and pickle it again."
        )
    return classifier


def _wait(future: Future[Scores]) -> Scores:
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, the workers must not carry on
