"""`affineur rank`"""

from typing import Annotated

import typer

from affineur.active.strategies import Strategy, check_request, needs_vectors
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


def rank(
    bundle: BundleArgument,
    file: FileArgument,
    k: Annotated[int | None, typer.Option("-k", "--k", min=1, help="How many texts. Default: all, in order.")] = None,
    strategy: Annotated[Strategy, typer.Option(help="How to choose. Those that compare texts need -k.")] = "margin",
    out: OutOption = None,
    depth: DepthOption = "full",
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the random strategy repeatable.")] = None,
    device: DeviceOption = "cpu",
    threads: ThreadsOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """List the texts of a file that are most worth labelling, starting with the most ambiguous."""
    from affineur.batch.ranking import ranked
    from affineur.batch.streaming import open_files
    from affineur.classifier import Classifier

    check_request(strategy, k)
    with (
        Classifier(bundle, device, threads) as classifier,
        open_files(classifier, file, columns(text_column, pair_column), out, ranking=True) as (reader, writer),
    ):
        chunks = reader.chunks(depth, vectors=needs_vectors(strategy))
        for row in ranked(chunks, k, strategy, seed):
            writer.write(row)
