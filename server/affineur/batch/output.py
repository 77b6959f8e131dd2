"""What `classify` and `rank` write for each row: added columns in a file, or a whole result on standard output."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from affineur.files import STANDARD_STREAM, Row, Rows, WriteRow, write_rows
from affineur.files.writer import JSON_EXTENSIONS
from affineur.tasks import Task
from affineur.types import Result, ReviewReason


@dataclass(frozen=True, slots=True)
class ClassifiedRow:
    """A row of a file, with the model's result and its entropy. A row without a text has neither."""

    row: Row
    result: Result | None = None
    entropy: float | None = None


class ResultWriter:
    """Writes classified rows. `open_results` makes one.

    Attributes:
        written: How many rows it has written.
        flagged: How many of those need review.
        reasons: How many need it for each reason. A row may have several.
    """

    def __init__(
        self, write_row: WriteRow, added_columns: dict[str, str] | None, *, ranking: bool, as_json: bool
    ) -> None:
        """`added_columns` maps a result's fields to their columns. Without it, whole results are written."""
        self.written = 0
        self.flagged = 0
        self.reasons = Counter[ReviewReason]()
        self._write_row = write_row
        self._added_columns = added_columns
        self._ranking = ranking
        self._as_json = as_json

    def write(self, classified: ClassifiedRow) -> None:
        """Write the next row. In a ranking, the order of the calls gives the ranks."""
        row = classified.row
        result = classified.result
        self.written += 1
        if result and result.needs_review:
            self.flagged += 1
            self.reasons.update(result.review_reasons)
        fields: dict[str, Any] = {name: getattr(result, name, None) for name in Result.__slots__}
        fields["error"] = row.problem
        if self._ranking:
            fields["rank"] = self.written if result else None
            fields["entropy"] = classified.entropy
        top = result.top if result else []
        if self._added_columns is None:
            fields["top"] = [{"label": candidate.label, "probability": candidate.probability} for candidate in top]
            self._write_row({"index": row.index, "id": row.id, **fields, "input": row.cells})
        else:
            fields["runner_up"] = top[1].label if len(top) > 1 else None
            if result and not self._as_json:  # plain words, which a spreadsheet can filter on
                fields["review_reasons"] = "|".join(result.review_reasons)
            added = {column: fields[name] for name, column in self._added_columns.items()}
            self._write_row({**row.cells, **added})


@contextmanager
def open_results(out: Path, rows: Rows, task: Task, *, ranking: bool) -> Iterator[ResultWriter]:
    """Open the file that will hold `rows` with their results. It appears only if the block succeeds."""
    added_columns = _added_columns(rows.names, task, ranking)
    with write_rows(out, [*rows.names, *added_columns.values()], rows.layout) as write_row:
        as_json = out.suffix.lower() in JSON_EXTENSIONS
        yield ResultWriter(
            write_row, None if out == STANDARD_STREAM else added_columns, ranking=ranking, as_json=as_json
        )


def _added_columns(input_columns: list[str], task: Task, ranking: bool) -> dict[str, str]:
    """Name each field's column so that none looks like true labels. If the input has any of them, all get a number."""
    if task.multi_label:
        columns = {"labels": "predicted_labels", "probability": "probability"}
    else:
        columns = {"label": "predicted_label", "probability": "probability", "runner_up": "runner_up"}
    columns |= {name: name for name in ("margin", "needs_review", "review_reasons", "truncated", "error")}
    if ranking:
        columns |= {"rank": "rank", "entropy": "entropy"}

    taken = {name.casefold() for name in input_columns}
    numbered = columns
    number = 1
    while taken.intersection(numbered.values()):
        number += 1
        numbered = {name: f"{column}_{number}" for name, column in columns.items()}
    return numbered
