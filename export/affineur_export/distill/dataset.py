"""What the heads learn from: many texts, and what the bundle itself computes for each."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from affineur.console import progress_bar
from affineur.engine.batch import Batch, split_by_budget, starts
from affineur.engine.model import Model
from affineur.types import Floats, Ints, Text
from affineur_export.distill.perturb import perturb

TOKENS = 900_000  # run through the full model, which is most of an export's time
ALTERED_PER_TEXT = 6


@dataclass(frozen=True)
class Lessons:
    batch: Batch  # every text, in random order
    logits: Floats  # [texts, classes], at full depth
    pooled: dict[int, Floats]  # by depth, [texts, 2 H] in fp16: the tokens' mean, then [CLS]


def prepare(model: Model, threads: int, texts: list[Text], words: list[str], depths: list[int]) -> Lessons:
    """Ask the full model about the texts, and about altered ones: it knows its training texts too well to hesitate."""
    rng = np.random.default_rng(0)
    texts = [texts[at] for at in rng.permutation(len(texts))]
    affordable = int(TOKENS / model.tokenizer.encode(texts[:1000]).batch.lengths.mean())
    given = texts[: affordable // 2]
    everything = given + perturb(texts, min(affordable - len(given), ALTERED_PER_TEXT * len(given)), rng, words)
    batch = model.tokenizer.encode([everything[at] for at in rng.permutation(len(everything))])[0]
    groups = split_by_budget(batch.lengths, model.token_budget)

    def run(rows: Ints) -> list[Floats]:
        pooled = []
        for depth, step in enumerate(model.steps(batch.select(rows), all_cores=False)):
            if step.rest is not None and depth in depths:
                pooled.append(_pool(step.rest))
        assert step.outputs is not None
        return [step.outputs.logits, *pooled]

    with ThreadPoolExecutor(threads) as workers, progress_bar() as progress:
        done = progress.track(workers.map(run, groups), len(groups), description="Asking the full model")
        columns = list(zip(*done, strict=True))
    back = np.argsort(np.concatenate(groups))
    logits, *pooled = (np.concatenate(columns.pop(0))[back] for _ in range(len(columns)))
    return Lessons(batch, logits, dict(zip(depths, pooled, strict=True)))


def _pool(batch: Batch) -> Floats:
    assert batch.hidden is not None
    layout = batch.feeds(["slots", "mask"])
    means = (layout["mask"] / batch.lengths[:, None]).astype(np.float32)[:, None] @ batch.hidden[layout["slots"]]
    return np.hstack([means[:, 0], batch.hidden[starts(batch.lengths)]]).astype(np.float16)
