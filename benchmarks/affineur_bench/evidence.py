"""How a real server bears time, a large job and overload: `python -m affineur_bench.evidence [BUNDLE]`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from affineur.files import read_texts
from affineur.types import halves
from affineur_bench.operations.fairness import fairness
from affineur_bench.operations.overload import overload
from affineur_bench.operations.server_under_test import Figures, ServerUnderTest, server_under_test
from affineur_bench.operations.soak import soak
from affineur_export.demo import SAMPLE_TICKETS, demo_bundle


def main(
    bundle: Annotated[Path | None, typer.Argument(help="The bundle to serve. Default: the demo's.")] = None,
    part: Annotated[list[str] | None, typer.Option(help="soak, fairness or overload; repeat it. Default: all.")] = None,
    texts: Annotated[Path, typer.Option(help="Default: the sample tickets.", show_default=False)] = SAMPLE_TICKETS,
    soak_seconds: Annotated[int, typer.Option(min=1, help="The length of the soak.")] = 600,
) -> None:
    """Run each part on a server of its own, and print a line of JSON for it. Exit with status 1 if any failed."""
    checks: dict[str, Callable[[ServerUnderTest], Figures]] = {
        "soak": partial(soak, seconds=soak_seconds),
        "fairness": fairness,
        "overload": overload,
    }
    if unknown := set(part or ()) - set(checks):
        raise typer.BadParameter(f"No part is called {min(unknown)}. Choose among {', '.join(checks)}.")
    tickets = [" ".join(halves(text)) for text in read_texts(texts)]
    passed = True
    for name in part or checks:
        with server_under_test(bundle or demo_bundle(), tickets) as tested:
            figures = checks[name](tested)
        print(json.dumps({"part": name} | figures), flush=True)
        passed &= figures["passed"]
    raise typer.Exit(0 if passed else 1)


if __name__ == "__main__":
    typer.run(main)
