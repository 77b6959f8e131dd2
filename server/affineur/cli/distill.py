"""`affineur distill`"""

from pathlib import Path
from typing import Annotated

import typer

from affineur.cli.options import BundleArgument, EncodingOption, PairColumnOption, TextColumnOption, columns
from affineur.cli.queue import DbOption, QueueOption


def distill(
    bundle: BundleArgument,
    texts: Annotated[
        Path | None, typer.Option(help="Recent texts, drawn at random, with no label. Default: the queue's.")
    ] = None,
    db: DbOption = None,
    queue: QueueOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Fit and certify a bundle's student again. It takes no label, and a running server picks it up."""
    from affineur.bundle import read_bundle
    from affineur.files import read_texts
    from affineur_export import redistill

    current = read_bundle(bundle)
    redistill.require_fit_model(current)
    if texts:
        given = read_texts(texts, columns(text_column, pair_column), remembered=current.manifest.columns)
        updated = redistill.distill(bundle, given)
    else:
        from affineur.annotation.offline import open_queue

        # Live traffic fills the pool with flagged texts, so only the audit sample may certify.
        with open_queue(db, queue, "read", current) as opened:
            pool = opened.unlabelled_texts(redistill.MOST_TEXTS)
            traffic = opened.sampled_texts(redistill.MOST_TEXTS)
        updated = redistill.distill(bundle, pool, traffic)
    variant = updated.variant("cpu")
    if variant.checks:
        print(*variant.checks.decisions[-2:], sep="\n")
    if (threshold := variant.calibration.review["adaptive"].threshold) is not None:
        print(
            f"Texts with a margin under {threshold:.3f} are flagged for review. That threshold is derived from full "
            "depth's, with no label. If the traffic has changed, certify both on new labels with `affineur calibrate`."
        )
    print(f"{bundle} is now version {updated.version}.")
