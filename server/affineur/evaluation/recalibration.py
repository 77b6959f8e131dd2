"""Replacing the calibration of a bundle on disk."""

from collections.abc import Callable

from affineur.bundle import Bundle, Calibration, Source, read_manifest, write_manifest
from affineur.classifier import Classifier
from affineur.engine.loading import best_device
from affineur.errors import ConflictError, InputError
from affineur.evaluation.calibration import MIN_ROWS, ReviewSettings
from affineur.evaluation.cross_validation import CrossValidation
from affineur.evaluation.held_out import calibration_for, unseen_by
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
    return _replace_calibrations(classifier, lambda each: calibration_for(each, examples, settings, source))


def calibrate_on_folds(classifier: Classifier, settings: ReviewSettings) -> Bundle:
    """Do as `recalibrate`, with no new label: a bundle from `build` keeps the answers of its cross-validation."""
    cross_validation = CrossValidation.read(classifier.bundle.path)
    if cross_validation is None:
        raise InputError(f"{classifier.bundle.path} was not cross-validated. Give either --data FILE or --audit.")

    def fit(each: Classifier) -> Calibration:
        calibration = cross_validation.calibration(each.task, each.model.variant, settings)
        if not each.calibration.cross_validated:
            return calibration
        return calibration.model_copy(update={"texts": each.calibration.texts, "source": each.calibration.source})

    return _replace_calibrations(classifier, fit)


def _replace_calibrations(classifier: Classifier, fit: Callable[[Classifier], Calibration]) -> Bundle:
    """Fit every variant on its own answers, so that no device keeps the old target or automates a sensitive label."""
    bundle = classifier.bundle
    for variant in classifier.manifest.variants.values():
        if variant == classifier.model.variant:
            calibration = fit(classifier)
        else:
            with Classifier(bundle.with_only(variant), best_device(variant), guard_share=0) as other:
                calibration = fit(other)
        bundle = bundle.with_variant(variant.model_copy(update={"calibration": calibration}))
    if read_manifest(bundle.path) != classifier.manifest:
        raise ConflictError(f"{bundle.path} was replaced while it was being calibrated. Run the command again.")
    write_manifest(bundle)
    return bundle
