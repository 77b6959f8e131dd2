"""Which queue an answer is for. A server may have changed model, and so queue, since it handed the text out."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from affineur.annotation.records import Answer, Receipt
from affineur.annotation.store import labels
from affineur.annotation.store.queue import Queue, Transaction, writing_all
from affineur.annotation.store.tables import handouts, items, queues


def record(
    queue: Queue, served_before: Collection[int], annotator: str, given: Sequence[Answer], lease_seconds: float
) -> Receipt:
    """Store answers, all of them or none, each in the queue that handed its text out."""
    with queue.writing() as turn:
        routes = _routes(turn, served_before, annotator, given)
        if routes.keys() <= {queue.id}:
            return labels.record(turn, annotator, routes[queue.id], lease_seconds)
    with writing_all(queue.database) as turns:
        receipts = [labels.record(turn, annotator, routes[turn.queue_id], lease_seconds) for turn in turns]
    return Receipt(
        recorded=sum(receipt.recorded for receipt in receipts),
        superseded=[id_ for receipt in receipts for id_ in receipt.superseded],
        lost=[id_ for receipt in receipts for id_ in receipt.lost],
    )


def _routes(
    turn: Transaction, served_before: Collection[int], annotator: str, given: Sequence[Answer]
) -> defaultdict[int, dict[int, Answer]]:
    """Return each queue's answers, by their place in the request.

    Queues may use one id for different texts. So an answer to an id that this queue has goes elsewhere only if it is
    awaited there, and has a label that this queue lacks or is for a text that this server handed out before a swap.
    """
    source = items.join(handouts, handouts.c.text_id == items.c.text_id)
    query = sa.select(items.c.id, items.c.queue_id, handouts.c.awaited).select_from(source)
    any_queue = items.c.queue_id.in_(sa.select(queues.c.id))  # so that the primary key serves
    query = query.where(any_queue, items.c.id.in_([answer.id for answer in given]), handouts.c.annotator == annotator)
    handed = turn.rows(query.order_by(handouts.c.awaited, items.c.queue_id))
    handed_here = {row.id for row in handed if row.queue_id == turn.queue_id}
    elsewhere = {row.id: row for row in handed if row.queue_id != turn.queue_id}
    present = turn.texts_by_id(list(elsewhere))

    def queue_of(answer: Answer) -> int:
        other = elsewhere.get(answer.id)
        if other is None:
            return turn.queue_id
        expected = other.awaited or answer.kind == "undo"
        foreign_label = not set(turn.labels.currents(answer.labels)) <= set(turn.state.labels)
        handed_before = other.queue_id in served_before and answer.id not in handed_here
        leaves = answer.id not in present or (expected and (foreign_label or handed_before))
        return int(other.queue_id) if leaves else turn.queue_id

    routes = defaultdict[int, dict[int, Answer]](dict)
    for at, answer in enumerate(given):
        routes[queue_of(answer)][at] = answer
    return routes
