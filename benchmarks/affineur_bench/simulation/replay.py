"""Label a batch, refit, score, and start again: for every seed and every strategy."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.parallel import Parallel, delayed

from affineur.active.features import Features, fit_pca
from affineur.active.learner import INVERSE_PENALTY, refit, shortlist
from affineur.active.strategies import STRATEGIES, Pool, Strategy, check_request, select
from affineur.console import plural, progress_bar
from affineur.errors import InputError
from affineur.tasks import SingleLabel, entropies, top_margins
from affineur.types import Floats, Ints
from affineur_bench.simulation.datasets import Dataset

QUEUE = "queue"
"""The annotation queue's strategy, which has its own learner. The classifier under study then only keeps the score."""

_BY_NAME: dict[str, Strategy] = {strategy: strategy for strategy in STRATEGIES}


@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    """The options of a study. Building one that makes no sense raises an `InputError`.

    Attributes:
        strategies: Those to compare, with "random" among them.
        batch: The texts that are labelled between two fits.
        budget: The labels at which to stop, unless the pool runs out first.
        seeds: How many times each strategy is replayed.
        classifier: The model that is refitted and scored after each batch, the same for every strategy.
    """

    strategies: tuple[str, ...]
    batch: int
    budget: int
    seeds: int = 20
    classifier: Literal["logistic", "forest"] = "logistic"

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

    def budgets(self, dataset: Dataset) -> list[int]:
        """Return the number of labels after each batch."""
        if dataset.pool_rows <= self.batch:
            pool = plural(dataset.pool_rows, "text")
            raise InputError(f"The pool has {pool}, which one batch exhausts. Give a smaller --batch.")
        last = min(self.budget, dataset.pool_rows)
        return [*range(self.batch, last, self.batch), last]


@dataclass(frozen=True)
class Curves:
    """Test accuracy against the number of labels."""

    budgets: list[int]
    accuracy: dict[str, Floats]  # by strategy: [seeds, budgets]
    with_all_labels: float  # the accuracy once the whole pool is labelled


class Round(NamedTuple):
    """Where a replay stands after a batch."""

    labelled: Ints  # the data set's rows that have been labelled so far, in order
    accuracy: float  # on the test rows


def study(dataset: Dataset, plan: StudyPlan, workers: int = 1) -> Curves:
    """Replay every strategy on every seed. Seeds are shared between `workers` processes, which changes no figure."""
    budgets = plan.budgets(dataset)
    jobs = (delayed(_one_seed)(dataset, plan, seed) for seed in range(plan.seeds))
    with progress_bar() as progress:
        running = Parallel(min(workers, plan.seeds), return_as="generator")(jobs)
        seeds = list(progress.track(running, plan.seeds, description="Labelling"))
    accuracy = {name: np.array([curves[name] for curves, _ in seeds]) for name in plan.strategies}
    with_all_labels = [figure for _, figure in seeds if figure is not None]
    return Curves(budgets, accuracy, float(np.mean(with_all_labels)))


def replay(dataset: Dataset, plan: StudyPlan, strategy: str, seed: int) -> Iterator[Round]:
    """Let one strategy choose batch after batch. The seed alone decides the split and the random first batch."""
    pool, test = dataset.split(seed)
    features = dataset.features(pool)
    targets = dataset.targets
    # The learner always reads principal axes, which the features of texts already are.
    for_learner = Features(features if dataset.kind == "text" else fit_pca(features[pool]).project(features))
    task = SingleLabel([str(number) for number in range(targets.max() + 1)])
    rng = np.random.default_rng(seed)
    labelled = pool[:0]
    model = None
    learner = None
    for k in np.diff(plan.budgets(dataset), prepend=0).tolist():
        # With a single class seen so far, the model has no margins to go by.
        if model is None or strategy == "random" or (strategy != QUEUE and len(model.classes_) < 2):
            unscored = np.zeros(len(pool))
            picked = select(Pool(unscored, unscored), k, "random", rng)
        elif strategy == QUEUE:
            learner = refit(for_learner[labelled], targets[labelled], task, learner)
            picked = shortlist(learner, for_learner[pool], k, seed=int(rng.integers(2**32)))
        else:
            unlabelled = features[pool]
            probabilities = model.predict_proba(unlabelled)
            scored = Pool(top_margins(probabilities), entropies(probabilities), unlabelled)
            picked = select(scored, k, _BY_NAME[strategy], rng)
        labelled = np.concatenate([labelled, pool[picked]])
        pool = np.delete(pool, picked)
        model = _classifier(dataset, plan, targets[labelled], seed=seed, previous=model)
        _fit(model, features[labelled], targets[labelled])
        yield Round(labelled, _accuracy(model, features[test], targets[test]))


def _one_seed(dataset: Dataset, plan: StudyPlan, seed: int) -> tuple[dict[str, list[float]], float | None]:
    """Return each strategy's curve and, for a split not seen before, the accuracy with the whole pool labelled."""
    curves = {name: [each.accuracy for each in replay(dataset, plan, name, seed)] for name in plan.strategies}
    if dataset.test_rows and seed:
        return curves, None
    pool, test = dataset.split(seed)
    features = dataset.features(pool)
    model = _classifier(dataset, plan, dataset.targets[pool], seed=seed)
    _fit(model, features[pool], dataset.targets[pool])
    return curves, _accuracy(model, features[test], dataset.targets[test])


def _classifier(dataset: Dataset, plan: StudyPlan, targets: Ints, *, seed: int, previous: Any = None) -> Any:
    """Return the classifier to fit on these targets. On texts it is `previous` if that can serve as a warm start."""
    classes = len(np.unique(targets))
    if classes < 2:
        return DummyClassifier()
    if plan.classifier == "forest":
        return RandomForestClassifier(random_state=seed)
    if dataset.kind != "text":
        return LogisticRegression(max_iter=1000)
    if previous is not None and len(previous.classes_) == classes:
        return previous
    return LogisticRegression(alpha=1 / INVERSE_PENALTY, max_iter=1000, warm_start=True)


def _fit(model: Any, features: Floats, targets: Ints) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # normal with a first batch
        model.fit(features, targets)


def _accuracy(model: Any, features: Floats, targets: Ints) -> float:
    return float((model.predict(features) == targets).mean())
