"""`affineur train`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from affineur.cli.options import (
    BaseOption,
    CleanOption,
    EncodingOption,
    LabelColumnOption,
    MultiLabelOption,
    NoneLabelOption,
    PairColumnOption,
    TextColumnOption,
    columns,
)
from affineur.types import DEFAULT_BASE


def train(
    file: Annotated[Path, typer.Argument(help="Labelled texts.")],
    out: Annotated[Path, typer.Option(help="The checkpoint's folder.")],
    base: BaseOption = DEFAULT_BASE,
    freeze: Annotated[bool, typer.Option("--freeze", help="Train the head alone: quicker, less accurate.")] = False,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: 5, or 60 with --freeze.")] = None,
    multi_label: MultiLabelOption = False,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the split, the order and the first weights.")] = 0,
    clean: CleanOption = True,
    none_label: NoneLabelOption = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Fine-tune an encoder on labelled texts, holding out 15 % of them."""
    from affineur.files import read_examples

    examples = read_examples(file, columns(text_column, pair_column, label_column), multi_label=multi_label)

    from affineur_export.checkpoint import history
    from affineur_export.training import train as training

    best = training.train(
        examples,
        base,
        out,
        freeze=freeze,
        epochs=epochs,
        multi_label=multi_label,
        seed=seed,
        clean=clean,
        none_label=none_label,
    )
    print(f"Wrote {out}. It holds epoch {best.number}, the best: {best.accuracy:.1%} accuracy on the held-out rows.")
    print("To make a bundle of it, run:")
    held_out = str(out / history.HELD_OUT_FILE)
    if examples.chosen:
        held_out = "audit.csv"
        print("  affineur queue export --origin audit --out audit.csv    # calibration needs a random sample")
    files = ["--data", held_out, "--texts", str(out / history.TRAIN_FILE)]
    print(" ", shlex.join(["affineur", "export", str(out), "--out", f"{out}-bundle", *files]))
