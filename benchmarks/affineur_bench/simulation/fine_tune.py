"""Check that the queue's picks, made with its learner, also help a full fine-tune.

python -m affineur_bench.simulation.fine_tune TRAIN TEST
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from affineur.bundle.replacing import scratch_folder
from affineur.stats.intervals import significantly_worse
from affineur.types import Columns, Examples, Flags
from affineur_bench.simulation import datasets
from affineur_bench.simulation.replay import QUEUE, StudyPlan, replay
from affineur_export.checkpoint.loading import load_classifier
from affineur_export.demo import BASE
from affineur_export.training.train import train


def main(
    file: Annotated[Path, typer.Argument(help="Labelled texts to choose from.")],
    test: Annotated[Path, typer.Argument(help="Labelled test texts.")],
    base: Annotated[str, typer.Option(help="The encoder that gives the vectors, and is then fine-tuned.")] = BASE,
    labels: Annotated[int, typer.Option(help="How many texts the queue picks.")] = 1000,
    batch: Annotated[int, typer.Option(help="Labels between two fits of the queue's learner.")] = 50,
    epochs: Annotated[int | None, typer.Option(help="Default: that of `affineur train`.")] = None,
    seed: int = 0,
) -> None:
    """Fine-tune on the queue's labels, on as many random ones, and on twice as many."""
    examples, test_rows = datasets.read(file, test, Columns())
    dataset = datasets.from_texts(file, examples, test_rows=test_rows, model=base)
    _, held_rows = dataset.split(seed)
    held = examples.subset(held_rows.tolist())
    correct = []  # for each run, starting with the queue's
    for strategy, budget in ((QUEUE, labels), ("random", labels), ("random", 2 * labels)):
        plan = StudyPlan(strategies=("random", QUEUE), batch=batch, budget=budget)
        *_, last = replay(dataset, plan, strategy, seed)
        labelled = examples.subset(last.labelled.tolist())
        correct.append(_correct_after_fine_tuning(labelled, held, base=base, epochs=epochs, seed=seed))
        figures = f"frozen encoder {last.accuracy:.1%}, fine-tuned {correct[-1].mean():.1%}"
        print(f"{strategy}, {len(labelled.texts):,} labels: {figures}{_against_queue(correct[-1], correct[0])}")


def _against_queue(correct: Flags, queue_correct: Flags) -> str:
    wins = int((correct & ~queue_correct).sum())
    losses = int((~correct & queue_correct).sum())
    if significantly_worse(losses=losses, wins=wins):
        return ", significantly below the queue"
    if significantly_worse(losses=wins, wins=losses):
        return ", significantly above the queue"
    return ""


def _correct_after_fine_tuning(
    labelled: Examples, held: Examples, *, base: str, epochs: int | None, seed: int
) -> Flags:
    """Return which test texts a model fine-tuned on `labelled` gets right."""
    with scratch_folder() as scratch:
        train(labelled, base, scratch / "model", epochs=epochs, seed=seed)
        checkpoint = load_classifier(str(scratch / "model"))
        classes = checkpoint.predict(held.texts).argmax(1).tolist()
    predicted = [checkpoint.config.id2label[number] for number in classes]
    return np.array([(label,) == truth for label, truth in zip(predicted, held.labels, strict=True)])


if __name__ == "__main__":
    typer.run(main)
