"""`affineur queue`"""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import orjson
import typer
from typer.core import TyperCommand

from affineur.annotation.options import DEFAULT_CAPACITY, locate
from affineur.annotation.records import Item, Labelled, Stats, name_fault, storage_fault, traffic
from affineur.cli.options import EncodingOption, PairColumnOption, TextColumnOption, columns
from affineur.console import note, progress_bar
from affineur.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from affineur.annotation.store import joining
    from affineur.annotation.store.database import Database
    from affineur.annotation.store.queue import Queue
    from affineur.bundle import Bundle
    from affineur.files import Row

ROWS_PER_TURN = 500  # so that annotators do not wait for a whole file

Access = Literal["read", "write", "create"]
DbOption = Annotated[
    str | None,
    typer.Option(envvar="AFFINEUR_DB", help="An SQLite file or a postgresql:// URL. Default: in your data folder."),
]
QueueOption = Annotated[
    str | None, typer.Option(envvar="AFFINEUR_QUEUE", help="The queue's name, where a database holds several tasks.")
]
CapacityOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=10**9,
        envvar="AFFINEUR_CAPACITY",
        help=f"Set how many unlabelled texts the pool holds; {DEFAULT_CAPACITY:,} at first.",
    ),
]


class _Command(TyperCommand):
    """Typer cannot declare a list of pairs. Here, an option takes a value for each word of its metavar."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for option in self.params:
            if option.metavar:
                option.nargs = len(option.metavar.split())


class _App(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Any:
        return super().command(*arguments, cls=_Command, **options)


app: typer.Typer = _App(help="The annotation queue.", no_args_is_help=True)


@contextmanager
def open_queue(db: str | None, name: str | None, access: Access, bundle: "Bundle | None" = None) -> Iterator["Queue"]:
    from affineur.annotation.store.joining import find

    with _open_database(db, access) as database:
        yield find(database, name, create=access == "create", bundle=bundle)


def _open_database(db: str | None, access: Access) -> "closing[Database]":
    from affineur.annotation.store.database import Database

    location = locate(db)
    if access == "write":
        Database(location, read_only=True).close()  # a mistyped --db must not create a database
    return closing(Database(location, read_only=access == "read"))


@app.command()
def add(
    file: Annotated[Path, typer.Argument(help="Texts, with an id column if they have ids. `-` is standard input.")],
    db: DbOption = None,
    queue: QueueOption = None,
    capacity: CapacityOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Add a file's texts to the pool. Adding it again changes nothing. The server scores them."""
    from affineur.annotation.store import intake
    from affineur.annotation.store.joining import file_columns
    from affineur.files import open_rows

    counts, refused, first = Counter[str](), Counter[str](), dict[str, str]()

    def refuse(row: "Row", reason: str) -> None:
        refused[reason] += 1
        first.setdefault(reason, row.place)

    def usable(row: "Row") -> bool:
        if not row.text:
            counts["blank"] += 1
        elif fault := storage_fault(row.text):
            refuse(row, f"the text {fault}")
        elif row.id and (fault := name_fault(row.id)):
            refuse(row, f"an id {fault}")
        else:
            return True
        return False

    with open_queue(db, queue, "create") as opened, progress_bar() as bar:
        with opened.writing() as turn:
            turn.set(capacity=capacity or turn.state.capacity)
            remembered, full = file_columns(turn), f"the pool is at its --capacity of {turn.state.capacity:,} texts"
        with open_rows(file, columns(text_column, pair_column), remembered=remembered) as source:
            rows, copy = itertools.tee(filter(usable, bar.track(source, source.total, description="Adding")))
            items = traffic(Item(row.text or "", row.id or "") for row in copy)
            while chunk := list(itertools.islice(zip(rows, items, strict=True), ROWS_PER_TURN)):
                with opened.writing() as turn:
                    outcome = intake.add(turn, [item for _, item in chunk])
                counts.update(added=outcome.added, copies=outcome.copies, known=outcome.known)
                for reason, positions in ("the id has another text", outcome.conflicts), (full, outcome.overflow):
                    for at in positions:
                        refuse(chunk[at][0], reason)
    note(
        f"Added {counts['added']:,} texts to {opened.name!r} in {opened.database.name}. Repeats: {counts['copies']:,}. "
        f"Already there: {counts['known']:,}. Rows without a text: {counts['blank']:,}."
    )
    for reason, count in refused.items():
        note(f"Refused {count:,} rows, the first at {first[reason]}: {reason}.")
    if refused:
        raise typer.Exit(1)


@app.command()
def status(
    db: DbOption = None, queue: QueueOption = None, as_json: Annotated[bool, typer.Option("--json")] = False
) -> None:
    """Show the progress of annotation, and the model's real accuracy according to the audit labels."""
    from affineur.annotation.stats import stats

    with open_queue(db, queue, "read") as opened, opened.reading() as turn:
        figures = stats(turn)
    print(orjson.dumps(figures).decode() if as_json else _describe(figures, opened.database.name))


@app.command()
def export(
    out: Annotated[Path, typer.Option(help="Its extension gives the format. Default: JSON Lines, printed.")] = Path(
        "-"
    ),
    origin: Annotated[
        Literal["active", "audit", "all"], typer.Option(help="Train on `active`. Evaluate and calibrate on `audit`.")
    ] = "active",
    unmatched: Annotated[bool, typer.Option(help='List the texts answered "none of these" instead.')] = False,
    db: DbOption = None,
    queue: QueueOption = None,
) -> None:
    """Write the labelled texts as a file that `train`, `evaluate` and `calibrate` read."""
    from affineur.annotation.store.labels import labelled
    from affineur.files import write_rows

    names, written, without = [field.name for field in fields(Labelled)], 0, 0
    with open_queue(db, queue, "read") as opened, write_rows(out, names) as write:
        for row in itertools.chain.from_iterable(labelled(opened, None if origin == "all" else origin)):
            without += row.label is None
            wanted = not row.label if unmatched else row.label is not None
            if wanted:
                write(vars(row) | {"labelled_at": row.labelled_at.isoformat()})
                written += 1
    hint = f' Left out {without:,} answered "none of these": see --unmatched.' if without and not unmatched else ""
    note(f"Wrote {written:,} texts (--origin {origin}).{hint}")


@app.command()
def erase(
    ids: Annotated[list[str] | None, typer.Argument(help="The id of any copy of each text.")] = None,
    text: Annotated[list[str] | None, typer.Option(help="An exact text, when its id is unknown.")] = None,
    db: DbOption = None,
    queue: QueueOption = None,
) -> None:
    """Delete texts from every queue of the database, with their copies, vectors, labels and history."""
    from affineur.annotation.store import erasure

    if not ids and not text:
        raise InputError("Give the ids of the texts to erase, or --text.")
    with _open_database(db, "write") as database:
        queue_id = joining.find(database, queue).id if queue else None
        outcome = erasure.erase(database, queue_id, ids or (), text or ())
    if outcome.erased:
        note(f"Erased {len(outcome.erased):,} texts from {database.name}.")
    for sentence in outcome.remains:
        note(sentence)
    if not outcome.erased:
        buffered = " If a server has it in its buffer, it will not store it." if outcome.named else ""
        raise NotFoundError(f"Found no text to erase in {database.name}.{buffered}")


def _describe(stats: Stats, database: str) -> str:
    audit, collected, suggestions = stats.audit, stats.collected, stats.suggestions
    lines = [
        f"Queue {stats.queue!r} in {database}, " + (f"model {stats.model}" if stats.model else "not served yet"),
        f"Pending:     {stats.pending:,} of at most {stats.capacity:,}; {stats.leased:,} leased, "
        f"{stats.unscored:,} to score",
        f"Labelled:    {stats.labelled:,}; {stats.by_origin['active']:,} active, {stats.by_origin['audit']:,} audit, "
        f'{stats.none_of_these:,} "none of these"',
    ]
    if stats.failed:
        lines.append(f"Failed:      {stats.failed:,} texts that the model cannot score; they are handed out last")
    if collected.seen:
        lines.append(
            f"Traffic:     {collected.seen:,} seen, {collected.dropped:,} dropped, {collected.evicted:,} evicted"
        )
    if audit.accuracy_interval:
        low, high = audit.accuracy_interval
        lines.append(
            f"Accuracy:    {audit.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}), on {audit.draws:,} "
            f"audit draws; {audit.unanswered:,} more have no answer yet"
        )
    elif suggestions.accuracy is None:
        lines.append("Accuracy:    unknown until audit texts are labelled")
    if audit.left_out:
        lines.append(
            f"Left out:    {audit.left_out:,} audit draws that may have trained this model, or that date from when "
            "labels by id took texts out of the sample"
        )
    if suggestions.source is None:
        lines.append(f"Suggestions: after {suggestions.labels_needed:,} more labels")
    elif suggestions.source == "learner" and suggestions.accuracy is not None:
        lines.append(f"Suggestions: right on {suggestions.accuracy:.1%} of {suggestions.judged_on:,} audit draws")
    if calibration := audit.calibration:
        low, high = calibration.ece_interval
        lines.append(
            f"Calibration: ECE {calibration.ece:.3f} (95% interval {low:.3f} to {high:.3f}); "
            f"mean probability {calibration.mean_probability:.1%}"
        )
    if stats.notice:
        lines.append(stats.notice)
    return "\n".join(lines)
