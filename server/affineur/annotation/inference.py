"""Running the model on the pool's texts, so that one on which it fails holds up no other."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait

import numpy as np

from affineur.annotation.store.leader import RENEW_SECONDS
from affineur.annotation.store.scoring import Scored
from affineur.bundle import PROBES
from affineur.classifier import Classifier
from affineur.engine.job import Priority
from affineur.engine.scores import Scores
from affineur.errors import InferenceError, InputError
from affineur.types import Text


def score(
    classifier: Classifier, texts: Sequence[Text], priority: Priority, while_waiting: Callable[[], object] | None = None
) -> Scored:
    """Score texts at full depth. This raises only if the model is busy, or fails on any text."""
    with_vectors = classifier.model.gives_vectors

    def run(part: Sequence[Text]) -> Scores:
        work = classifier.submit(part, vectors=with_vectors, priority=priority)
        while while_waiting and not wait([work], RENEW_SECONDS).done:
            while_waiting()
        return work.result()

    parts = list(_around_failures(run, texts, range(len(texts))))
    vectors = [scores.vectors for _, scores in parts if scores.vectors is not None]
    rows = [row for part, _ in parts for row in part]
    return Scored(
        rows=rows,
        logits=np.concatenate([scores.logits for _, scores in parts]) if parts else np.empty((0, 0)),
        vectors=np.concatenate(vectors) if vectors else None,
        learnt=classifier.bundle.has_learnt(texts[row] for row in rows),
    )


def _around_failures(
    run: Callable[[Sequence[Text]], Scores], texts: Sequence[Text], rows: range
) -> Iterator[tuple[range, Scores]]:
    """Yield the scores of these rows. A part that fails is halved, until the texts at fault are alone."""
    try:
        yield rows, run(texts[rows.start : rows.stop])
    except (InferenceError, InputError):
        if len(rows) > 1:
            middle = len(rows) // 2
            yield from _around_failures(run, texts, rows[:middle])
            yield from _around_failures(run, texts, rows[middle:])
        else:
            run(PROBES[:1])  # raises if the model is at fault, and not the text
