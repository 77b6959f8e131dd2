"""The command: reads the files, measures, and prints two tables or JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from random import Random
from typing import Annotated

import typer

from affineur import Classifier
from affineur.cli.options import BundleArgument, DepthOption
from affineur.console import note
from affineur.errors import AffineurError, InputError
from affineur.files import open_rows, read_examples
from affineur.types import Text
from affineur_bench.mail.measure import BARE, Figures, OffTopicFigures, Sample, measure_dressing, measure_off_topic

TICKETS = Path(__file__).with_name("tickets.csv")
OFF_TOPIC = Path(__file__).with_name("off_topic.csv")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    bundle: BundleArgument,
    data: Annotated[
        Path, typer.Option(help="Labelled texts that the bundle never saw.", show_default="tickets for the demo")
    ] = TICKETS,
    off_topic: Annotated[
        Path, typer.Option(help="Texts that no label fits. A `kind` column groups them.", show_default="for the demo")
    ] = OFF_TOPIC,
    rows: Annotated[int | None, typer.Option(min=2, help="Draw at most this many rows of each file.")] = None,
    depth: DepthOption = "adaptive",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")] = False,
) -> None:
    """Measure a bundle on texts dressed as e-mails, and on off-topic mail."""
    try:
        # A guard that tripped on one kind of dressing would change the depth of the next ones.
        with Classifier(bundle, guard_share=0) as classifier:
            tickets = _draw(_read_tickets(data, classifier), rows)
            off_topic_texts = _draw(_read_off_topic(off_topic), rows)
            dressing = measure_dressing(classifier, tickets, depth)
            unflagged = measure_off_topic(classifier, off_topic_texts, depth)
    except (AffineurError, OSError) as error:
        note(f"Error: {error}")
        raise typer.Exit(1) from None

    if as_json:
        report = {
            "rows": len(tickets),
            "depth": depth,
            "dressing": {
                kind: asdict(figures) | {"missed_targets": figures.missed_targets(dressing[BARE])}
                for kind, figures in dressing.items()
            },
            "off_topic_unflagged": {kind: asdict(figures) for kind, figures in unflagged.items()},
        }
        print(json.dumps(report, indent=2))
    else:
        print(f"{len(tickets):,} labelled texts, at {depth} depth.\n")
        _print_dressing(dressing)
        print()
        _print_off_topic(unflagged)


def _read_tickets(file: Path, classifier: Classifier) -> list[Sample]:
    examples = read_examples(file, labels=classifier.labels)
    return [Sample(_single(text, file), label) for text, (label,) in zip(examples.texts, examples.labels, strict=True)]


def _read_off_topic(file: Path) -> list[Sample]:
    with open_rows(file) as rows:
        samples = [Sample(_single(row.text, file), str(row.cells.get("kind") or "")) for row in rows if row.text]
    if not samples:
        raise InputError(f"{file} holds no text. Give --off-topic a file with a `text` column.")
    return samples


def _single(text: Text, file: Path) -> str:
    if not isinstance(text, str):
        raise InputError(f"{file} holds pairs of texts, but a mail has one body. Give a file of single texts.")
    return text


def _draw(samples: list[Sample], count: int | None) -> list[Sample]:
    """Draw the same rows at every run. A file's first rows would not do, since many are sorted by label."""
    if count is None or count >= len(samples):
        return samples
    return Random(0).sample(samples, count)


def _print_dressing(dressing: dict[str, Figures]) -> None:
    print("| dressing | accuracy | not flagged | wrong among those | layers | targets |")
    print("| --- | --- | --- | --- | --- | --- |")
    for kind, figures in dressing.items():
        missed = figures.missed_targets(dressing[BARE])
        verdict = f"missed: {', '.join(missed)}" if missed else "met"
        cells = [
            kind,
            _percent(figures.accuracy),
            _percent(figures.unflagged),
            _percent(figures.unflagged_errors),
            f"{figures.layers:.2f}",
            "-" if kind == BARE else verdict,
        ]
        print(f"| {' | '.join(cells)} |")


def _print_off_topic(unflagged: dict[str, OffTopicFigures]) -> None:
    print("| off-topic mail | texts | not flagged, bare | not flagged, dressed |")
    print("| --- | --- | --- | --- |")
    for kind, figures in unflagged.items():
        print(f"| {kind} | {figures.texts:,} | {_percent(figures.bare)} | {_percent(figures.dressed)} |")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f} %"


if __name__ == "__main__":
    app()
