"""Filling an annotation queue quickly, with made-up texts and scores, so that it can be timed at any size."""

import time
from contextlib import closing
from pathlib import Path

import numpy as np

from affineur.active.ngrams import Ngrams, hash_ngrams
from affineur.annotation.options import locate
from affineur.annotation.ranking import Ranker
from affineur.annotation.records import Item, as_arrivals
from affineur.annotation.store import intake, joining, scoring
from affineur.annotation.store.database import Database
from affineur.classifier import Classifier
from affineur.files import read_texts
from affineur.types import Floats
from affineur_export.demo import SAMPLE_TICKETS

QUEUE = "benchmark"  # by name, so that synthetic texts never join a real queue
CHUNK = 10_000  # texts in a transaction
TOPICS = 300  # clusters of vectors


def fill_pool(bundle: Path, db: str, size: int, length: int) -> float:
    """Bring the queue named `QUEUE` up to `size` pending texts. Return the seconds that its shortlist took to build.

    Each text is `length` random words of the sample tickets. The model does not run on them: their logits and vectors
    are random too, and have the bundle's sizes.
    """
    with Classifier(bundle) as classifier:
        hidden = classifier.embed(["merci"]).shape[1]
    rng = np.random.default_rng()
    words = " ".join(map(str, read_texts(SAMPLE_TICKETS))).split()
    topics = np.random.default_rng(0).standard_normal((TOPICS, hidden), np.float32)  # the same for a later call
    with closing(Database(locate(db))) as database:
        queue = joining.join(database, classifier.bundle, name=QUEUE)
        while True:
            with queue.writing() as transaction:
                count = min(CHUNK, size - transaction.state.pending)
                if count <= 0:
                    break
                transaction.set(capacity=size)
                intake.add(transaction, list(as_arrivals(_random_items(words, count, length, rng))))
                rows, scored_to = scoring.next_to_score(transaction, count)
                ngrams = hash_ngrams([row.text for row in rows], cleaning=0)
                scored = _random_scores(topics, ngrams, len(classifier.labels), rng)
                scoring.store(transaction, classifier.bundle, [row.id for row in rows], scored)
                transaction.set(scored_to=scored_to)
        began = time.perf_counter()
        Ranker().rebuild(queue, rng)
        return time.perf_counter() - began


def _random_items(words: list[str], count: int, length: int, rng: np.random.Generator) -> list[Item]:
    drawn = rng.integers(len(words), size=(count, length)).tolist()
    return [Item(" ".join(words[number] for number in numbers)) for numbers in drawn]


def _random_scores(topics: Floats, ngrams: Ngrams, classes: int, rng: np.random.Generator) -> scoring.Scored:
    count = len(ngrams)
    centres = topics[rng.integers(len(topics), size=count)]
    vectors = centres + rng.standard_normal(centres.shape, np.float32)
    logits = 4 * rng.standard_normal((count, classes))
    return scoring.Scored(range(count), logits, vectors, ngrams, learnt=np.zeros(count, bool))
