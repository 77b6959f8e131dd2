"""Check that the queue's picks, made with a light head, also help a full fine-tune.

python -m affineur_bench.simulation.fine_tune TRAIN TEST
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from affineur.stats.intervals import significantly_worse
from affineur.types import Columns, Examples, Flags
from affineur_bench.simulation import tasks
from affineur_bench.simulation.replay import QUEUE, Plan, replay
from affineur_export.checkpoint.loading import load_classifier
from affineur_export.demo import BASE
from affineur_export.training.train import train


def main(
    file: Path,
    test: Path,
    base: str = BASE,
    labels: int = 1000,
    batch: int = 50,
    epochs: int | None = None,
    seed: int = 0,
) -> None:
    """Fine-tune on the queue's labels, on as many random ones, and on twice as many."""
    examples, test_rows = tasks.read(file, test, Columns())
    task = tasks.from_texts(file, examples, test_rows, base)
    held, right = examples.subset(task.split(seed)[1].tolist()), []
    for strategy, budget in ((QUEUE, labels), ("random", labels), ("random", 2 * labels)):
        *_, (rows, light) = replay(task, Plan(("random", QUEUE), batch, budget), strategy, seed)
        right.append(_answers(examples.subset(rows.tolist()), held, base, epochs, seed))
        wins, losses = int((right[0] & ~right[-1]).sum()), int((~right[0] & right[-1]).sum())
        side = "below" if significantly_worse(wins, losses) else "above" if significantly_worse(losses, wins) else None
        remark = f", significantly {side} the queue" if side else ""
        print(f"{strategy}, {len(rows):,} labels: light head {light:.1%}, fine-tuned {right[-1].mean():.1%}{remark}")


def _answers(labelled: Examples, held: Examples, base: str, epochs: int | None, seed: int) -> Flags:
    """Return which test texts a model fine-tuned on `labelled` gets right."""
    with TemporaryDirectory() as scratch:
        train(labelled, base, Path(scratch) / "model", epochs=epochs, seed=seed)
        checkpoint = load_classifier(f"{scratch}/model")
        said = checkpoint.predict(held.texts).argmax(1).tolist()
    return np.array([(checkpoint.config.id2label[at],) == truth for at, truth in zip(said, held.labels, strict=True)])


if __name__ == "__main__":
    typer.run(main)
