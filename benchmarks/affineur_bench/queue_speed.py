"""The annotation queue's speed, on a real server: `python -m affineur_bench.queue_speed --help`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from affineur.cli.options import BundleArgument
from affineur.console import plural
from affineur.files import read_texts
from affineur.types import halves
from affineur_bench.operations.collection_cost import compare_collecting
from affineur_bench.operations.learner_cost import measure_learner
from affineur_bench.operations.leases import time_leases
from affineur_bench.operations.synthetic_pool import fill_pool
from affineur_export.demo import SAMPLE_TICKETS

DbOption = Annotated[str, typer.Option(help="A throw-away database: an SQLite file or a PostgreSQL URL.")]
app = typer.Typer(no_args_is_help=True, add_completion=False)


@app.command()
def fill(
    bundle: BundleArgument,
    db: DbOption,
    size: Annotated[int, typer.Option(min=1, help="The pending texts to reach.")] = 100_000,
    words: Annotated[int, typer.Option(min=5, help="The length of each text.")] = 15,
) -> None:
    """Fill a pool with made-up texts, whose random logits and vectors have the bundle's sizes."""
    seconds = fill_pool(bundle, db, size, words)
    print(f"{size:,} pending; the shortlist took {seconds:.2f} s to build")


@app.command()
def leases(
    bundle: BundleArgument,
    db: DbOption,
    count: Annotated[int, typer.Option(min=1, help="The leases to time.")] = 300,
) -> None:
    """Time leases of 10 over HTTP, on a pool from `fill`. Each is labelled, so the shortlist has to be rebuilt."""
    times = time_leases(bundle, db, count)
    p50, p95, worst = np.percentile(times.milliseconds, [50, 95, 100])
    figures = f"p50 {p50:.1f} ms, p95 {p95:.1f} ms, worst {worst:.0f} ms"
    print(f"{times.pending:,} pending, {plural(count, 'lease')}: {figures}")


@app.command()
def learner(
    db: DbOption,
    labels: Annotated[int, typer.Option(min=1, help="The active labels to reach, given at random.")] = 1000,
) -> None:
    """Time the learner's first fit and its next one, on a pool from `fill`. Each fit also makes a shortlist."""
    cost = measure_learner(db, labels)
    times = f"first fit {cost.first_seconds:.1f} s of CPU, next {cost.next_seconds:.1f} s"
    print(f"{plural(labels, 'label')}: {times}; peak memory +{cost.megabytes:.0f} MB")


@app.command()
def collect(
    bundle: BundleArgument,
    texts: Annotated[Path, typer.Option(help="Default: the sample tickets.", show_default=False)] = SAMPLE_TICKETS,
    connections: Annotated[int, typer.Option(min=1, help="Connections that saturate a server.")] = 64,
    seconds: Annotated[float, typer.Option(min=0.01, help="The length of one server's turn.")] = 5,
    turns: Annotated[int, typer.Option(min=1, help="Timed turns of each server.")] = 6,
) -> None:
    """Compare one-text requests a second with and without --collect. Each server is suspended outside its turns."""
    tickets = [" ".join(halves(text)) for text in read_texts(texts)]
    plain, collecting = compare_collecting(bundle, tickets, connections=connections, seconds=seconds, turns=turns)
    for name, server in (("plain", plain), ("--collect", collecting)):
        rates = ", ".join(f"{rate:.0f}" for rate in server.rates)
        stored = f"{server.queue_stats['pending']:,} stored; {server.queue_stats['collected']}"
        print(f"{name}: {rates} requests/s; peak {server.peak_megabytes:.0f} MB; {stored}")
    print(f"--collect costs {1 - sum(collecting.rates) / sum(plain.rates):.1%} of the throughput")


if __name__ == "__main__":
    app()
