"""`affineur export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from affineur.cli.options import (
    TARGET_ERROR,
    CleanOption,
    EncodingOption,
    LabelColumnOption,
    NoneLabelOption,
    PairColumnOption,
    SensitiveOption,
    TextColumnOption,
    WindowsOption,
    columns,
)
from affineur.types import DEFAULT_TARGET_ERROR


def export(
    model: Annotated[str, typer.Argument(help="A fine-tuned checkpoint: a folder or a Hub id.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    data: Annotated[
        Path | None, typer.Option(help="Labelled texts unseen in training, to check and calibrate the bundle.")
    ] = None,
    texts: Annotated[
        Path | None, typer.Option(help="The training texts: they show what is familiar, and fit int8 and the student.")
    ] = None,
    labels: Annotated[str | None, typer.Option(help="The classes' names, in order, separated by commas.")] = None,
    precision: Annotated[
        Literal["auto", "fp32", "int8", "fp16"], typer.Option(help="fp32 and int8 are for CPUs, and fp16 for GPUs.")
    ] = "auto",
    gpu: Annotated[
        bool | None, typer.Option(help="Also write fp16, to serve on a GPU. Default: unless --precision is given.")
    ] = None,
    exits: Annotated[bool, typer.Option(help="Let a small model, the student, answer for easy texts.")] = True,
    target_error: Annotated[float, TARGET_ERROR] = DEFAULT_TARGET_ERROR,
    clean: CleanOption = True,
    windows: WindowsOption = None,
    none_label: NoneLabelOption = None,
    sensitive: SensitiveOption = None,
    portable: Annotated[
        bool, typer.Option("--portable", help="Write a plain `input_ids, attention_mask -> logits` model.onnx.")
    ] = False,
    no_head: Annotated[
        bool, typer.Option("--no-head", help="Keep the encoder alone, to embed texts and choose which to label.")
    ] = False,
    text_column: TextColumnOption = None,
    pair_column: PairColumnOption = None,
    label_column: LabelColumnOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Turn a checkpoint into a bundle: the fastest variant that gives the model's own answers."""
    from affineur.evaluation.summary import summarise
    from affineur_export import export as exporting

    options = exporting.Options(
        data=data,
        texts=texts,
        columns=columns(text_column, pair_column, label_column),
        labels=labels.split(",") if labels else None,
        precision=precision,
        gpu=gpu,
        exits=exits,
        target_error=target_error,
        clean=clean,
        windows=windows,
        none_label=none_label,
        sensitive=sensitive or (),
        portable=portable,
        headless=no_head,
    )
    print(summarise(exporting.export(model, out, options)))
