"""`affineur train`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from affineur.cli.options import LabelColumnOption, PairColumnOption, TextColumnOption, columns

DEFAULT_BASE = "cmarkea/distilcamembert-base"


def train(
    file: Annotated[Path, typer.Argument(help="Labelled texts.")],
    out: Annotated[Path, typer.Option(help="The checkpoint's folder.")],
    base: Annotated[str, typer.Option(help="The encoder to start from: a folder or a Hub id.")] = DEFAULT_BASE,
    freeze: Annotated[bool, typer.Option("--freeze", help="Train the head alone: quicker, less accurate.")] = False,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: 5, or 60 with --freeze.")] = None,
    multi_label: Annotated[bool, typer.Option("--multi-label", help="A text may have any number of labels.")] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
) -> None:
    """Fine-tune an encoder on labelled texts, holding out 15 % of them."""
    from affineur.files import read_examples

    examples = read_examples(file, columns(text_column, pair_column, label_column), multi_label=multi_label)

    from affineur_export import train as training

    best = training.train(examples, base, out, freeze=freeze, epochs=epochs, multi_label=multi_label, seed=seed)
    print(f"Wrote {out}: epoch {best.number}, {best.accuracy:.1%} accuracy on the held-out rows. Next:")
    files = ["--data", str(out / training.HELD_OUT_FILE), "--texts", str(out / training.TRAIN_FILE)]
    print(" ", shlex.join(["affineur", "export", str(out), "--out", f"{out}-bundle", *files]))
