"""The one place where logits become results: for Python, HTTP, files and export's checks."""

import os
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from affineur.arguments import check_choice, check_integer
from affineur.arrays import Floats
from affineur.bundle import MANIFEST, Bundle, read_bundle
from affineur.calibration import temperature_table
from affineur.choices import DEFAULT_TOP_K, DEPTHS, Depth, Device
from affineur.engine.batcher import Batcher, Load
from affineur.engine.cpu import available_threads
from affineur.engine.job import Job, Priority
from affineur.engine.model import Model
from affineur.errors import InputError, ModelError
from affineur.probabilities import decide, entropies, weigh
from affineur.results import Candidate, Ranked, Result
from affineur.scores import Scores
from affineur.selection import Pool, Strategy, check_request, needs_vectors, select
from affineur.texts import Text, checked_texts

INTERACTIVE_TEXTS = 16  # a request of more texts lets smaller ones go first


class Classifier:
    """A loaded bundle. Any number of threads may call it, and their texts share batches."""

    def __init__(
        self,
        bundle: str | os.PathLike[str] | Bundle,
        device: Device = "cpu",
        threads: int | None = None,
        *,
        max_queue: int | None = None,
    ) -> None:
        check_choice("device", device, get_args(Device))
        for name, count in (("threads", threads), ("max_queue", max_queue)):
            if count is not None:
                check_integer(name, count)
        self.device, self._options = device, (device, threads, max_queue)
        self.threads = int(threads or available_threads())
        self.bundle, self.model = _load(bundle, device, self.threads)
        self.manifest, self.version = self.bundle.manifest, self.bundle.version
        self.labels = self.manifest.labels
        self.calibration = self.model.variant.calibration
        self.calibrated = bool(self.calibration.temperatures)
        self.thresholds = np.array(self.manifest.label_thresholds) if self.manifest.task == "multi-label" else None
        self._temperatures = temperature_table(self.calibration.temperatures, self.model.layers)
        self._batcher = Batcher(self.model, 2 if device == "cuda" else self.threads, max_queue)
        self._finalizer = weakref.finalize(self, self._batcher.close)

    def classify(self, texts: Iterable[Text], depth: Depth = "adaptive", top_k: int = DEFAULT_TOP_K) -> list[Result]:
        """Return a result for each text, in order. A text is a string, or a pair of strings."""
        self.require_head()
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
        """Return the `k` texts most worth labelling, or all of them, starting with the most ambiguous."""
        check_integer("top_k", top_k)
        if seed is not None:
            check_integer("seed", seed, minimum=0)
        return self.ranked(_wait(self.submit_ranking(texts, k, strategy, depth)), k, strategy, top_k, seed)

    def embed(self, texts: Iterable[Text]) -> Floats:
        """Return the last layer's [CLS] vectors [texts, hidden]. A bundle with no head gives the tokens' mean."""
        vectors = _wait(self.submit(texts, vectors=True)).vectors
        return np.empty((0, 0), np.float32) if vectors is None else vectors

    def score(self, texts: Iterable[Text], depth: Depth = "full", *, vectors: bool = False) -> Scores:
        """Return raw logits, and vectors if asked."""
        return _wait(self.submit(texts, depth, vectors=vectors))

    def submit(
        self, texts: Iterable[Text], depth: Depth = "full", *, vectors: bool = False, priority: Priority | None = None
    ) -> Future[Scores]:
        """Queue texts without waiting. Vectors exist only at full depth. Cancelling the future drops the work."""
        check_choice("depth", depth, DEPTHS)
        if vectors and "vectors" not in self.model.graphs[-1].outputs:
            raise ModelError("This bundle's graph gives no vectors. Export it again from the PyTorch checkpoint.")
        valid = checked_texts(texts)
        priority = priority or (Priority.INTERACTIVE if len(valid) <= INTERACTIVE_TEXTS else Priority.BULK)
        adaptive = depth == "adaptive" and bool(self.model.exits) and not vectors
        classes = 0 if self.manifest.task == "embedding" else len(self.labels)
        return self._batcher.submit(Job(valid, classes, priority, adaptive, vectors))

    def submit_ranking(self, texts: Iterable[Text], k: int | None, strategy: Strategy, depth: Depth) -> Future[Scores]:
        """Queue texts for `ranked`."""
        self.require_head()
        check_request(strategy, k)
        return self.submit(texts, depth, vectors=needs_vectors(strategy))

    def weigh(self, scores: Scores) -> tuple[Floats, Floats]:
        """Return calibrated probabilities [texts, classes] and margins [texts]."""
        return weigh(scores.logits, self.thresholds, self._temperatures[scores.layers])

    def pool(self, scores: Scores) -> Pool:
        """Return scored texts as the selection strategies read them."""
        probabilities, margins = self.weigh(scores)
        return Pool(margins, entropies(probabilities, self.thresholds is not None), scores.vectors)

    def results(self, scores: Scores, top_k: int = DEFAULT_TOP_K) -> list[Result]:
        """Turn what `score` or `submit` gave into results."""
        check_integer("top_k", top_k)
        probabilities, margins = self.weigh(scores)
        order = (-probabilities).argsort(1, kind="stable")
        best = order[:, :top_k]
        labels = self.labels
        tops = [
            [Candidate(labels[at], chance) for at, chance in zip(row, chances, strict=True)]
            for row, chances in zip(
                best.tolist(), probabilities[np.arange(len(best))[:, None], best].tolist(), strict=True
            )
        ]
        applying: list[list[str] | None] = [None] * len(tops)
        if self.thresholds is not None:
            applies = decide(scores.logits, self.thresholds)
            applying = [[labels[at] for at in row if mine[at]] for row, mine in zip(order, applies, strict=True)]
        cut = self.calibration.review["adaptive" if scores.adaptive else "full"].threshold
        columns = zip(tops, margins.tolist(), scores.truncated.tolist(), scores.layers.tolist(), applying, strict=True)
        return [
            Result(top[0].label, top[0].probability, margin, cut is None or margin < cut, truncated, layers, top, all_)
            for top, margin, truncated, layers, all_ in columns
        ]

    def ranked(
        self, scores: Scores, k: int | None, strategy: Strategy, top_k: int = DEFAULT_TOP_K, seed: int | None = None
    ) -> list[Ranked]:
        return list(self.iter_ranked(scores, k, strategy, top_k, seed))

    def iter_ranked(
        self, scores: Scores, k: int | None, strategy: Strategy, top_k: int, seed: int | None
    ) -> Iterator[Ranked]:
        """Yield what `ranked` returns, holding few results at a time."""
        pool = self.pool(scores)
        picked = select(pool, k, strategy, np.random.default_rng(seed))
        for part in scores.parts(len(picked)):
            rows = picked[part]
            results = self.results(scores[rows], top_k)
            for result, row, entropy in zip(results, rows.tolist(), pool.entropies[rows].tolist(), strict=True):
                yield Ranked(**{name: getattr(result, name) for name in Result.__slots__}, index=row, entropy=entropy)

    def require_head(self) -> None:
        if self.manifest.task == "embedding":
            raise ModelError("This bundle has no trained head: it can only embed texts and choose which to label.")

    @property
    def alive(self) -> bool:
        return self._batcher.alive

    def load(self) -> Load:
        """Return how much work is waiting and running."""
        return self._batcher.load()

    def close(self) -> None:
        """Finish the work in hand and stop the threads. Garbage collection does the same."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by reference: the other process loads the same folder, which must hold the same version."""
        return _unpickle, (self.bundle.path, self.version, *self._options)


def _load(source: str | os.PathLike[str] | Bundle, device: Device, threads: int) -> tuple[Bundle, Model]:
    if isinstance(source, Bundle):
        return source, Model(source, device, threads)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"bundle must be the path of a folder, not a value of type {type(source).__name__}.")
    folder = Path(source)
    before = _identity(folder / MANIFEST)
    bundle = read_bundle(folder)
    model = Model(bundle, device, threads)
    if _identity(folder / MANIFEST) != before:  # or else one model's graphs could answer under another's version
        raise ModelError(f"{folder} changed while it was being read. Try again once it is complete.")
    return bundle, model


def _identity(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _unpickle(folder: Path, version: str, device: Device, threads: int | None, max_queue: int | None) -> Classifier:
    classifier = Classifier(folder, device, threads, max_queue=max_queue)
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
