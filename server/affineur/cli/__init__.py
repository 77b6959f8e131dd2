"""The command line. Commands are thin, and import what is heavy only when they run."""

import os
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

from affineur.cli import (
    bench,
    build,
    calibrate,
    classify,
    demo,
    distill,
    evaluate,
    export,
    labels,
    queue,
    rank,
    retrain,
    serve,
    simulate,
    train,
)
from affineur.cli.group import Commands
from affineur.console import note
from affineur.errors import AffineurError

EXTRAS = {
    "export": ("onnx", "onnxscript", "safetensors", "torch", "transformers"),
    "bench": ("matplotlib", "psutil"),
}

app = typer.Typer(
    cls=Commands,
    help="Fast, calibrated text classification, and the texts most worth labelling.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # a traceback with its variables would print users' texts
)
app.command()(demo.demo)
app.command()(build.build)
app.command()(train.train)
app.command()(export.export)
app.command()(calibrate.calibrate)
app.command()(distill.distill)
app.command()(evaluate.evaluate)
app.command()(serve.serve)
app.command()(classify.classify)
app.command()(rank.rank)
app.command()(simulate.simulate)
app.command()(bench.bench)
app.command()(retrain.retrain)
queue.app.command()(labels.labels)
app.add_typer(queue.app, name="queue", cls=Commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"affineur {version('affineur')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command, and turn the failures that a user can mend into one line."""
    _unwind_on_signals()
    try:
        app()
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (AffineurError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
    except ModuleNotFoundError as error:
        extra = next((name for name, modules in EXTRAS.items() if error.name in modules), None)
        if extra is None:
            raise
        note(f'Error: this command needs {error.name}. From a checkout of Affineur, run: pip install ".[{extra}]"')
        sys.exit(1)


def _unwind_on_signals() -> None:
    """Let a command that is told to stop, or that loses its terminal, clean up as it does after Ctrl-C."""

    def stop(number: int, _: FrameType | None) -> None:
        sys.exit(128 + number)

    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:  # nohup ignores one
            signal.signal(number, stop)
