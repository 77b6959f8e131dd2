"""What the student learns from: many texts, and what the bundle itself computes for each."""

from dataclasses import dataclass

import numpy as np

from affineur.classifier import Classifier
from affineur.engine.batch import Batch
from affineur.engine.model import Model
from affineur.types import Floats, Text
from affineur_export.distill.perturb import perturb
from affineur_export.novelty.score import Rarity
from affineur_export.training.dressing import dress
from affineur_export.verify.running import Arrays, in_batches

TOKENS = 900_000  # run through the full model by default, which is most of an export's time
PERTURBED_PER_TEXT = 6
DRESSED_SHARE = 0.1


@dataclass(frozen=True)
class DistillationSet:
    """Texts, with what the student must imitate of the full model."""

    batch: Batch
    logits: Floats  # [texts, classes], at full depth
    novelty: Floats  # [texts]
    encoder_novelty: Floats  # [texts]: the novelty less the rarity, which the student can compute exactly
    max_tokens: int  # of a text that the full model read


def distillation_set(
    classifier: Classifier,
    texts: list[Text],
    *,
    extra_words: list[str],
    rarity: Rarity,
    dressed: bool,
    tokens: int = TOKENS,
) -> DistillationSet:
    """Run the full model on the texts and on perturbed copies. With `dressed`, add copies that are dressed as e-mails.

    The perturbed copies are needed because the model knows its training texts too well to hesitate on them. Some of
    their new words come from `extra_words`. A dressed copy gets the answer of the bare text.
    """
    model = classifier.model
    rng = np.random.default_rng(0)
    bare_texts = _with_perturbed_copies(model, texts, extra_words, tokens, rng)
    dressed_texts = dress(bare_texts[: round(DRESSED_SHARE * len(bare_texts))], rng) if dressed else []
    batch = model.tokenizer.encode(bare_texts + dressed_texts).batch
    bare = batch.select(np.arange(len(bare_texts)))

    def run(part: Batch) -> Arrays:
        *_, last = model.steps(part, all_cores=False)
        assert last.outputs is not None
        assert last.outputs.novelty is not None
        return {"logits": last.outputs.logits, "novelty": last.outputs.novelty}

    answers = in_batches(classifier, bare, run, "Running the full model")
    sources = np.arange(len(batch)) % len(bare)  # the bare text that each row comes from
    return DistillationSet(
        batch=batch,
        logits=answers["logits"][sources],
        novelty=answers["novelty"][sources],
        encoder_novelty=(answers["novelty"] - rarity.of(bare))[sources].astype(np.float32),
        max_tokens=int(bare.lengths.max()),
    )


def _with_perturbed_copies(
    model: Model, texts: list[Text], extra_words: list[str], tokens: int, rng: np.random.Generator
) -> list[Text]:
    """Return about this many `tokens` of texts at most, in random order. Up to half of them are the given ones."""
    shuffled = [texts[index] for index in rng.permutation(len(texts))]
    mean_length = model.tokenizer.encode(shuffled[:1000]).batch.lengths.mean()
    affordable = int(tokens / mean_length)
    given = shuffled[: affordable // 2]
    copies = min(affordable - len(given), PERTURBED_PER_TEXT * len(given))
    everything = given + perturb(shuffled, copies, rng, extra_words)
    return [everything[index] for index in rng.permutation(len(everything))]
