"""What the exits learn from: many texts, and what the bundle itself computes for each."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from affineur.console import progress_bar
from affineur.engine.batch import PAD_INDICES, Batch, split_by_budget, starts
from affineur.engine.model import Model
from affineur.types import Floats, Ints, Text
from affineur_export.distill.perturb import perturb

TOKENS = 900_000  # run through the full model, which is most of an export's time
PERTURBED_PER_TEXT = 6


@dataclass(frozen=True)
class DistillationSet:
    """Texts, with the full model's logits to imitate, and the features that the exits after a layer read."""

    batch: Batch  # every text, in random order
    logits: Floats  # [texts, classes], at full depth
    pooled: dict[int, Floats]  # by layer, [texts, 2 H] in fp16: the tokens' mean, then [CLS]


def distillation_set(
    model: Model, texts: list[Text], *, extra_words: list[str], layers: list[int], threads: int
) -> DistillationSet:
    """Run the full model on the texts and on perturbed copies, and pool the output of each of these `layers`.

    The copies are needed because the model knows its training texts too well to hesitate on them. Some of their new
    words come from `extra_words`.
    """
    batch = model.tokenizer.encode(_with_perturbed_copies(model, texts, extra_words)).batch
    groups = split_by_budget(batch.lengths, model.token_budget)
    logits = np.empty((len(batch), model.classes), np.float32)
    pooled_parts: dict[int, list[Floats]] = {layer: [] for layer in layers}

    def run(rows: Ints) -> tuple[Floats, dict[int, Floats]]:
        pooled = {}
        for layer, step in enumerate(model.steps(batch.select(rows), all_cores=False)):
            if step.rest is not None and layer in layers:
                pooled[layer] = _pool(step.rest)
        assert step.outputs is not None
        return step.outputs.logits, pooled

    with ThreadPoolExecutor(threads) as workers, progress_bar() as progress:
        results = progress.track(workers.map(run, groups), len(groups), description="Running the full model")
        for rows, (group_logits, group_pooled) in zip(groups, results, strict=True):
            logits[rows] = group_logits
            for layer, features in group_pooled.items():
                pooled_parts[layer].append(features)
    original_order = np.argsort(np.concatenate(groups))
    pooled = {layer: np.concatenate(pooled_parts.pop(layer))[original_order] for layer in layers}
    return DistillationSet(batch, logits, pooled)


def _with_perturbed_copies(model: Model, texts: list[Text], extra_words: list[str]) -> list[Text]:
    """Return about TOKENS tokens of texts at most, in random order. Up to half of them are the given ones."""
    rng = np.random.default_rng(0)
    shuffled = [texts[index] for index in rng.permutation(len(texts))]
    mean_length = model.tokenizer.encode(shuffled[:1000]).batch.lengths.mean()
    affordable = int(TOKENS / mean_length)
    given = shuffled[: affordable // 2]
    copies = min(affordable - len(given), PERTURBED_PER_TEXT * len(given))
    everything = given + perturb(shuffled, copies, rng, extra_words)
    return [everything[index] for index in rng.permutation(len(everything))]


def _pool(batch: Batch) -> Floats:
    """Return the mean of each text's tokens, then its [CLS] vector: [B, 2 H]."""
    assert batch.hidden is not None
    pad_indices, mask = batch.feeds([PAD_INDICES, "mask"]).values()
    shares = (mask / batch.lengths[:, None]).astype(np.float32)  # [B, L]
    means = shares[:, None] @ batch.hidden[pad_indices]  # [B, 1, H]
    first_tokens = batch.hidden[starts(batch.lengths)]
    return np.hstack([means[:, 0], first_tokens]).astype(np.float16)
