"""The annotation queue's speed, on a real server: `python -m affineur_bench.queue_speed --help`."""

import itertools
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
import typer

from affineur.annotation.options import locate
from affineur.annotation.ranking import Ranker
from affineur.annotation.records import Item, as_arrivals
from affineur.annotation.store import intake, joining, scoring
from affineur.annotation.store.database import Database
from affineur.classifier import Classifier
from affineur.cli.options import BundleArgument
from affineur.engine.cpu import available_threads
from affineur.files import read_texts
from affineur.types import halves
from affineur_bench.speed.load import Request, closed_loop, encode
from affineur_bench.speed.processes import Child
from affineur_bench.speed.servers import CLASSIFY, _wait_for, fetch
from affineur_export.demo import SAMPLE_TICKETS

QUEUE = "benchmark"  # by name, so that synthetic texts never join a real queue
CHUNK = 10_000
TOPICS = 300
WARM_UP = 10  # leases

Db = Annotated[str, typer.Option(help="A throw-away database.")]
app = typer.Typer(no_args_is_help=True, add_completion=False)


@app.command()
def fill(bundle: BundleArgument, db: Db, size: int = 100_000) -> None:
    """Bring a pool up to `size` pending texts, with synthetic logits and vectors of the bundle's sizes."""
    with Classifier(bundle) as classifier:
        hidden, classes = classifier.embed(["merci"]).shape[1], len(classifier.labels)
    rng, words = np.random.default_rng(), " ".join(map(str, read_texts(SAMPLE_TICKETS))).split()
    topics = np.random.default_rng(0).standard_normal((TOPICS, hidden), np.float32)
    with closing(Database(locate(db))) as database:
        queue = joining.join(database, classifier.bundle, name=QUEUE)
        while True:
            with queue.writing() as turn:
                if (count := min(CHUNK, size - turn.state.pending)) <= 0:
                    break
                turn.set(capacity=size)
                texts = [
                    " ".join(words[at] for at in row) for row in rng.integers(len(words), size=(count, 15)).tolist()
                ]
                intake.add(turn, list(as_arrivals(map(Item, texts))))
                rows, reached = scoring.next_to_score(turn, count)
                vectors = topics[rng.integers(TOPICS, size=count)] + rng.standard_normal((count, hidden), np.float32)
                logits = 4 * rng.standard_normal((count, classes))
                scored = scoring.Scored(range(count), logits, vectors, learnt=np.zeros(count, bool))
                scoring.store(turn, classifier.bundle, [row.id for row in rows], scored)
                turn.set(scored_to=reached)
        began = time.perf_counter()
        Ranker().rebuild(queue, rng)
        print(f"{size:,} pending; the shortlist took {time.perf_counter() - began:.2f} s to build")


@app.command()
def leases(bundle: BundleArgument, db: Db, count: int = 300) -> None:
    """Time leases of 10 over HTTP, on a pool from `fill`. Each is labelled, so the shortlist has to be rebuilt."""
    with ExitStack() as stack:
        child, port = _serve(stack, bundle, "--db", db, "--queue", QUEUE)
        stats, milliseconds = _call(child, port, "stats"), []
        for _ in range(WARM_UP + count):
            began = time.perf_counter()
            items = _call(child, port, "leases", annotator="bench", k=10)["items"]
            milliseconds.append((time.perf_counter() - began) * 1000)
            if len(items) != 10:
                raise SystemExit("The pool has run out. Run `fill` first.")
            answers = [{"id": item["id"], "label": stats["labels"][0]} for item in items]
            _call(child, port, "labels", annotator="bench", labels=answers)
    median, p95, worst = np.percentile(milliseconds[WARM_UP:], [50, 95, 100])
    print(f"{stats['pending']:,} pending, {count} leases: p50 {median:.1f} ms, p95 {p95:.1f} ms, worst {worst:.0f} ms")


@app.command()
def collect(
    bundle: BundleArgument, texts: Path = SAMPLE_TICKETS, connections: int = 64, seconds: float = 5, turns: int = 6
) -> None:
    """Compare one-text requests a second with and without --collect. Each server is suspended outside its turns."""
    base = [" ".join(halves(text)) for text in read_texts(texts)]
    with ExitStack() as stack:
        servers = {"plain": _serve(stack, bundle), "--collect": _serve(stack, bundle, "--collect")}
        requests = {name: _distinct_requests(base) for name in servers}
        rates: dict[str, list[float]] = {name: [] for name in servers}
        for child, _ in servers.values():
            child.suspend()
        for _ in range(1 + turns):
            for name, (child, port) in servers.items():
                with child.turn():
                    outcome = closed_loop(port, requests[name], connections, seconds)
                if outcome.failures:
                    child.fail(f"failed {outcome.failures} requests")
                rates[name].append(len(outcome.replies) / outcome.seconds)
        for name, (child, port) in servers.items():
            with child.turn():
                peak, stats = child.peak_megabytes(), _call(child, port, "stats")
            each = ", ".join(f"{rate:.0f}" for rate in rates[name][1:])
            print(f"{name}: {each} requests/s; peak {peak:.0f} MB; {stats['pending']:,} stored; {stats['collected']}")
    print(f"--collect costs {1 - sum(rates['--collect'][1:]) / sum(rates['plain'][1:]):.1%} of the throughput")


def _distinct_requests(texts: list[str]) -> Iterator[Request]:
    """Number each pass over the texts. A repeat costs the queue nothing, which would flatter it."""
    for number in itertools.count():
        yield from ((0, encode(CLASSIFY, {"texts": [f"{text} {number}" if number else text]})) for text in texts)


def _serve(stack: ExitStack, bundle: Path, *options: str) -> tuple[Child, int]:
    command = [sys.executable, "-P", "-m", "affineur", "serve", bundle, "--port", 0, *options]
    child = stack.enter_context(Child("affineur serve", command, available_threads()))
    return child, int(_wait_for(child, lambda: re.search(r"Serving .* on http://[\d.]+:(\d+)\s", child.log()))[1])


def _call(child: Child, port: int, route: str, **body: object) -> Any:
    return orjson.loads(fetch(child, port, f"/v1/queue/{route}", orjson.dumps(body) if body else None))


if __name__ == "__main__":
    app()
