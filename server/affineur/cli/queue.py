"""`affineur queue`"""

from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
import typer
from typer.core import TyperCommand

from affineur.annotation.options import DEFAULT_CAPACITY, display_name, locate
from affineur.cli.options import EncodingOption, PairColumnOption, TextColumnOption, columns
from affineur.console import note, plural
from affineur.errors import InputError, NotFoundError
from affineur.types import Text

STANDARD_OUTPUT = Path("-")

DbOption = Annotated[
    str | None,
    typer.Option(envvar="AFFINEUR_DB", help="An SQLite file or a postgresql:// URL. Default: in your data folder."),
]
QueueOption = Annotated[
    str | None,
    typer.Option(
        envvar="AFFINEUR_QUEUE",
        help="The queue's name. A database has one queue for each classification problem: a model and its successors.",
    ),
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


@app.command()
def add(
    file: Annotated[Path, typer.Argument(help="Texts with any ids, or mail. `-` is standard input.")],
    db: DbOption = None,
    queue: QueueOption = None,
    capacity: CapacityOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Add a file's texts to the pool. Adding it again changes nothing. The server scores them."""
    from affineur.annotation.offline import open_queue

    with open_queue(db, queue, "create") as opened:
        if capacity:
            opened.set_capacity(capacity)
        outcome = opened.add_file(file, columns(text_column, pair_column))
    note(
        f"Added {plural(outcome.added, 'text')} to {opened.name!r} in {opened.database_name}. "
        f"Repeats: {outcome.copies:,}. Already there: {outcome.known:,}. Rows without a text: {outcome.blank:,}."
    )
    for reason, refusal in outcome.refusals.items():
        where = "at" if refusal.rows == 1 else "the first at"
        note(f"Refused {plural(refusal.rows, 'row')}, {where} {refusal.first_place}: {reason}.")
    if outcome.refusals:
        raise typer.Exit(1)


@app.command()
def status(
    db: DbOption = None,
    queue: QueueOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print what GET /v1/queue/stats answers.")] = False,
) -> None:
    """Show the progress of annotation, and the model's real accuracy according to the audit labels."""
    from affineur.annotation.offline import open_queue
    from affineur.annotation.summary import summarise

    with open_queue(db, queue, "read") as opened:
        stats = opened.stats()
    print(orjson.dumps(stats).decode() if as_json else summarise(stats, opened.database_name))


@app.command()
def export(
    out: Annotated[
        Path, typer.Option(help="Its extension gives the format. Default: JSON Lines, printed.")
    ] = STANDARD_OUTPUT,
    origin: Annotated[
        Literal["active", "audit", "all"], typer.Option(help="Train on `active`. Evaluate and calibrate on `audit`.")
    ] = "active",
    unmatched: Annotated[bool, typer.Option(help='List the texts answered "none of these" instead.')] = False,
    db: DbOption = None,
    queue: QueueOption = None,
) -> None:
    """Write the labelled texts as a file that `train`, `evaluate` and `calibrate` read."""
    from affineur.annotation.offline import open_queue

    with open_queue(db, queue, "read") as opened:
        outcome = opened.export_file(out, None if origin == "all" else origin, unmatched=unmatched)
    note(f"Wrote {plural(outcome.written, 'text')} (--origin {origin}).")
    if outcome.left_out:
        note(f'Left out {plural(outcome.left_out, "text")} answered "none of these": see --unmatched.')


@app.command()
def erase(
    ids: Annotated[list[str] | None, typer.Argument(help="The id of any copy of each text.")] = None,
    text: Annotated[list[str] | None, typer.Option(help="An exact text, when its id is unknown.")] = None,
    file: Annotated[Path | None, typer.Option(help="Erase the texts of this file or mail, as `add` reads it.")] = None,
    db: DbOption = None,
    queue: QueueOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Delete texts from every queue of the database, with their exact repeats, vectors, labels and history."""
    from affineur.annotation import offline

    if not ids and not text and not file:
        raise InputError("Give the ids of the texts to erase, or --text, or --file.")
    texts: list[Text] = [*(text or ())]
    if file:
        with offline.open_queue(db, queue, "read") as opened:
            texts += opened.read_file(file, columns(text_column, pair_column))
    outcome = offline.erase(db, queue, ids or (), texts)
    database = display_name(locate(db))
    if outcome.erased:
        note(f"Erased {plural(len(outcome.erased), 'text')} from {database}.")
    for sentence in outcome.remains:
        note(sentence)
    if not outcome.erased:
        buffered = " If a server has it in its buffer, it will not store it." if outcome.named else ""
        raise NotFoundError(f"Found no text to erase in {database}.{buffered}")
