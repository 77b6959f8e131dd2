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
    PairColumnOption,
    TextColumnOption,
    columns,
)


def evaluate(
    bundle: BundleArgument,
    data: DataOption,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML report.")] = None,
    depth: DepthOption = "adaptive",
    device: DeviceOption = "cpu",
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Measure a bundle's accuracy, its calibration, and how much it can handle without review."""
    from affineur.classifier import Classifier
    from affineur.evaluation.held_out import outcomes, read_labelled
    from affineur.evaluation.metrics import assess
    from affineur.evaluation.report import headline, render
    from affineur.files import STANDARD_STREAM, write_rows

    with Classifier(bundle, device) as classifier:
        examples = read_labelled(data, columns(text_column, pair_column, label_column), classifier.manifest)
        evaluation = assess(outcomes(classifier, examples, depth), classifier.calibration.target_error)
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
