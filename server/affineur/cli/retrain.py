"""`affineur retrain`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from affineur.cli.options import (
    DeviceOption,
    EncodingOption,
    LabelColumnOption,
    PairColumnOption,
    TextColumnOption,
    UnlabelledOption,
    columns,
)
from affineur.cli.queue import DbOption, QueueOption


def retrain(
    bundle: Annotated[Path, typer.Argument(envvar="AFFINEUR_BUNDLE", help="The served bundle, which gets replaced.")],
    train: Annotated[Path | None, typer.Option(help="The file that the current model was trained on.")] = None,
    unlabelled: UnlabelledOption = None,
    base: Annotated[
        str | None, typer.Option(help="The encoder to start from: a folder or a Hub id. Default: the current model's.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Labelled texts to compare on. Default: the audit labels.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Promote the new bundle whatever the comparison.")] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Undo the last promotion instead.")] = False,
    freeze: Annotated[bool, typer.Option("--freeze", help="As for `build`.")] = False,
    epochs: Annotated[int | None, typer.Option(min=1, help="As for `build`.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="As for `build`.")] = 0,
    precision: Annotated[Literal["auto", "fp32", "int8", "fp16"], typer.Option(help="As for `export`.")] = "auto",
    exits: Annotated[bool, typer.Option(help="As for `export`.")] = True,
    clean: Annotated[bool | None, typer.Option(help="As for `build`. Default: on, unless it was turned off.")] = None,
    db: DbOption = None,
    queue: QueueOption = None,
    device: DeviceOption = "cpu",
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Train a new bundle with the queue's labels, and promote it if it passes a comparison with the current one.

    It may be up to 2 points less accurate, automate up to 5 points fewer texts, and be up to 1.5 times as slow.
    """
    from affineur.bundle import read_bundle
    from affineur_export.retrain.store import BundleStore

    store = BundleStore(bundle)
    if rollback:
        restored = store.roll_back()
        print(f"{bundle} is back at version {restored.version}. The bundle that it replaced is in {store.previous}.")
        return
    with store.locked():
        from affineur.annotation.offline import open_queue

        current = read_bundle(bundle)
        with open_queue(db, queue, "write", current) as opened:
            from affineur_export.build.recipe import Recipe
            from affineur_export.retrain import gather, run

            files = gather.Files(train, unlabelled, data, columns(text_column, pair_column, label_column))
            recipe = Recipe(
                base=base or run.base_of(current),
                freeze=freeze,
                epochs=epochs,
                seed=seed,
                clean=run.cleans_by_default(current) if clean is None else clean,
            )
            decision, new = run.retrain(
                store, opened, files, recipe, run.Speedups(precision, exits), device, force=force
            )
    print(decision.explanation)
    if not (decision.passed or force):
        print(f"Kept version {current.version}. The new bundle is in {new.path}: add --force to promote it anyway.")
        raise typer.Exit(1)
    if new.version == current.version:
        print(f"Promoted: {bundle} is still version {new.version}, as the new model is the same.")
    else:
        print(f"Promoted: {bundle} is now version {new.version}. --rollback brings back {current.version}.")
