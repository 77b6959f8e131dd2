"""Running the model on the pool's texts, so that one on which it fails holds up no other."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait

import numpy as np

from affineur.active.ngrams import hash_ngrams
from affineur.annotation.store import scoring
from affineur.annotation.store.leader import RENEW_SECONDS
from affineur.annotation.store.queue import Queue, text_of
from affineur.bundle import PROBES
from affineur.classifier import Classifier
from affineur.engine.job import Priority
from affineur.engine.scores import Scores
from affineur.errors import InferenceError, InputError
from affineur.evaluation.held_out import among
from affineur.types import Text

Heartbeat = Callable[[], object]
"""Is called every few seconds while the model is busy, so that a leader can keep its lease."""


def score_next(
    queue: Queue, classifier: Classifier, count: int, priority: Priority, heartbeat: Heartbeat | None = None
) -> int:
    """Score up to `count` texts that need it, and return how many. Do nothing unless this is the queue's model."""
    with queue.reading() as transaction:
        model = transaction.model
        if model is None or not model.matches(classifier.bundle):
            return 0
        start = transaction.state.scored_to
        rows, reached = scoring.next_to_score(transaction, count)
    if reached > start:
        scored = score(classifier, [text_of(row) for row in rows], priority, heartbeat)
        with queue.writing() as transaction:
            stored = scoring.store(transaction, classifier.bundle, [row.id for row in rows], scored)
            state = transaction.state
            # Meanwhile, another replica may have gone further, or a change of model may have started the pool again.
            if stored and state.model_id == model.id and start <= state.scored_to < reached:
                transaction.set(scored_to=reached)
    return len(rows)


def fill_ngrams(queue: Queue, count: int) -> int:
    """Give n-grams to up to `count` texts that were scored under schema 0001, and return how many."""
    with queue.reading() as transaction:
        rows = scoring.without_ngrams(transaction, count)
    if rows:
        ngrams = hash_ngrams([text_of(row) for row in rows], cleaning=0)  # no bundle of that time cleaned e-mails
        with queue.writing() as transaction:
            scoring.store_ngrams(transaction, [row.id for row in rows], ngrams)
    return len(rows)


def score(
    classifier: Classifier, texts: Sequence[Text], priority: Priority, heartbeat: Heartbeat | None = None
) -> scoring.Scored:
    """Score texts at full depth, less those on which the model fails. Raise if it is overloaded, or fails on all."""

    def run(part: Sequence[Text]) -> Scores:
        future = classifier.submit(part, vectors=classifier.model.gives_vectors, priority=priority)
        while heartbeat and not wait([future], RENEW_SECONDS).done:
            heartbeat()
        return future.result()

    parts = list(_around_failures(run, texts, range(len(texts))))
    rows = [row for part, _ in parts for row in part]
    vectors = [scores.vectors for _, scores in parts if scores.vectors is not None]
    scored_texts = [texts[row] for row in rows]
    manifest = classifier.manifest
    return scoring.Scored(
        rows=rows,
        logits=np.concatenate([scores.logits for _, scores in parts]) if parts else np.empty((0, 0)),
        vectors=np.concatenate(vectors) if vectors else None,
        ngrams=hash_ngrams(scored_texts, manifest.cleaning),
        learnt=among(manifest.provenance.learnt, scored_texts, manifest.cleaning),
    )


def _around_failures(
    run: Callable[[Sequence[Text]], Scores], texts: Sequence[Text], rows: range
) -> Iterator[tuple[range, Scores]]:
    """Yield the scores of these rows. A part that fails is halved, until the texts that cause it are alone."""
    try:
        yield rows, run(texts[rows.start : rows.stop])
    except InferenceError, InputError:
        if len(rows) > 1:
            middle = len(rows) // 2
            yield from _around_failures(run, texts, rows[:middle])
            yield from _around_failures(run, texts, rows[middle:])
        else:
            run(PROBES[:1])  # raises if the cause is the model, and not the text
