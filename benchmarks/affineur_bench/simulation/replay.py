"""Label a batch, refit, score, and start again: for every seed and every strategy."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.parallel import Parallel, delayed

from affineur.active import learner
from affineur.active.strategies import STRATEGIES, Pool, Strategy, check_request, select
from affineur.console import progress_bar
from affineur.errors import InputError
from affineur.tasks import entropies, top_margins
from affineur.types import Floats, Ints
from affineur_bench.simulation.tasks import Task

QUEUE = "queue"
"""The annotation queue's own policy, with its own head. The classifier under study then only keeps the score."""

_BY_NAME: dict[str, Strategy] = {strategy: strategy for strategy in STRATEGIES}


@dataclass(frozen=True)
class Plan:
    strategies: tuple[str, ...]  # with "random" among them
    batch: int
    budget: int
    seeds: int = 20
    classifier: str = "logistic"  # or "forest"

    def __post_init__(self) -> None:
        for name in self.strategies:
            if name in _BY_NAME:
                check_request(_BY_NAME[name], self.batch)
            elif name != QUEUE:
                raise InputError(f"Unknown strategy {name!r}. Choose among: {', '.join((QUEUE, *STRATEGIES))}.")
        if len(self.strategies) < 2:
            raise InputError("Random selection is the baseline. Give another --strategy to compare with it.")
        if self.budget <= self.batch:
            raise InputError(f"The first batch is random: --budget must be more than --batch, which is {self.batch}.")

    def budgets(self, task: Task) -> list[int]:
        """Return the number of labels after each batch."""
        if task.pool_rows <= self.batch:
            raise InputError(f"The pool has {task.pool_rows} texts, which one batch exhausts. Give a smaller --batch.")
        last = min(self.budget, task.pool_rows)
        return [*range(self.batch, last, self.batch), last]


@dataclass(frozen=True)
class Curves:
    budgets: list[int]
    accuracy: dict[str, Floats]  # [seeds, budgets]
    with_all_labels: float


def study(task: Task, plan: Plan, workers: int = 1) -> Curves:
    """Replay every strategy on every seed, a seed to a process."""
    budgets = plan.budgets(task)
    jobs = (delayed(_one_seed)(task, plan, seed) for seed in range(plan.seeds))
    with progress_bar() as progress:
        running = Parallel(min(workers, plan.seeds), return_as="generator")(jobs)
        curves, ceilings = zip(*progress.track(running, plan.seeds, description="Labelling"), strict=True)
    accuracy = {name: np.array([seed[name] for seed in curves]) for name in plan.strategies}
    return Curves(budgets, accuracy, float(np.mean([each for each in ceilings if each is not None])))


def replay(task: Task, plan: Plan, strategy: str, seed: int) -> Iterator[tuple[Ints, float]]:
    """Yield, after each batch, the task's rows labelled so far and the accuracy on the test rows."""
    pool, test = task.split(seed)
    features, targets, rng = task.features(pool), task.targets, np.random.default_rng(seed)
    points = learner.Features(features if task.kind == "text" else learner.fit_pca(features[pool]).project(features))
    labelled, model, head = pool[:0], None, None
    for k in np.diff(plan.budgets(task), prepend=0).tolist():
        if model is None or strategy == "random" or (strategy != QUEUE and len(model.classes_) < 2):
            nothing = np.zeros(len(pool))
            picked = select(Pool(nothing, nothing), k, "random", rng)
        elif strategy == QUEUE:
            head = learner.refit(points[labelled], targets[labelled], int(targets.max()) + 1, head)
            picked = learner.shortlist(head, points[pool], k, seed=int(rng.integers(2**32)))
        else:
            unlabelled = features[pool]
            chances = model.predict_proba(unlabelled)
            picked = select(Pool(top_margins(chances), entropies(chances), unlabelled), k, _BY_NAME[strategy], rng)
        labelled, pool = np.concatenate([labelled, pool[picked]]), np.delete(pool, picked)
        model = _fit(task, plan, features[labelled], targets[labelled], seed, model)
        yield labelled, _accuracy(model, features[test], targets[test])


def _one_seed(task: Task, plan: Plan, seed: int) -> tuple[dict[str, list[float]], float | None]:
    """Return each strategy's curve and, for a split not seen before, the accuracy with the whole pool labelled."""
    curves = {name: [accuracy for _, accuracy in replay(task, plan, name, seed)] for name in plan.strategies}
    if task.test_rows and seed:
        return curves, None
    pool, test = task.split(seed)
    features = task.features(pool)
    model = _fit(task, plan, features[pool], task.targets[pool], seed)
    return curves, _accuracy(model, features[test], task.targets[test])


def _fit(task: Task, plan: Plan, features: Floats, targets: Ints, seed: int, previous: Any = None) -> Any:
    """Fit the classifier that every strategy shares."""
    classes = len(np.unique(targets))
    if classes < 2:
        model = DummyClassifier()
    elif plan.classifier == "forest":
        model = RandomForestClassifier(random_state=seed)
    elif task.kind != "text":
        model = LogisticRegression(max_iter=1000)
    elif previous is not None and len(previous.classes_) == classes:
        model = previous
    else:
        model = LogisticRegression(C=learner.INVERSE_PENALTY, max_iter=1000, warm_start=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # normal with a first batch
        return model.fit(features, targets)


def _accuracy(model: Any, features: Floats, targets: Ints) -> float:
    return float((model.predict(features) == targets).mean())
