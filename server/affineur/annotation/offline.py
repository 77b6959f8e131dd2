"""A queue as commands and other programs use it, with no server and no loaded model.

    with open_queue(db, name, "read") as queue:
        examples = queue.examples("active")

This imports SQLAlchemy, which is slow. A command should import it only when it runs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from affineur.annotation import transfer
from affineur.annotation.label_list import LabelList
from affineur.annotation.options import locate
from affineur.annotation.records import Erasure, Intake, Item, Origin, Stats, as_arrivals, name_problem
from affineur.annotation.stats import read_stats
from affineur.annotation.store import drawing, erasure, intake, joining, labels, models, relabelling
from affineur.annotation.store.database import Database
from affineur.annotation.store.queue import Queue
from affineur.bundle import Bundle
from affineur.errors import InputError
from affineur.files import read_texts
from affineur.text.validation import text_problem
from affineur.types import Columns, Device, Examples, Text

Access = Literal["read", "write", "create"]
"""`create` also writes, and is the only one that makes a database or a queue."""


class OfflineQueue:
    """One queue of an open database. Servers may use it at the same time.

    Attributes:
        name: The queue's name, as `--queue` takes it.
        database_name: Where it is, without any password.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.name = queue.name
        self.database_name = queue.database.name

    def stats(self) -> Stats:
        """Return the progress of annotation, and what the audit sample says of the model."""
        with self._queue.reading() as transaction:
            return read_stats(transaction)

    def set_capacity(self, capacity: int) -> None:
        """Set how many unlabelled texts the pool may hold from now on."""
        with self._queue.writing() as transaction:
            transaction.set(capacity=capacity)

    def label_list(self) -> LabelList:
        """Return the labels that annotators choose from, their former names, and whether the task is multi-label."""
        with self._queue.reading() as transaction:
            return transaction.labels

    def relabel(self, change: Callable[[LabelList], LabelList]) -> LabelList:
        """Apply a change to the list of labels, and return the new list. If `change` raises, nothing changes."""
        with self._queue.writing() as transaction:
            return relabelling.relabel(transaction, change)

    def examples(self, origin: Origin, none_label: str | None = None) -> Examples:
        """Return the labelled texts of one origin, as a model learns them and under the labels' present names.

        In a single-label queue, the texts answered "none of these" come under `none_label`, or are left out without
        one. In a multi-label queue they always come, with no label.
        """
        return labels.examples(self._queue, origin, none_label)

    def unlabelled_texts(self, size: int, seed: int = 0) -> list[Text]:
        """Return a random sample of at most `size` texts that have no label, as they were added.

        Texts that were drawn for the audit are left out, whether or not they have been handed out. The same pool and
        seed give the same list, and a small change to the pool changes little of it.
        """
        return drawing.unlabelled_texts(self._queue, size, seed)

    def sampled_texts(self, size: int) -> list[Text]:
        """Return at most `size` texts of the audit sample, which is a random sample of all that arrived."""
        return drawing.sampled_texts(self._queue, size)

    def add_texts(self, texts: Iterable[Text]) -> Intake:
        """Add texts to the pool, under ids made from them. A server scores them later."""
        with self._queue.writing() as transaction:
            return intake.add(transaction, list(as_arrivals(map(Item, texts))))

    def add_file(self, path: Path, columns: Columns) -> transfer.AddedFile:
        """Add a file's texts to the pool. Columns that are not named are the model's own, or the usual ones."""
        return transfer.add_file(self._queue, path, columns)

    def read_file(self, path: Path, columns: Columns) -> list[Text]:
        """Return a file's texts as `add_file` would store them."""
        with self._queue.reading() as transaction:
            training_columns = models.file_columns(transaction)
        return read_texts(path, columns, remembered=training_columns)

    def export_file(self, path: Path, origin: Origin | None, *, unmatched: bool = False) -> transfer.ExportedFile:
        """Write the labelled texts of an origin, or of both. `unmatched` writes those that no label fits instead."""
        return transfer.export_file(self._queue, path, origin, unmatched=unmatched)

    def register(self, bundle: Bundle, device: Device) -> None:
        """Record that a bundle belongs to this queue, so that its server joins it even if the labels have changed."""
        with self._queue.writing() as transaction:
            models.register(transaction, bundle, device)


@contextmanager
def open_queue(
    db: str | None, name: str | None, access: Access, bundle: Bundle | None = None
) -> Iterator[OfflineQueue]:
    """Open a queue for the length of a block.

    Args:
        db: The value of `--db`. By default, the SQLite file in the user's data folder.
        name: The value of `--queue`. By default, the only queue, or the only one that `bundle` has served.
        access: What the caller will do.
        bundle: Chooses the queue when there is no name.
    """
    with closing(_open_database(db, access)) as database:
        yield OfflineQueue(joining.find(database, name, create=access == "create", bundle=bundle))


def erase(db: str | None, name: str | None, ids: Sequence[str], texts: Sequence[Text]) -> Erasure:
    """Delete texts from every queue of a database.

    The ids are those of the queue called `name`. Without a name, an id counts if it names one text in all the queues.
    """
    for id_ in ids:
        if problem := name_problem(id_):
            raise InputError(f"An id {problem}. Nothing was erased.")
    for text in texts:
        if problem := text_problem(text):
            raise InputError(f"A text to erase {problem}. Nothing was erased.")
    with closing(_open_database(db, "write")) as database:
        queue_id = joining.find(database, name).id if name else None
        return erasure.erase(database, queue_id, ids, texts)


def _open_database(db: str | None, access: Access) -> Database:
    location = locate(db)
    if access == "write":
        Database(location, read_only=True).close()  # a mistyped --db must not create a database
    return Database(location, read_only=access == "read")
