"""Running an unfinished bundle's graphs on many texts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from affineur.classifier import Classifier
from affineur.console import progress_bar
from affineur.engine.batch import Batch, in_order, split_by_budget
from affineur.types import Floats

Arrays = dict[str, Floats]


def in_batches(classifier: Classifier, texts: Batch, run: Callable[[Batch], Arrays], description: str) -> Arrays:
    """Call `run` on batches of similar lengths, with a batch on each core. Return its arrays in the texts' order."""
    groups = split_by_budget(texts.lengths, classifier.model.token_budget)
    with ThreadPoolExecutor(classifier.threads) as workers, progress_bar() as progress:
        running = workers.map(lambda rows: run(texts.select(rows)), groups)
        parts = list(progress.track(running, len(groups), description=description))
    return in_order(parts, groups)
