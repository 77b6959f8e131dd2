"""A bundle -> the same bundle with a student for other texts. It takes no label and no checkpoint."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

import numpy as np

from affineur.bundle import STUDENT_FILES, Bundle, Variant, bundle_files, read_bundle, read_manifest, seal
from affineur.bundle.digests import TextSet
from affineur.bundle.replacing import replacing_folder
from affineur.engine.guard import DISAGREEMENT_BUDGET
from affineur.errors import ConflictError, InputError
from affineur.evaluation.cross_validation import CrossValidation
from affineur.evaluation.held_out import among
from affineur.evaluation.student import BothDepths
from affineur.stats.intervals import upper_bound
from affineur.text.cleaning import cleaned
from affineur.types import Depth, Floats, Text, duplicate_key
from affineur_export.data import CHECKING_TEXTS
from affineur_export.distill import candidate as student
from affineur_export.distill import dataset
from affineur_export.distill.policy import CONFIDENCE, ExitOutcome
from affineur_export.graph.tables import first_table
from affineur_export.novelty.score import Rarity
from affineur_export.verify.budget import Reference
from affineur_export.verify.parity import open_classifier

MOST_TEXTS = 50_000  # more would not be read


def distill(
    folder: Path, texts: Sequence[Text], traffic: Sequence[Text] | None = None, *, tokens: int = dataset.TOKENS
) -> Bundle:
    """Give the bundle in `folder` a new student, and return it. Its answers at full depth do not change.

    Whatever fails, the folder stays as it was.

    Args:
        folder: The bundle.
        texts: What the student learns from. Without `traffic`, they must be drawn at random, and some are kept aside
            to certify it.
        traffic: Texts that were drawn at random, to certify the student on.
        tokens: How many tokens the student learns from, at most.
    """
    current = read_bundle(folder)
    require_fit_model(current)
    learning, unseen = _split(current, texts, traffic)
    with replacing_folder(current.path, bundle_files) as draft_folder:
        for name in current.manifest.files.keys() - set(STUDENT_FILES):
            shutil.copy(current.path / name, draft_folder)
        draft = Bundle(draft_folder, current.manifest)
        bare = [_without_student(variant) for variant in draft.manifest.variants.values()]
        outcomes = _certified(draft, bare, learning, unseen, tokens)
        _require_gain(current, outcomes[0], unseen)
        for variant, outcome in zip(bare, outcomes, strict=True):
            draft = draft.with_variant(_with_student(draft, variant, outcome, unseen) if outcome else variant)
        seal(draft.with_fields(provenance=draft.manifest.provenance.having_read(TextSet.of(learning))))
        if read_manifest(current.path) != current.manifest:
            raise ConflictError(f"{current.path} was replaced in the meantime. Run the command again.")
    return read_bundle(current.path)


def require_fit_model(bundle: Bundle) -> None:
    """Raise an `InputError` if no texts could give this bundle a student."""
    if obstacle := student.unfit_model(bundle):
        raise InputError(f"{bundle.path} can have no early exits: {obstacle}.")
    if not bundle.variant("cpu").novelty:
        raise InputError(
            f"{bundle.path} has no novelty score, which a student must imitate. Export it again, with the texts that "
            "trained it as --texts."
        )


def _split(bundle: Bundle, texts: Sequence[Text], traffic: Sequence[Text] | None) -> tuple[list[Text], list[Text]]:
    """Return the texts to learn from and those that certify: cleaned, distinct, and with none on both sides."""
    cleaning = bundle.manifest.cleaning
    provenance = bundle.manifest.provenance
    rng = np.random.default_rng(0)

    def drawn(given: Sequence[Text]) -> dict[str, Text]:
        rows = rng.permutation(len(given))[:MOST_TEXTS].tolist()
        return {duplicate_key(cleaned(given[row], cleaning)): given[row] for row in rows}

    learning = drawn(texts)
    random_texts = learning if traffic is None else drawn(traffic)
    was_read = among(provenance.learnt | provenance.read, list(random_texts.values()), cleaning)
    spare = len(learning) // 3 if traffic is None else len(random_texts)
    unseen = dict(islice(compress(random_texts.items(), ~was_read), min(CHECKING_TEXTS, spare)))
    to_learn = [cleaned(text, cleaning) for key, text in learning.items() if key not in unseen]
    return to_learn, [cleaned(text, cleaning) for text in unseen.values()]


def _without_student(variant: Variant) -> Variant:
    """Return the variant with no exit. Both of its depths are then calibrated as full depth is."""
    calibration = variant.calibration
    last = variant.stages[-1].id
    sensitive = calibration.sensitive
    changes = {
        "temperatures": {stage: values for stage, values in calibration.temperatures.items() if stage == last},
        "review": _as_at_full_depth(calibration.review),
        "profiles": _as_at_full_depth(calibration.profiles),
        "sensitive": sensitive and sensitive.model_copy(update={"thresholds": _as_at_full_depth(sensitive.thresholds)}),
    }
    checks = variant.full_depth_checks or variant.checks
    return variant.with_student(None).model_copy(
        update={"calibration": calibration.model_copy(update=changes), "checks": checks}
    )


def _as_at_full_depth[T](by_depth: dict[Depth, T]) -> dict[Depth, T]:
    return {"adaptive": by_depth["full"], "full": by_depth["full"]} if by_depth else {}


def _certified(
    draft: Bundle, variants: list[Variant], learning: list[Text], unseen: list[Text], tokens: int
) -> list[ExitOutcome | None]:
    """Train the student on the first variant, and certify it against each."""
    as_given = draft.with_fields(cleaning=0, windows=1)
    full_logits = []
    for variant in variants:
        with open_classifier(as_given.with_only(variant)) as classifier:
            full_logits.append(classifier.score(unseen).logits)
        if obstacle := student.shortage(draft, len(learning), full_logits[-1]):
            raise InputError(f"No early exits: {obstacle}. The bundle is unchanged.")
    first = variants[0]
    assert first.novelty is not None
    embeddings_file = next(stage.file for stage in first.stages if stage.file)
    with open_classifier(as_given.with_only(first)) as classifier:
        candidate = student.train_candidate(
            classifier,
            learning,
            unseen,
            word_embeddings=first_table(draft.path / embeddings_file).astype(np.float32),
            rarity=Rarity(first_table(draft.path / first.novelty)),
            calibration=first.calibration,
            dressed=bool(draft.manifest.cleaning),
            tokens=tokens,
        )
    return [_certify(candidate, variant, logits) for variant, logits in zip(variants, full_logits, strict=True)]


def _certify(candidate: student.Candidate, variant: Variant, full_logits: Floats) -> ExitOutcome | None:
    """The student may use what the variant's own arithmetic left of the budget of agreement with the checkpoint."""
    used = 1 - variant.checks.agreement if variant.checks else 0
    reference = Reference(candidate.answers.task, full_logits, truth=np.zeros(0, np.int64))
    return candidate.certified(full_logits, lambda logits: not reference.failure(logits, student.MIN_AGREEMENT + used))


def _require_gain(current: Bundle, outcome: ExitOutcome | None, unseen: list[Text]) -> None:
    """Refuse a student that is of no use, or that answers fewer texts than one which still agrees with the encoder."""
    if not outcome:
        raise InputError(f"No early exits: {student.TOO_WEAK}. Give more texts. The bundle is unchanged.")
    with open_classifier(current.with_fields(cleaning=0).with_only(current.variant("cpu"))) as classifier:
        present = BothDepths.of(classifier, unseen)
    differs = ~current.task.agree(present.adaptive, present.full)[~current.task.near_ties(present.full)]
    still_agrees = upper_bound(int(differs.sum()), len(differs), CONFIDENCE) <= DISAGREEMENT_BUDGET
    if still_agrees and present.early.mean() > outcome.leaving.mean():
        raise InputError(
            f"The present student still agrees with the full model on these texts, and answers "
            f"{present.early.mean():.0%} of them, where a new one would answer {outcome.leaving.mean():.0%}. "
            "Give more texts, or more recent ones. The bundle is unchanged."
        )


def _with_student(draft: Bundle, variant: Variant, outcome: ExitOutcome, unseen: list[Text]) -> Variant:
    """Add the student and calibrate it. The folds of a build keep its answers too, for their next calibration."""
    variant = variant.with_student(outcome.exit)
    with open_classifier(draft.with_fields(cleaning=0).with_only(variant)) as classifier:
        answers = BothDepths.of(classifier, unseen)
    folds = CrossValidation.read(draft.path)
    if folds and variant.precision == draft.variant("cpu").precision:
        replace(folds, **vars(answers)).write(draft.path)
    checks = variant.checks
    if checks:
        checks = checks.model_copy(update={"decisions": checks.decisions + student.describe(outcome)})
    calibration = answers.extend(variant.calibration, draft.task, variant)
    changes = {"calibration": calibration, "checks": checks, "full_depth_checks": variant.checks}
    return variant.model_copy(update=changes)
