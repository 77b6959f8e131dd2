"""`affineur calibrate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from affineur.cli.options import (
    TARGET_ERROR,
    BundleArgument,
    DeviceOption,
    EncodingOption,
    LabelColumnOption,
    NoneLabelOption,
    PairColumnOption,
    SensitiveOption,
    TextColumnOption,
    columns,
)
from affineur.cli.queue import DbOption, QueueOption
from affineur.console import note, plural
from affineur.errors import InputError
from affineur.types import DEFAULT_NONE_LABEL, Examples

if TYPE_CHECKING:
    from affineur.annotation.offline import OfflineQueue


def calibrate(
    bundle: BundleArgument,
    data: Annotated[Path | None, typer.Option(help="Labelled texts, drawn at random and unseen in training.")] = None,
    audit: Annotated[bool, typer.Option("--audit", help="Use the queue's audit labels instead of a file.")] = False,
    folds: Annotated[bool, typer.Option("--folds", help="Go back to the cross-validation of `build`.")] = False,
    target_error: Annotated[float | None, TARGET_ERROR] = None,
    none_label: NoneLabelOption = None,
    sensitive: SensitiveOption = None,
    device: DeviceOption = "cpu",
    db: DbOption = None,
    queue: QueueOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Refit a bundle's temperatures and review threshold on fresh labels. Its labels at full depth do not change.

    A bundle that `build` cross-validated needs no label to change its --target-error or its --sensitive labels.
    """
    from affineur.classifier import Classifier
    from affineur.evaluation.calibration import ReviewSettings
    from affineur.evaluation.held_out import read_labelled, source_of
    from affineur.evaluation.recalibration import calibrate_on_folds, recalibrate
    from affineur.evaluation.summary import describe_other_variants, summarise_calibration

    if [bool(data), audit, folds].count(True) > 1:
        raise InputError("Give either --data FILE, --audit or --folds.")
    with Classifier(bundle, device) as classifier:
        settings = ReviewSettings.of(classifier.calibration).changed(
            classifier.labels, target_error=target_error, none_label=none_label, sensitive=sensitive
        )
        if data:
            asked = columns(text_column, pair_column, label_column)
            examples = read_labelled(data, asked, classifier.manifest, settings.none_label)
            updated = recalibrate(classifier, examples, settings, source_of(data, examples))
        elif audit:
            from affineur.annotation.offline import open_queue

            classifier.task.require_head()
            none_label = settings.none_label or DEFAULT_NONE_LABEL
            settings = settings.changed(classifier.labels, none_label=none_label)
            with open_queue(db, queue, "read", classifier.bundle) as opened:
                examples = _audit_labels(opened, classifier.labels, none_label)
            updated = recalibrate(classifier, examples, settings)
        elif folds or classifier.calibration.cross_validated:
            updated = calibrate_on_folds(classifier, settings)
        else:
            raise InputError("Give either --data FILE or --audit, or --folds for a bundle from `affineur build`.")
    variant = updated.variant(device)
    print(summarise_calibration(variant), *describe_other_variants(updated, variant), sep="\n")
    print(f"{bundle} is now version {updated.version}.")


def _audit_labels(queue: OfflineQueue, classes: list[str], none_label: str) -> Examples:
    """Return the audit labels under the model's own names, less the texts that it may have been trained on.

    A text that no label fits gets `none_label`.
    """
    from affineur.evaluation.held_out import distinct

    label_list = queue.label_list()
    model_names = {label_list.current(name): name for name in classes}  # by their name in the queue today
    if len(model_names) < len(classes):
        raise InputError("Some of this model's labels have been merged in the queue. Run `affineur retrain` first.")
    model_names.setdefault(none_label, none_label)
    audit = distinct(queue.examples("audit", none_label), excluded=queue.examples("active", none_label).texts)
    known = audit.subset([row for row, labels in enumerate(audit.labels) if model_names.keys() >= set(labels)])
    if unknown := len(audit.texts) - len(known.texts):
        left_out = plural(unknown, "audit label")
        note(f"Left out {left_out} that this model does not have. `affineur retrain` learns new labels.")
    renamed = [tuple(model_names[label] for label in labels) for labels in known.labels]
    return Examples(known.texts, renamed, known.columns)
