"""`affineur classify`"""

from pathlib import Path
from typing import Annotated

import typer

from affineur.cli.options import (
    BundleArgument,
    DepthOption,
    DeviceOption,
    EncodingOption,
    PairColumnOption,
    TextColumnOption,
    ThreadsOption,
    columns,
)

FileArgument = Annotated[
    Path, typer.Argument(help="CSV, TSV, JSON, JSON Lines, xlsx, Parquet or one text a line; - is standard input.")
]
OutOption = Annotated[
    Path | None,
    typer.Option(help="A file, in the format of its extension. Default: one JSON result a line on standard output."),
]


def classify(
    bundle: BundleArgument,
    file: FileArgument,
    out: OutOption = None,
    depth: DepthOption = "adaptive",
    device: DeviceOption = "cpu",
    threads: ThreadsOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Classify every row of a file, keeping its order and its columns."""
    from affineur.batch.streaming import open_run
    from affineur.classifier import Classifier

    with (
        Classifier(bundle, device, threads) as classifier,
        open_run(classifier, file, columns(text_column, pair_column), out) as run,
    ):
        for chunk in run.chunks(depth):
            for answer in chunk.answers:
                run.write(answer)
