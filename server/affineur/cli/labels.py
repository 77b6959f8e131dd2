"""`affineur queue labels`"""

from typing import Annotated, Any

import typer

from affineur.annotation.label_list import LabelList
from affineur.cli.queue import DbOption, QueueOption
from affineur.console import note


def labels(
    add: Annotated[list[str] | None, typer.Option(metavar="LABEL", help="Offer one more label.")] = None,
    rename: Annotated[
        list[Any] | None, typer.Option(metavar="LABEL TO", parser=tuple, help="Give a label another name.")
    ] = None,
    merge: Annotated[
        list[Any] | None, typer.Option(metavar="LABEL INTO", parser=tuple, help="Count a label's answers as another's.")
    ] = None,
    restore: Annotated[list[str] | None, typer.Option(metavar="LABEL", help="Undo a merge.")] = None,
    multi_label: Annotated[
        bool | None,
        typer.Option(
            "--multi-label/--single-label",
            help="Whether a text may have several labels, in a queue that has no trained model yet.",
        ),
    ] = None,
    db: DbOption = None,
    queue: QueueOption = None,
) -> None:
    """List the labels that annotators choose from, or change them. `affineur retrain` then trains on the new list.

    Each option can be repeated. Additions come first, then renames, merges and restores. If one fails, none applies.
    """
    from affineur.annotation.offline import open_queue

    def change(names: LabelList) -> LabelList:
        for label in add or ():
            names = names.add(label)
        for label, to in rename or ():
            names = names.rename(label, to)
        for label, into in merge or ():
            names = names.merge(label, into)
        for label in restore or ():
            names = names.restore(label)
        return names if multi_label is None else names.with_task(multi_label=multi_label)

    changing = bool(add or rename or merge or restore) or multi_label is not None
    with open_queue(db, queue, "write" if changing else "read") as opened:
        names = opened.relabel(change) if changing else opened.label_list()
    for label in names.labels:
        former = [name for name in names.successors if names.current(name) == label]
        print(f"{label}\t(also {', '.join(former)})" if former else label)
    if names.multi_label:
        note("A text may have several labels.")
