"""Which draws of the audit sample may judge a model: none whose text trained it, and no biased remainder."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from affineur.annotation.store.labels import CURRENT
from affineur.annotation.store.queue import Row, Transaction
from affineur.annotation.store.tables import answers, draws, failures, scores, texts

MAX_SPOILT_SHARE = 0.02  # of the draws; it bounds the bias of an accuracy


def answered(turn: Transaction) -> Sequence[Row]:
    """Return the draws that count and have a label, from the oldest, once the queue's model has read their texts.

    `logits` is null if the model failed. `taught_id` and `taught_at` are those of the text's first active label.
    """
    earlier = answers.alias()
    active = (earlier.c.text_id == texts.c.id) & (earlier.c.origin == "active") & (earlier.c.kind != "skip")
    taught_id = sa.select(sa.func.min(earlier.c.id)).where(active).scalar_subquery().label("taught_id")
    taught_at = sa.select(sa.func.min(earlier.c.at)).where(active).scalar_subquery().label("taught_at")
    source = draws.join(CURRENT, texts.c.id == draws.c.text_id)
    for table in (scores, failures):
        source = source.outerjoin(table, (table.c.text_id == texts.c.id) & (table.c.model_id == turn.state.model_id))
    columns = (draws.c.text_id, draws.c.at, answers.c.labels, scores.c.logits, scores.c.learnt, taught_id, taught_at)
    read = scores.c.text_id.is_not(None) | failures.c.text_id.is_not(None)
    query = sa.select(*columns).select_from(source).where(draws.c.queue_id == turn.queue_id, draws.c.taken, read)
    return turn.rows(query.order_by(draws.c.id))


def fair(drawn: Sequence[Row], last_answer: float) -> list[Row]:
    """Return the draws that may judge a model which could learn the active labels up to the id `last_answer`.

    A draw is spoilt if its text was given such a label after it was drawn, which takes a label by id. People label
    mistakes that way, so the draws around it have lost their hard texts. Only the latest period in which next to
    none is spoilt is kept. A repeat of a text that already had its label spoils nothing, and is only left out.
    """
    taught = np.array([row.taught_id is not None and row.taught_id <= last_answer for row in drawn], bool)
    spoilt = taught & np.array([row.taught_at is not None and row.taught_at >= row.at for row in drawn], bool)
    spoilt_since = np.cumsum(spoilt[::-1])[::-1]
    drawn_since = np.arange(len(drawn), 0, -1)
    starts = np.flatnonzero(spoilt_since <= MAX_SPOILT_SHARE * drawn_since)
    start = starts[0] if len(starts) else len(drawn)
    return [drawn[at] for at in range(start, len(drawn)) if not taught[at] and not drawn[at].learnt]
