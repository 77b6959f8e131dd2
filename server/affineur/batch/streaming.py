"""A file's way through a model, a chunk at a time: the next chunk is read, and the last written, during inference."""

import itertools
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import TaskID

from affineur.active.strategies import Pool
from affineur.classifier import Classifier
from affineur.console import note, plural, progress_bar
from affineur.engine.scores import Scores
from affineur.errors import InputError
from affineur.files import STANDARD_STREAM, Row, Rows, Write, open_rows, write_rows
from affineur.files.names import listing
from affineur.files.table import row_size
from affineur.types import Columns, Depth, Result

CHUNK_ROWS = 2048
CHUNK_BYTES = 1 << 23
CHUNKS_AHEAD = 2  # in the engine while another is being written, so that it never waits


@dataclass(frozen=True, slots=True)
class Answer:
    row: Row
    result: Result | None = None  # None for a row without a text
    entropy: float | None = None


@dataclass(frozen=True)
class Chunk:
    answers: list[Answer]
    pool: Pool  # of the answers that have a result


class Run:
    """An open input and its output."""

    def __init__(self, classifier: Classifier, rows: Rows, write: Write, added: dict[str, str] | None, ranking: bool):
        """`added` maps our fields to their columns in a file. Standard output has none, and gets whole results."""
        self._classifier, self._rows, self._write, self._added, self._ranking = classifier, rows, write, added, ranking
        self._pending: deque[tuple[list[Row], Future[Scores]]] = deque()
        self._bar = progress_bar()
        self.classified = self.written = self.flagged = 0
        self.problems = Counter[str]()

    def chunks(self, depth: Depth, *, vectors: bool = False) -> Iterator[Chunk]:
        """Answer every row, in order. A file that has no text at all is an error."""
        bar = self._bar
        task = bar.add_task("Ranking" if self._ranking else "Classifying", total=self._rows.total)
        if self._ranking or self._added is not None or not sys.stdout.isatty():  # results would run over the bar
            bar.start()
        for rows in _cut(self._rows):
            texts = [row.text for row in rows if row.text]
            self._pending.append((rows, self._classifier.submit(texts, depth, vectors=vectors)))
            if len(self._pending) > CHUNKS_AHEAD:
                yield self._collect(task)
        while self._pending:
            yield self._collect(task)
        bar.stop()
        if not self.classified:
            raise self._no_text()

    def write(self, answer: Answer) -> None:
        row, result = answer.row, answer.result
        self.written += 1
        self.flagged += bool(result and result.needs_review)
        fields: dict[str, Any] = {name: getattr(result, name, None) for name in Result.__slots__}
        fields["error"] = row.problem
        if self._ranking:
            fields |= {"rank": self.written if result else None, "entropy": answer.entropy}
        if self._added is None:
            fields["top"] = [{"label": each.label, "probability": each.probability} for each in fields["top"] or ()]
            self._write({"index": row.index, "id": row.id, **fields, "input": row.cells})
        else:
            fields["runner_up"] = result.top[1].label if result and len(result.top) > 1 else None
            self._write({**row.cells, **{column: fields[name] for name, column in self._added.items()}})

    def close(self) -> None:
        self._bar.stop()
        for _, future in self._pending:
            future.cancel()

    def _no_text(self) -> InputError:
        rows = self._rows
        if not self.problems:
            return InputError(f"{rows.source} has no rows, so nothing was classified. Check the export.")
        available = listing([*rows.names, *rows.finder.table.nested])
        return InputError(
            f"{rows.source} holds no text in {listing(rows.columns.text)}: {' or '.join(self.problems)}. "
            f"Its columns are {available}. Name another with --text-column."
        )

    def _collect(self, task: TaskID) -> Chunk:
        rows, future = self._pending[0]
        scores = future.result()
        self._pending.popleft()
        self._bar.advance(task, len(rows))
        pool = self._classifier.pool(scores)
        results = zip(self._classifier.results(scores), pool.entropies.tolist(), strict=True)
        self.classified += len(pool.margins)
        self.problems.update(row.problem for row in rows if row.problem)
        return Chunk([Answer(row, *next(results)) if row.text else Answer(row) for row in rows], pool)


@contextmanager
def open_run(
    classifier: Classifier, file: Path, columns: Columns, out: Path | None, *, ranking: bool = False
) -> Iterator[Run]:
    """Open both ends, so that a fault in either shows before any inference, and sum up at the end."""
    classifier.task.require_head()
    out = out or STANDARD_STREAM
    printed = out == STANDARD_STREAM
    if not printed and out.exists() and file.exists() and out.samefile(file):
        raise InputError(f"--out would replace the input, {file}. Give another name.")
    with open_rows(file, columns, remembered=classifier.manifest.columns) as rows:
        added = _added_columns(rows.names, classifier.task.multi_label, ranking)
        with write_rows(out, [*rows.names, *added.values()], rows.layout) as write:
            run = Run(classifier, rows, write, None if printed else added, ranking)
            with closing(run):
                yield run
    for problem, count in run.problems.items():
        note(f"{rows.source}: {count:,} of its rows got no label, because {problem}.")
    if not printed:
        note(f"Wrote {plural(run.written, 'row')} to {out}; {plural(run.flagged, 'needs', 'need')} review.")


def _added_columns(taken: list[str], multi_label: bool, ranking: bool) -> dict[str, str]:
    """Name our columns so that none looks like true labels. If the input has any of them, all get a number."""
    label = "labels" if multi_label else "label"
    others = ["probability", *([] if multi_label else ["runner_up"]), "margin", "needs_review", "truncated", "error"]
    added = {label: f"predicted_{label}"} | {name: name for name in (*others, *(["rank", "entropy"] * ranking))}
    used = {name.casefold() for name in taken}
    suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    suffix = next(suffix for suffix in suffixes if used.isdisjoint(column + suffix for column in added.values()))
    return {name: column + suffix for name, column in added.items()}


def _cut(rows: Iterable[Row]) -> Iterator[list[Row]]:
    chunk: list[Row] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += row_size(row.cells)
        if len(chunk) == CHUNK_ROWS or size > CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
