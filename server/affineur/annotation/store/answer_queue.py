"""Which queue an answer is for. A server may have changed model, and so queue, since it handed the text out."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from affineur.annotation.records import Answer, Receipt
from affineur.annotation.store import answering
from affineur.annotation.store.queue import DbRow, Queue, Transaction, writing_all
from affineur.annotation.store.tables import handouts, items, queues


def record(
    queue: Queue, annotator: str, given: Sequence[Answer], *, served_before: Collection[int], lease_seconds: float
) -> Receipt:
    """Store answers, all of them or none, each in the queue that handed its text out.

    `queue` is the server's present one, and `served_before` holds the ids of all those that it has served.
    """
    with queue.writing() as transaction:
        by_queue = _by_queue(transaction, annotator, given, served_before)
        if by_queue.keys() <= {queue.id}:
            return answering.record(transaction, annotator, by_queue[queue.id], lease_seconds)
    total = Receipt()
    with writing_all(queue.database) as transactions:
        for transaction in transactions:
            receipt = answering.record(transaction, annotator, by_queue[transaction.queue_id], lease_seconds)
            total.recorded += receipt.recorded
            total.superseded += receipt.superseded
            total.lost += receipt.lost
    return total


def _by_queue(
    transaction: Transaction, annotator: str, given: Sequence[Answer], served_before: Collection[int]
) -> defaultdict[int, dict[int, Answer]]:
    """Return each queue's answers, by their positions in the request.

    An answer goes to another queue that handed its id out, if this queue lacks the id. Queues may use one id for
    different texts, so if both have it, the other queue must be waiting for the answer, and one of these must hold:

    - this server handed the text out there, before it changed model;
    - the answer has a label that this queue lacks.
    """
    handed = _handouts(transaction, annotator, [answer.id for answer in given])
    handed_here = {row.id for row in handed if row.queue_id == transaction.queue_id}
    handed_elsewhere = {row.id: row for row in handed if row.queue_id != transaction.queue_id}
    also_here = transaction.texts_by_id(list(handed_elsewhere))

    def belongs_to(other: DbRow, answer: Answer) -> bool:
        if answer.id not in also_here:
            return True
        if not other.awaited and answer.kind != "undo":
            return False
        handed_before_swap = other.queue_id in served_before and answer.id not in handed_here
        return handed_before_swap or bool(transaction.labels.unknown(answer.labels))

    by_queue = defaultdict[int, dict[int, Answer]](dict)
    for position, answer in enumerate(given):
        other = handed_elsewhere.get(answer.id)
        queue_id = other.queue_id if other is not None and belongs_to(other, answer) else transaction.queue_id
        by_queue[queue_id][position] = answer
    return by_queue


def _handouts(transaction: Transaction, annotator: str, ids: Sequence[str]) -> Sequence[DbRow]:
    """Return where an annotator was handed these ids, in any queue. Awaited ones, then later queues, come last."""
    source = items.join(handouts, handouts.c.text_id == items.c.text_id)
    query = sa.select(items.c.id, items.c.queue_id, handouts.c.awaited).select_from(source)
    any_queue = items.c.queue_id.in_(sa.select(queues.c.id))  # always true, but it lets the primary key serve
    query = query.where(any_queue, items.c.id.in_(ids), handouts.c.annotator == annotator)
    return transaction.rows(query.order_by(handouts.c.awaited, items.c.queue_id))
