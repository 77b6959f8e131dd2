"""Adding a certified student to a bundle. The model itself is not touched."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from affineur.bundle import Bundle, Calibration, Exit
from affineur.console import plural
from affineur.engine.cpu import CpuGraph
from affineur.types import Floats, Text
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.distill import policy
from affineur_export.distill.dataset import distillation_set
from affineur_export.distill.student import distill
from affineur_export.novelty.score import Rarity
from affineur_export.verify.budget import TOTAL_AGREEMENT
from affineur_export.verify.parity import ParityCheck, Trial, open_classifier
from affineur_export.verify.running import in_batches

MIN_TEXTS = 500
SAMPLING_ROOM = 0.003  # so that the whole is inside the budget on other texts too


def add_student(
    trials: list[Trial],
    parity: ParityCheck,
    checkpoint: Checkpoint,
    texts: list[Text],
    decisions: list[str],
    *,
    rarity: Rarity | None,
    unseen: int,
    calibrate: Callable[[Bundle], Calibration],
    dressed: bool,
    tokens: int,
) -> list[Trial]:
    """Distill a student on `texts`, and certify it on the parity check's first texts, which are `unseen`.

    It learns from the first variant, and is certified against each. Return the trials with their student, where they
    can have one, and with their logits at adaptive depth. Why it was kept or not is appended to `decisions`. `rarity`
    is part of the bundle's novelty score, and `calibrate` fits the calibration of a bundle that has no student yet.
    With `dressed`, the student also learns to ignore the dressing of e-mails. It learns from `tokens` at most.
    """
    trial, *others = trials
    bundle = trial.bundle
    full_logits = trial.outputs[:unseen]
    if obstacle := _obstacle(bundle, len(texts), full_logits):
        decisions.append(f"No early exits: {obstacle}.")
        return trials
    calibration = calibrate(bundle)
    if calibration.novelty_threshold is None:
        decisions.append("No early exits: the student learns what to flag from the calibration, and there is none.")
        return trials
    assert rarity is not None  # the novelty score takes fewer texts than the student
    file = bundle.path / "student.onnx"
    with open_classifier(bundle) as classifier:
        extra_words = _random_words(checkpoint)
        data = distillation_set(
            classifier, texts, extra_words=extra_words, rarity=rarity, dressed=dressed, tokens=tokens
        )
        word_embeddings = checkpoint.model.get_input_embeddings().weight.detach().cpu().numpy()
        (temperature,) = calibration.temperatures[trial.variant.stages[-1].id]
        distill(data, word_embeddings, temperature).write(file, rarity)
        batch = classifier.model.tokenizer.encode(parity.texts[:unseen]).batch
        served = in_batches(classifier, batch, CpuGraph(file).run, "Checking the student")
        full = classifier.score(parity.texts[:unseen])
        assert full.novelty is not None
        answers = policy.Answers(
            task=bundle.task,
            student=served["logits"],
            novelty=served["novelty"],
            full=full_logits,
            unfamiliar=full.novelty > calibration.novelty_threshold,
            lengths=batch.lengths,
            layers=classifier.model.layers,
        )
    reference = replace(parity.reference, logits=parity.reference.logits[:unseen])
    closed = Exit(id=file.stem, file=file.name, threshold=1.0, max_tokens=data.max_tokens)

    def certified(variant: Trial) -> policy.ExitOutcome | None:
        outcome = policy.certify(
            replace(answers, full=variant.outputs[:unseen]),
            closed,
            acceptable=lambda logits: not reference.failure(logits, TOTAL_AGREEMENT + SAMPLING_ROOM),
        )
        return outcome if outcome and outcome.work <= 1 - policy.MIN_SAVING else None

    if not (outcome := certified(trial)):
        file.unlink()
        file.with_suffix(".weights").unlink()
        decisions.append("No early exits: the student saves too little work while giving the full model's answers.")
        return trials
    decisions += _describe(outcome)
    kept = [_with_exit(trial, outcome.exit, parity.texts)]
    for other in others:
        outcome = certified(other)
        kept.append(_with_exit(other, outcome.exit, parity.texts) if outcome else other)
    return kept


def _obstacle(bundle: Bundle, texts: int, unseen_logits: Floats) -> str | None:
    """Say why a bundle can have no student, if it cannot."""
    single_label = bundle.task.has_head and not bundle.task.multi_label
    if not (single_label and bundle.manifest.route == "packed"):
        return "they are only for single-label models on the packed route"
    usable = int((~bundle.task.near_ties(unseen_logits)).sum())
    needs = []
    if texts < MIN_TEXTS:
        needs.append(f"{MIN_TEXTS} texts to learn from (there are {texts})")
    if usable < policy.MIN_ROWS:
        needs.append(f"{policy.MIN_ROWS} that training never read, near-ties apart (there are {usable})")
    return f"they need at least {' and '.join(needs)}. Unlabelled texts will do" if needs else None


def _random_words(checkpoint: Checkpoint) -> list[str]:
    """Return words from all over the vocabulary, to show the student what lies outside the task."""
    ids = np.random.default_rng(0).integers(checkpoint.tokenizer.vocab_size, size=(20_000, 1))
    return " ".join(checkpoint.tokenizer.batch_decode(ids.tolist(), skip_special_tokens=True)).split()


def _with_exit(trial: Trial, exit_: Exit, texts: list[Text]) -> Trial:
    first, *layers = trial.variant.stages
    trial = trial.with_fields(stages=[first.model_copy(update={"exit": exit_}), *layers])
    with open_classifier(trial.bundle) as classifier:
        return replace(trial, outputs=classifier.score(texts, "adaptive").logits)


def _describe(outcome: policy.ExitOutcome) -> list[str]:
    return [
        f"Kept early exits. Of unseen texts, the student (a small model that runs before the encoder) answers "
        f"{outcome.leaving.mean():.0%}. That leaves {outcome.work:.0%} of the full model's work.",
        f"Early answers change the label of {outcome.differs.sum():,} of {plural(len(outcome.differs), 'text')}. "
        f"With {policy.CONFIDENCE:.0%} confidence, they change at most {outcome.disagreement_bound:.2%} of such texts.",
    ]
