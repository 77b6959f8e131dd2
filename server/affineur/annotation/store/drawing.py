"""Drawing texts of the pool at random. What learns from them never gets the audit sample, which stays a fair test."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from affineur.annotation.store.database import batches
from affineur.annotation.store.queue import DbRow, Queue, Transaction, text_of
from affineur.annotation.store.sample import SAMPLED
from affineur.annotation.store.tables import draws, texts
from affineur.types import Text


def draw(
    transaction: Transaction, query: sa.Select[*tuple[Any, ...]], size: int, rng: np.random.Generator
) -> Sequence[DbRow]:
    """Return up to `size` random rows of a query on `texts`.

    Digests are uniform, so a run of them from a random start is a random sample, and their index gives it without a
    scan.
    """
    query = query.where(texts.c.queue_id == transaction.queue_id, ~SAMPLED).order_by(texts.c.digest)
    start = rng.bytes(16)
    drawn: list[DbRow] = []
    for side in (texts.c.digest >= start, texts.c.digest < start):
        drawn += transaction.rows(query.where(side).limit(size - len(drawn)))
    return drawn


def unlabelled_texts(queue: Queue, size: int, seed: int) -> list[Text]:
    """Return up to `size` random texts that have no label. Each page of them is read in its own transaction."""
    unlabelled = sa.select(texts.c.id).where(texts.c.answer_id.is_(None))
    with queue.reading() as transaction:
        drawn = draw(transaction, unlabelled, size, np.random.default_rng(seed))
    return _read(queue, [row.id for row in drawn])


def sampled_texts(queue: Queue, size: int) -> list[Text]:
    """Return the audit sample's texts, with or without a label: those of its `size` latest draws."""
    latest = sa.select(draws.c.text_id).where(draws.c.queue_id == queue.id).order_by(draws.c.at.desc()).limit(size)
    with queue.reading() as transaction:
        text_ids = transaction.values(latest)
    return _read(queue, list(dict.fromkeys(text_ids)))


def _read(queue: Queue, text_ids: list[int]) -> list[Text]:
    query = sa.select(texts.c.text, texts.c.text_pair).order_by(texts.c.digest)
    found: list[Text] = []
    for page in batches(text_ids):
        with queue.reading() as transaction:
            found += map(text_of, transaction.rows(query.where(texts.c.id.in_(page))))
    return found
