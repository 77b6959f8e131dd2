"""`affineur build`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from affineur.cli.options import (
    TARGET_ERROR,
    BaseOption,
    CleanOption,
    EncodingOption,
    LabelColumnOption,
    MultiLabelOption,
    NoneLabelOption,
    PairColumnOption,
    SensitiveOption,
    TextColumnOption,
    UnlabelledOption,
    WindowsOption,
    columns,
)
from affineur.errors import InputError
from affineur.types import DEFAULT_BASE, DEFAULT_TARGET_ERROR


def build(
    file: Annotated[Path, typer.Argument(help="Labelled texts, drawn at random, or a queue's export.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    unlabelled: UnlabelledOption = None,
    base: BaseOption = DEFAULT_BASE,
    target_error: Annotated[float, TARGET_ERROR] = DEFAULT_TARGET_ERROR,
    multi_label: MultiLabelOption = False,
    none_label: NoneLabelOption = None,
    sensitive: SensitiveOption = None,
    clean: CleanOption = True,
    windows: WindowsOption = None,
    freeze: Annotated[bool, typer.Option("--freeze", help="Leave the encoder alone: quicker, less accurate.")] = False,
    epochs: Annotated[int | None, typer.Option(min=1, help="Passes over each fold's rows. Default: 3.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the folds and the order of the rows.")] = 0,
    exits: Annotated[bool, typer.Option(help="Let a small model, the student, answer for easy texts.")] = True,
    gpu: Annotated[bool, typer.Option(help="Also write the model in fp16, to serve on a GPU.")] = True,
    checkpoint: Annotated[Path | None, typer.Option(help="Keep the trained model here, for `export`.")] = None,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Make a calibrated bundle of a labelled file. Every label both trains and calibrates."""
    from affineur.evaluation.summary import summarise
    from affineur.files import read_examples, read_texts

    examples = read_examples(file, columns(text_column, pair_column, label_column), multi_label=multi_label)
    try:
        others = read_texts(unlabelled, remembered=examples.columns) if unlabelled else []
    except InputError as error:
        raise InputError(f"{error} In --unlabelled, the texts' columns must be named as in {file}.") from error

    from affineur_export.build import run
    from affineur_export.build.recipe import Recipe

    recipe = Recipe(
        base=base,
        freeze=freeze,
        epochs=epochs,
        multi_label=multi_label,
        none_label=none_label,
        clean=clean,
        windows=windows,
        seed=seed,
    )
    built = run.build(
        examples,
        out,
        others,
        recipe,
        target_error=target_error,
        sensitive=sensitive or (),
        exits=exits,
        gpu=gpu,
        checkpoint=checkpoint,
    )
    print(summarise(built.bundle))
    if built.summary:
        print(f"\n{built.summary}")
        rows = [] if built.summary.cross_validated else ["--data", str(file)]
        print("To choose another target error, run:")
        print(" ", shlex.join(["affineur", "calibrate", str(out), *rows, "--target-error", "SHARE"]))
