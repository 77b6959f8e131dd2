"""A file's way through a model, a chunk at a time: the next chunk is read, and the last written, during inference."""

import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from affineur.active.strategies import Pool
from affineur.batch.output import ClassifiedRow, ResultWriter, open_results
from affineur.classifier import Classifier
from affineur.console import listing, note, plural, progress_bar
from affineur.engine.scores import Scores
from affineur.errors import InputError
from affineur.files import STANDARD_STREAM, Row, Rows, open_rows
from affineur.files.table import row_size
from affineur.types import Columns, Depth

CHUNK_ROWS = 2048
CHUNK_BYTES = 1 << 23
CHUNKS_AHEAD = 2  # in the engine while another is being written, so that it never waits


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a file. `pool` describes those that have a result, in order, for a selection strategy."""

    rows: list[ClassifiedRow]
    pool: Pool


class FileClassifier:
    """Classifies the rows of one open file. `open_files` makes one.

    Attributes:
        problems: How many of the rows so far had no text, by reason.
    """

    def __init__(self, classifier: Classifier, rows: Rows, *, activity: str, show_progress: bool) -> None:
        self.problems = Counter[str]()
        self._classifier = classifier
        self._rows = rows
        self._classified = 0
        self._in_flight: deque[tuple[list[Row], Future[Scores]]] = deque()
        self._show_progress = show_progress
        self._bar = progress_bar()
        self._bar_task = self._bar.add_task(activity, total=rows.total)

    def chunks(self, depth: Depth, *, vectors: bool = False) -> Iterator[Chunk]:
        """Yield every row with its result, in order. A file that has no text at all is an `InputError`.

        With `vectors`, each chunk's pool has the texts' vectors too.
        """
        if self._show_progress:
            self._bar.start()
        for rows in _in_chunks(self._rows):
            texts = [row.text for row in rows if row.text]
            self._in_flight.append((rows, self._classifier.submit(texts, depth, vectors=vectors)))
            if len(self._in_flight) > CHUNKS_AHEAD:
                yield self._wait_for_oldest()
        while self._in_flight:
            yield self._wait_for_oldest()
        self._bar.stop()
        if not self._classified:
            raise self._nothing_classified()

    def close(self) -> None:
        """Remove the progress bar, and cancel the chunks that are still in the engine."""
        self._bar.stop()
        for _, future in self._in_flight:
            future.cancel()

    def _wait_for_oldest(self) -> Chunk:
        rows, future = self._in_flight[0]
        scores = future.result()
        self._in_flight.popleft()  # only now, so that `close` cancels it after Ctrl-C
        self._bar.advance(self._bar_task, len(rows))
        self._classified += len(scores.texts)
        self.problems.update(row.problem for row in rows if row.problem)
        pool = self._classifier.pool(scores)
        results = iter(self._classifier.results(scores))
        entropies = iter(pool.entropies.tolist())
        classified = [
            ClassifiedRow(row, next(results), next(entropies)) if row.text else ClassifiedRow(row) for row in rows
        ]
        return Chunk(classified, pool)

    def _nothing_classified(self) -> InputError:
        rows = self._rows
        if not self.problems:
            return InputError(f"{rows.file_name} has no rows, so nothing was classified. Check the export.")
        if rows.finder.table.is_mail:
            return InputError(f"{rows.file_name} holds no message that can be read: {' or '.join(self.problems)}.")
        return InputError(
            f"{rows.file_name} holds no text in {listing(rows.columns.text)}: {' or '.join(self.problems)}. "
            f"Its columns are {listing(rows.finder.table.all_names)}. Name another with --text-column."
        )


@contextmanager
def open_files(
    classifier: Classifier, file: Path, columns: Columns, out: Path | None, *, ranking: bool = False
) -> Iterator[tuple[FileClassifier, ResultWriter]]:
    """Open the input and the output, so that a problem with either shows before any inference. Notes sum up at the end.

        with open_files(classifier, file, columns, out) as (reader, writer):
            for chunk in reader.chunks("adaptive"):
                for row in chunk.rows:
                    writer.write(row)

    Without `out`, results go to standard output. A `ranking` also writes each row's rank and entropy.
    """
    classifier.task.require_head()
    out = out or STANDARD_STREAM
    printed = out == STANDARD_STREAM
    if not printed and out.exists() and file.exists() and out.samefile(file):
        raise InputError(f"--out would replace the input, {file}. Give another name.")
    results_would_cover_bar = printed and not ranking and sys.stdout.isatty()
    activity = "Ranking" if ranking else "Classifying"
    with (
        open_rows(file, columns, remembered=classifier.manifest.columns) as rows,
        open_results(out, rows, classifier.task, ranking=ranking) as writer,
    ):
        reader = FileClassifier(classifier, rows, activity=activity, show_progress=not results_would_cover_bar)
        with closing(reader):
            yield reader, writer
    for problem, count in reader.problems.items():
        note(f"{rows.file_name}: {plural(count, 'row')} got no label, because {problem}.")
    if not printed:
        note(f"Wrote {plural(writer.written, 'row')} to {out}; {plural(writer.flagged, 'needs', 'need')} review.")
        if writer.reasons:
            by_reason = ", ".join(f"{count:,} {reason}" for reason, count in writer.reasons.most_common())
            note(f"Reasons for review: {by_reason}.")


def _in_chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    chunk: list[Row] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += row_size(row.cells)
        if len(chunk) == CHUNK_ROWS or size > CHUNK_BYTES:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk
