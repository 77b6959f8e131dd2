"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from affineur.types import MAX_WINDOWS, Columns, Depth, Device

BundleArgument = Annotated[Path, typer.Argument(help="A folder written by `build` or `export`.", show_default=False)]
FileArgument = Annotated[
    Path,
    typer.Argument(
        help="CSV, TSV, JSON, JSON Lines, xlsx, Parquet, one text a line, .eml, mbox or a folder of mail; "
        "- is standard input."
    ),
]
OutOption = Annotated[
    Path | None,
    typer.Option(help="A file, in the format of its extension. Default: one JSON result a line on standard output."),
]
DataOption = Annotated[Path, typer.Option(help="Labelled texts, drawn at random and unseen in training.")]
PortOption = Annotated[int, typer.Option(min=0, max=65535, envvar="AFFINEUR_PORT", help="0 takes a free one.")]
DepthOption = Annotated[Depth, typer.Option(help="`adaptive` lets easy texts leave early; `full` runs every layer.")]
DeviceOption = Annotated[Device, typer.Option(envvar="AFFINEUR_DEVICE", help="Never falls back to another.")]
ThreadsOption = Annotated[
    int | None, typer.Option(min=1, envvar="AFFINEUR_THREADS", help="Default: the cores this process may use.")
]
TextColumnOption = Annotated[
    list[str] | None, typer.Option(help="The column of the texts. Repeat it to join several, such as subject and body.")
]
PairColumnOption = Annotated[str | None, typer.Option(help="The column of each pair's second text.")]
LabelColumnOption = Annotated[str | None, typer.Option(help="The column of the labels.")]
NoneLabelOption = Annotated[
    str | None, typer.Option(help="The label that marks off-topic rows, which no label fits. It is remembered.")
]
SensitiveOption = Annotated[
    list[str] | None,
    typer.Option(help="A label that is never automated: any text that may have it is flagged. Repeat it for several."),
]
CleanOption = Annotated[
    bool, typer.Option(help="Drop the markup, quoted history, signatures, footers and greetings of e-mails.")
]
BaseOption = Annotated[str, typer.Option(help="The encoder to start from: a folder or a Hub id.")]
MultiLabelOption = Annotated[bool, typer.Option("--multi-label", help="A text may have any number of labels.")]
UnlabelledOption = Annotated[
    Path | None, typer.Option(help="Other texts of the same traffic. They make the model more accurate, and faster.")
]
WindowsOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MAX_WINDOWS,
        help="Read a long text through this many windows at most. Default: 4, or 1 if multi-label.",
    ),
]
TARGET_ERROR = typer.Option(
    min=0.001, max=0.5, help="At most this share of the texts that are not flagged are wrong, with 90% confidence."
)


def _assume_encoding(context: typer.Context, encoding: str | None) -> str | None:
    if encoding is not None:
        from affineur.files import assuming_encoding

        context.with_resource(assuming_encoding(encoding))
    return encoding


# A command only declares it, as `encoding: EncodingOption = None`: it then applies to each file that the command reads.
EncodingOption = Annotated[
    str | None,
    typer.Option(
        callback=_assume_encoding, help="For files that are not UTF-8, such as mac_roman. Default: Windows-1252."
    ),
]


def columns(text: list[str] | None, pair: str | None, label: str | None = None) -> Columns:
    """Gather the values of --text-column, --pair-column and --label-column."""
    return Columns(text=tuple(text or ()), pair=pair, label=label)
