"""`affineur calibrate`"""

from typing import Annotated

from affineur.cli.options import (
    TARGET_ERROR,
    BundleArgument,
    DataOption,
    DeviceOption,
    LabelColumnOption,
    PairColumnOption,
    TextColumnOption,
    columns,
)


def calibrate(
    bundle: BundleArgument,
    data: DataOption,
    target_error: Annotated[float | None, TARGET_ERROR] = None,
    device: DeviceOption = "cpu",
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
) -> None:
    """Refit a bundle's temperatures and review threshold on fresh labels. Its predicted labels do not change."""
    from affineur.classifier import Classifier
    from affineur.labelled import read_labelled, recalibrate
    from affineur.summary import summarise_calibration

    with Classifier(bundle, device) as classifier:
        examples = read_labelled(data, columns(text_column, pair_column, label_column), classifier.manifest)
        updated = recalibrate(classifier, examples, target_error)
    print(summarise_calibration(updated.variant(device).calibration))
    print(f"{bundle} is now version {updated.version}.")
