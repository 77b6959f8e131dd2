"""Training a student for a model, and finding how many texts it may answer. It takes no label and no checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from affineur.bundle import STUDENT_FILES, Bundle, Calibration, Exit
from affineur.classifier import Classifier
from affineur.console import plural
from affineur.engine.cpu import CpuGraph
from affineur.types import Floats, Text
from affineur_export.distill import policy
from affineur_export.distill.dataset import distillation_set
from affineur_export.distill.student import distill
from affineur_export.novelty.score import Rarity
from affineur_export.verify.budget import TOTAL_AGREEMENT
from affineur_export.verify.running import in_batches

FILE = STUDENT_FILES[0]
MIN_TEXTS = 500
MIN_AGREEMENT = TOTAL_AGREEMENT + 0.003  # with room, so that the whole is inside the budget on other texts too
RANDOM_TOKENS = 20_000
TOO_WEAK = "the student saves too little work while giving the full model's answers"


@dataclass(frozen=True)
class Candidate:
    """A student that is written in a bundle's folder, but that no variant uses yet."""

    folder: Path
    closed: Exit
    answers: policy.Answers

    def certified(self, full_logits: Floats, acceptable: Callable[[Floats], bool]) -> policy.ExitOutcome | None:
        """Open the exit as far as a variant with these answers to the unseen texts allows, if that is worth it."""
        outcome = policy.certify(replace(self.answers, full=full_logits), self.closed, acceptable)
        return outcome if outcome and outcome.work <= 1 - policy.MIN_SAVING else None

    def discard(self) -> None:
        """Delete its files."""
        for name in STUDENT_FILES:
            (self.folder / name).unlink()


def train_candidate(
    classifier: Classifier,
    texts: list[Text],
    unseen: list[Text],
    *,
    word_embeddings: Floats,
    rarity: Rarity,
    calibration: Calibration,
    dressed: bool,
    tokens: int,
) -> Candidate:
    """Distill a student on `texts`, write it in the classifier's folder, and have both models answer `unseen` texts.

    Args:
        classifier: The full model. It must read one window of each text, as it is given.
        texts: What the student learns from.
        unseen: Random texts that neither model has learnt.
        word_embeddings: The encoder's, [vocabulary, hidden].
        rarity: The part of the bundle's novelty score that needs no encoder.
        calibration: That of the full model, which may be uncalibrated.
        dressed: Whether the student also learns to ignore the dressing of e-mails.
        tokens: How many it learns from, at most.
    """
    model = classifier.model
    file = classifier.bundle.path / FILE
    # Words from all over the vocabulary show the student what lies outside the task.
    random_ids = np.random.default_rng(0).integers(model.tokenizer.vocabulary, size=RANDOM_TOKENS)
    extra_words = " ".join(model.tokenizer.spellings(random_ids)).split()
    data = distillation_set(classifier, texts, extra_words=extra_words, rarity=rarity, dressed=dressed, tokens=tokens)
    (temperature,) = calibration.temperatures.get(model.variant.stages[-1].id, [1.0])
    distill(data, word_embeddings, temperature).write(file, rarity)
    batch = model.tokenizer.encode(unseen).batch
    served = in_batches(classifier, batch, CpuGraph(file).run, "Checking the student")
    full = classifier.score(unseen)
    assert full.novelty is not None
    threshold = calibration.novelty_threshold
    answers = policy.Answers(
        task=classifier.task,
        student=served["logits"],
        novelty=served["novelty"],
        full=full.logits,
        unfamiliar=None if threshold is None else full.novelty > threshold,
        lengths=batch.lengths,
        layers=model.layers,
    )
    closed = Exit(
        id=file.stem, file=FILE, threshold=1.0, max_tokens=data.max_tokens, calibration_sets_band=threshold is None
    )
    return Candidate(file.parent, closed, answers)


def unfit_model(bundle: Bundle) -> str | None:
    """Say why no student can serve this kind of model, if none can. The words follow "No early exits:"."""
    single_label = bundle.task.has_head and not bundle.task.multi_label
    if single_label and bundle.manifest.route == "packed":
        return None
    return "they are only for single-label models on the packed route"


def shortage(bundle: Bundle, texts: int, unseen_logits: Floats) -> str | None:
    """Say what is missing, given how many texts there are to learn from, and the full model's answers to the others."""
    usable = int((~bundle.task.near_ties(unseen_logits)).sum())
    needs = []
    if texts < MIN_TEXTS:
        needs.append(f"{MIN_TEXTS} texts to learn from (there are {texts})")
    if usable < policy.MIN_ROWS:
        needs.append(f"{policy.MIN_ROWS} that training never read, near-ties apart (there are {usable})")
    return f"they need at least {' and '.join(needs)}. Unlabelled texts will do" if needs else None


def describe(outcome: policy.ExitOutcome) -> list[str]:
    """Say what a certified student does."""
    return [
        f"Kept early exits. Of unseen texts, the student (a small model that runs before the encoder) answers "
        f"{outcome.leaving.mean():.0%}. That leaves {outcome.work:.0%} of the full model's work.",
        f"Early answers change the label of {outcome.differs.sum():,} of {plural(len(outcome.differs), 'text')}. "
        f"With {policy.CONFIDENCE:.0%} confidence, they change at most {outcome.disagreement_bound:.2%} of such texts.",
    ]
