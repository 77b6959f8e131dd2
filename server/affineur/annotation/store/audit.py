"""Which draws of the audit sample may judge a model: none whose text trained it, and no biased remainder."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from affineur.annotation.store.labels import LABELLED
from affineur.annotation.store.queue import DbRow, Transaction
from affineur.annotation.store.tables import answers, draws, failures, scores, texts

MAX_DIVERTED_SHARE = 0.02  # of the draws; it bounds the bias of an accuracy


def count_unanswered(transaction: Transaction) -> int:
    """Count the draws that were handed out and have no label."""
    in_queue = draws.c.queue_id == transaction.queue_id
    return transaction.count(draws.join(texts), in_queue, draws.c.taken, texts.c.answer_id.is_(None))


def answered(transaction: Transaction) -> Sequence[DbRow]:
    """Return the taken draws that have a label, and whose texts the queue's model has been run on. Oldest first.

    Each row has the draw's `text_id` and `at`, the answer's `labels`, and the score's `logits` and `learnt`, which are
    null if the model failed. `active_id` and `active_at` are those of the text's first active label, if it has one.
    """
    earlier = answers.alias()
    active = (earlier.c.text_id == texts.c.id) & (earlier.c.origin == "active") & (earlier.c.kind != "skip")
    source = draws.join(LABELLED, texts.c.id == draws.c.text_id)
    for table in (scores, failures):
        of_model = (table.c.text_id == texts.c.id) & (table.c.model_id == transaction.state.model_id)
        source = source.outerjoin(table, of_model)
    query = sa.select(
        draws.c.text_id,
        draws.c.at,
        answers.c.labels,
        scores.c.logits,
        scores.c.learnt,
        sa.select(sa.func.min(earlier.c.id)).where(active).scalar_subquery().label("active_id"),
        sa.select(sa.func.min(earlier.c.at)).where(active).scalar_subquery().label("active_at"),
    ).select_from(source)
    tried = scores.c.text_id.is_not(None) | failures.c.text_id.is_not(None)
    query = query.where(draws.c.queue_id == transaction.queue_id, draws.c.taken, tried)
    return transaction.rows(query.order_by(draws.c.id))


def unbiased(drawn: Sequence[DbRow], last_answer: float) -> list[DbRow]:
    """Return the draws of `answered` that may judge a model which could learn active labels up to `last_answer`.

    A draw whose text may have trained the model is left out. That is harmless if the text had its label before it was
    drawn. But if somebody labelled it by id afterwards, the draw was diverted from the sample to training. People
    label mistakes that way, so the draws around it have lost their hard texts, and would flatter the model. Only the
    longest recent period in which next to no draw was diverted is kept.
    """
    trainable = np.array([row.active_id is not None and row.active_id <= last_answer for row in drawn], bool)
    labelled_later = np.array([row.active_at is not None and row.active_at >= row.at for row in drawn], bool)
    diverted_since = np.cumsum((trainable & labelled_later)[::-1])[::-1]
    drawn_since = np.arange(len(drawn), 0, -1)
    clean_starts = np.flatnonzero(diverted_since <= MAX_DIVERTED_SHARE * drawn_since)
    if not len(clean_starts):
        return []
    period = range(clean_starts[0], len(drawn))
    return [drawn[index] for index in period if not trainable[index] and not drawn[index].learnt]
