"""Replacing the calibration of a bundle on disk."""

from collections.abc import Callable

from affineur.bundle import Bundle, Source, Variant, read_manifest, write_manifest
from affineur.classifier import Classifier
from affineur.engine.loading import best_device
from affineur.errors import ConflictError, InputError
from affineur.evaluation.calibration import MIN_ROWS, ReviewSettings
from affineur.evaluation.cross_validation import CrossValidation
from affineur.evaluation.held_out import calibration_for, unseen_by
from affineur.evaluation.student import with_novelty_band
from affineur.types import Examples


def recalibrate(
    classifier: Classifier, examples: Examples, settings: ReviewSettings | None = None, source: Source | None = None
) -> Bundle:
    """Replace the calibration of each variant of the classifier's bundle on disk, and return the new bundle.

    Without `settings`, the bundle keeps its own. Too few rows are an `InputError`.
    """
    classifier.task.require_head()
    settings = settings or ReviewSettings.of(classifier.calibration)
    if classifier.manifest.format == 1 and (settings.sensitive or settings.none_label in classifier.labels):
        raise InputError(
            f"{classifier.bundle.path} has format 1, which cannot keep a label from being automated. "
            "Export it again, with the same options."
        )
    rows = len(unseen_by(classifier, examples).on_topic(settings.none_label).texts)
    if rows < MIN_ROWS:
        raise InputError(
            f"Calibration needs at least {MIN_ROWS} different labelled texts that are on topic, did not train the "
            f"model and were not chosen by a queue, and there {'is' if rows == 1 else 'are'} {rows}. "
            "The bundle is unchanged."
        )

    def fit(each: Classifier) -> Variant:
        variant = each.model.variant
        calibration = calibration_for(each, examples, settings, source)
        student = variant.student
        if student and student.calibration_sets_band and calibration.novelty_threshold is not None:
            texts = unseen_by(each, examples).on_topic(settings.none_label).texts
            variant = variant.with_student(with_novelty_band(each, student, texts, calibration.novelty_threshold))
            with Classifier(each.bundle.with_only(variant), each.device, guard_share=0) as with_band:
                calibration = calibration_for(with_band, examples, settings, source)
        return variant.model_copy(update={"calibration": calibration})

    return _replace_variants(classifier, fit)


def calibrate_on_folds(classifier: Classifier, settings: ReviewSettings) -> Bundle:
    """Do as `recalibrate`, with no new label: a bundle from `build` keeps the answers of its cross-validation."""
    cross_validation = CrossValidation.read(classifier.bundle.path)
    if cross_validation is None:
        raise InputError(f"{classifier.bundle.path} was not cross-validated. Give either --data FILE or --audit.")

    def fit(each: Classifier) -> Variant:
        calibration = cross_validation.calibration(each.task, each.model.variant, settings)
        if each.calibration.cross_validated:
            held_out = {"texts": each.calibration.texts, "source": each.calibration.source}
            calibration = calibration.model_copy(update=held_out)
        return each.model.variant.model_copy(update={"calibration": calibration})

    return _replace_variants(classifier, fit)


def _replace_variants(classifier: Classifier, fit: Callable[[Classifier], Variant]) -> Bundle:
    """Fit every variant on its own answers, so that no device keeps the old target or automates a sensitive label."""
    bundle = classifier.bundle
    for variant in classifier.manifest.variants.values():
        if variant == classifier.model.variant:
            fitted = fit(classifier)
        else:
            with Classifier(bundle.with_only(variant), best_device(variant), guard_share=0) as other:
                fitted = fit(other)
        bundle = bundle.with_variant(fitted)
    if read_manifest(bundle.path) != classifier.manifest:
        raise ConflictError(f"{bundle.path} was replaced while it was being calibrated. Run the command again.")
    write_manifest(bundle)
    return bundle
