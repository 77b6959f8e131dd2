"""Adding a certified student to the variants of an export. The model itself is not touched."""

from collections.abc import Callable
from dataclasses import replace

from affineur.bundle import Bundle, Calibration, Exit
from affineur.types import Floats, Text
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.distill.candidate import MIN_AGREEMENT, TOO_WEAK, describe, shortage, train_candidate, unfit_model
from affineur_export.novelty.score import Rarity
from affineur_export.verify.parity import ParityCheck, Trial, open_classifier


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
    can have one, and with their logits at adaptive depth. Why it was kept or not is appended to `decisions`.
    `calibrate` fits the calibration of a bundle that has no student yet. The rest is as for `train_candidate`.
    """
    first = trials[0]
    if obstacle := unfit_model(first.bundle) or shortage(first.bundle, len(texts), first.outputs[:unseen]):
        decisions.append(f"No early exits: {obstacle}.")
        return trials
    assert rarity is not None  # the novelty score takes fewer texts than the student
    calibration = calibrate(first.bundle)
    with open_classifier(first.bundle) as classifier:
        candidate = train_candidate(
            classifier,
            texts,
            parity.texts[:unseen],
            word_embeddings=checkpoint.model.get_input_embeddings().weight.detach().cpu().numpy(),
            rarity=rarity,
            calibration=calibration,
            dressed=dressed,
            tokens=tokens,
        )
    reference = replace(parity.reference, logits=parity.reference.logits[:unseen])

    def acceptable(logits: Floats) -> bool:
        return not reference.failure(logits, MIN_AGREEMENT)

    outcomes = [candidate.certified(trial.outputs[:unseen], acceptable) for trial in trials]
    if not outcomes[0]:
        candidate.discard()
        decisions.append(f"No early exits: {TOO_WEAK}.")
        return trials
    decisions += describe(outcomes[0])
    return [
        _with_exit(trial, outcome.exit, parity.texts) if outcome else trial
        for trial, outcome in zip(trials, outcomes, strict=True)
    ]


def _with_exit(trial: Trial, exit_: Exit, texts: list[Text]) -> Trial:
    trial = trial.with_fields(stages=trial.variant.with_student(exit_).stages)
    with open_classifier(trial.bundle) as classifier:
        return replace(trial, outputs=classifier.score(texts, "adaptive").logits)
