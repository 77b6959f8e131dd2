"""`affineur classify`"""

from affineur.cli.options import (
    BundleArgument,
    DepthOption,
    DeviceOption,
    EncodingOption,
    FileArgument,
    OutOption,
    PairColumnOption,
    TextColumnOption,
    ThreadsOption,
    columns,
)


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
    from affineur.batch.streaming import open_files
    from affineur.classifier import Classifier

    with (
        Classifier(bundle, device, threads) as classifier,
        open_files(classifier, file, columns(text_column, pair_column), out) as (reader, writer),
    ):
        for chunk in reader.chunks(depth):
            for row in chunk.rows:
                writer.write(row)
