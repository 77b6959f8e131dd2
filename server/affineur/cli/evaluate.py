"""`affineur evaluate`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from affineur.cli.options import (
    BundleArgument,
    DataOption,
    DepthOption,
    DeviceOption,
    EncodingOption,
    LabelColumnOption,
    NoneLabelOption,
    PairColumnOption,
    TextColumnOption,
    columns,
)


def evaluate(
    bundle: BundleArgument,
    data: DataOption,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report.")] = None,
    none_label: NoneLabelOption = None,
    depth: DepthOption = "adaptive",
    device: DeviceOption = "cpu",
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Measure a bundle's accuracy, its calibration, and how much it can handle without review."""
    from affineur.classifier import Classifier
    from affineur.evaluation.calibration import ReviewSettings
    from affineur.evaluation.held_out import outcomes, read_labelled
    from affineur.evaluation.metrics import assess
    from affineur.evaluation.report import headline, render
    from affineur.files import STANDARD_STREAM, write_rows

    with Classifier(bundle, device) as classifier:
        settings = ReviewSettings.of(classifier.calibration).changed(classifier.labels, none_label=none_label)
        asked = columns(text_column, pair_column, label_column)
        examples = read_labelled(data, asked, classifier.manifest, settings.none_label)
        evaluation = assess(outcomes(classifier, examples, depth, settings.none_label), settings)
    if as_json:
        figures = {"model": classifier.version, **asdict(evaluation)}
        with write_rows(STANDARD_STREAM, list(figures)) as write:  # UTF-8, whatever the locale
            write(figures)
    else:
        for name, value in headline(evaluation).items():
            print(f"{name:<26}{value}")
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        title = f"{bundle.name} ({classifier.version}) on {data.name}"
        report.write_text(render(evaluation, title), encoding="utf-8")
