"""Run `affineur build` on several draws of a few labels, and judge each bundle on test texts.

python -m affineur_bench.simulation.builds TRAIN TEST
"""

import time
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from affineur.bundle import Bundle
from affineur.bundle.replacing import scratch_folder
from affineur.classifier import Classifier
from affineur.types import DEFAULT_TARGET_ERROR, Columns, Examples, Ints
from affineur_bench.simulation import datasets
from affineur_bench.simulation.replay import QUEUE, StudyPlan, replay
from affineur_export.build.recipe import Recipe
from affineur_export.build.run import build
from affineur_export.demo import BASE

QUEUE_BATCH = 50  # labels between two fits of the queue's learner


@dataclass(frozen=True)
class Outcome:
    """What one bundle does on the test texts, as shares of them, and how long it took to build."""

    accuracy: float
    automated: float
    automated_and_wrong: float
    automated_at_full_depth: float
    seconds: float

    @property
    def error(self) -> float:
        """The share of the automated answers that are wrong."""
        return self.automated_and_wrong / self.automated if self.automated else 0.0

    def __str__(self) -> str:
        return (
            f"accuracy {self.accuracy:.1%}, automated {self.automated:.1%}, of which {self.error:.1%} are wrong; "
            f"{self.automated_at_full_depth:.1%} automated at full depth; built in {self.seconds:.0f} s"
        )


def main(
    file: Annotated[Path, typer.Argument(help="Labelled texts to draw from.")],
    test: Annotated[Path, typer.Argument(help="Labelled test texts.")],
    base: Annotated[str, typer.Option(help="The encoder to start from.")] = BASE,
    labels: Annotated[int, typer.Option(help="How many texts keep their label.")] = 1000,
    unlabelled: Annotated[int, typer.Option(help="How many of the others are given without it, at most.")] = 10_000,
    queue: Annotated[bool, typer.Option(help="Let the queue pick the labels. None then calibrates.")] = False,
    draws: int = 5,
    first_seed: int = 0,
    target_error: float = DEFAULT_TARGET_ERROR,
    freeze: bool = False,
    exits: bool = True,
) -> None:
    """Print each draw's figures, their means, and how many draws broke the promise."""
    examples, test_rows = datasets.read(file, test, Columns())
    pool_rows = len(examples.texts) - test_rows
    held = examples.subset(range(pool_rows, len(examples.texts)))
    dataset = datasets.from_texts(file, examples, test_rows=test_rows, model=base) if queue else None
    outcomes = []
    for seed in range(first_seed, first_seed + draws):
        shuffled = np.random.default_rng(seed).permutation(pool_rows)
        rows = _picks(dataset, labels, seed) if dataset else shuffled[:labels]
        labelled = examples.subset(rows.tolist())
        labelled = replace(labelled, chosen=tuple(labelled.texts) if queue else ())
        others = examples.subset(shuffled[~np.isin(shuffled, rows)][:unlabelled].tolist()).texts
        recipe = Recipe(base, freeze=freeze, seed=seed)
        with scratch_folder() as scratch:
            began = time.perf_counter()
            built = build(labelled, scratch / "b", others, recipe, target_error=target_error, exits=exits, gpu=False)
            outcomes.append(_judge(built.bundle, held, seconds=time.perf_counter() - began))
        print(f"Draw {seed}: {outcomes[-1]}", flush=True)
    print(f"Mean: {Outcome(*np.mean([astuple(outcome) for outcome in outcomes], 0))}")
    broken = sum(outcome.error > target_error for outcome in outcomes)
    print(f"Over {target_error:.1%} of the automated answers are wrong in {broken} of {draws} draws.")


def _picks(dataset: datasets.Dataset, labels: int, seed: int) -> Ints:
    plan = StudyPlan(strategies=("random", QUEUE), batch=min(QUEUE_BATCH, labels // 2), budget=labels)
    *_, last = replay(dataset, plan, QUEUE, seed)
    return last.labelled


def _judge(bundle: Bundle, held: Examples, seconds: float) -> Outcome:
    with Classifier(bundle, guard_share=0) as classifier:
        results = classifier.classify(held.texts)
        at_full_depth = [not result.needs_review for result in classifier.classify(held.texts, depth="full")]
    right = np.array([(result.label,) == truth for result, truth in zip(results, held.labels, strict=True)])
    automated = np.array([not result.needs_review for result in results])
    return Outcome(right.mean(), automated.mean(), (automated & ~right).mean(), float(np.mean(at_full_depth)), seconds)


if __name__ == "__main__":
    typer.run(main)
