"""Adding the novelty score to a bundle."""

from dataclasses import replace

import numpy as np

from affineur.bundle import Bundle
from affineur.classifier import Classifier
from affineur.console import plural
from affineur.engine.batch import Batch
from affineur.types import Floats, Text
from affineur_export.novelty.score import Distance, NoveltyScore, Rarity, Resemblance
from affineur_export.verify.parity import open_classifier
from affineur_export.verify.running import in_batches

MIN_TEXTS = 100
MAX_TEXTS = 50_000  # whose tokens are counted
MIN_OFF_TOPIC_TEXTS = 10
TOKENS = 250_000  # of each kind of text, that are run through the model at most
VECTORS: tuple[str, ...] = ("pooled", "vectors")  # the outputs of the last stage whose distances count
FILE = "novelty.onnx"


def add_novelty(
    bundle: Bundle, texts: list[Text], off_topic: list[Text], vocabulary: int, decisions: list[str]
) -> tuple[Bundle, Rarity | None]:
    """Fit the score on `texts`, which stand for all that is familiar, and on any examples of `off_topic` texts.

    Return the bundle with its new graph, and the part of the score that needs no encoder. If the texts are too few,
    return the bundle as it is. Either way, `decisions` is told.
    """
    if len(texts) < MIN_TEXTS:
        decisions.append(
            f"Off-topic texts will not be flagged as unfamiliar: that takes at least {MIN_TEXTS} texts in --texts "
            f"(it has {len(texts)}). Give it the file that the model was trained on."
        )
        return bundle, None
    with open_classifier(bundle) as classifier:
        batch = classifier.model.tokenizer.encode(texts[:: len(texts) // MAX_TEXTS + 1]).batch
        outputs = _sampled_outputs(classifier, batch)
        others = None
        decision = f"Learnt which texts are familiar from {plural(len(texts), 'text')}"
        if len(off_topic) >= MIN_OFF_TOPIC_TEXTS:
            others = _sampled_outputs(classifier, classifier.model.tokenizer.encode(off_topic).batch)
            decision += f", and which are not from {plural(len(off_topic), 'off-topic text')}"
        variant = classifier.model.variant
    score = fit_score(batch, outputs, others, vocabulary)
    score.write(bundle.path / FILE)
    decisions.append(f"{decision}.")
    return bundle.with_variant(variant.model_copy(update={"novelty": FILE})), score.rarity


def fit_score(
    batch: Batch, outputs: dict[str, Floats], off_topic: dict[str, Floats] | None, vocabulary: int
) -> NoveltyScore:
    """Fit on the familiar texts' tokens, and on the last stage's `outputs` for them and for any `off_topic` ones."""
    classes = outputs["logits"].argmax(1)
    names = [name for name in VECTORS if name in outputs] or ["logits"]  # a portable graph gives its logits alone
    distances = {name: Distance.fit(outputs[name], classes) for name in names}
    score = NoveltyScore(Rarity.fit(batch, vocabulary), distances)
    if off_topic is None:
        return score
    return replace(score, resemblance=Resemblance.fit(score.features(outputs), score.features(off_topic)))


def _sampled_outputs(classifier: Classifier, batch: Batch) -> dict[str, Floats]:
    """Return the last stage's outputs for a random sample of the texts, of about `TOKENS` tokens at most."""
    shuffled = np.random.default_rng(0).permutation(len(batch))
    sample = batch.select(shuffled[batch.lengths[shuffled].cumsum() <= TOKENS])
    return in_batches(classifier, sample, classifier.model.last_outputs, "Learning what is familiar")
