"""Running the commands of docs/tutorial.md, as its reader would.

`python -m tests.docs.tutorial` runs them with the real model, and writes what they print into the page.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests import support

PAGE = support.ROOT / "docs/tutorial.md"
PORT = "8000"
STEP = re.compile(r"```sh\n(?P<command>(?:(?!```).)*)```\n\n```(?:text|json)\n(?P<output>.*?)```", re.DOTALL)


@dataclass(frozen=True)
class Step:
    """A block of commands, what the page says that it prints, and what it did print."""

    command: str
    shown: str
    printed: str


def run(folder: Path, swaps: dict[str, str]) -> Iterator[Step]:
    """Run each block that the page follows with an output. `folder` plays the root of the repository.

    `swaps` replaces words in the commands. The server takes a free port, which the outputs show as the page's.
    """
    (folder / "export").symlink_to(support.ROOT / "export")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AFFINEUR_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment["no_proxy"] = "localhost"
    port = None
    with ExitStack() as stack:
        for block in STEP.finditer(PAGE.read_text(encoding="utf-8")):
            command = block["command"].replace(f"localhost:{PORT}", f"localhost:{port}")
            for old, new in swaps.items():
                command = command.replace(old, new)
            cwd = folder / "tutorial" if (folder / "tutorial").exists() else folder
            if command.startswith("affineur serve"):
                printed = _start_server(command, cwd, environment, stack)
                port = re.search(r"http://127\.0\.0\.1:(\d+)", printed)[1]
            else:
                printed = _run_to_its_end(command, cwd, environment)
            printed = printed.replace(f":{port}", f":{PORT}").replace(f"{cwd}/", "")
            yield Step(block["command"], block["output"], printed)


def _run_to_its_end(command: str, cwd: Path, environment: dict[str, str]) -> str:
    shell = ["bash", "-e", "-o", "pipefail", "-c", command]
    done = subprocess.run(shell, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return done.stdout


def _start_server(command: str, cwd: Path, environment: dict[str, str], stack: ExitStack) -> str:
    """Start the server, which runs until `stack` closes. Return its first lines, as a terminal would show them."""
    log = cwd / "server.log"
    settings = environment | {"AFFINEUR_PORT": "0", "AFFINEUR_LOG_FORMAT": "text"}
    with log.open("wb") as stream:
        server = subprocess.Popen(
            ["bash", "-c", f"exec {command}"], cwd=cwd, env=settings, stdout=stream, stderr=stream
        )
    stack.enter_context(server)
    stack.callback(server.terminate)
    support.until(lambda: server.poll() is not None or "/annotate" in log.read_text())
    assert server.poll() is None, log.read_text()
    return log.read_text()


def refresh_page() -> None:
    """Replace each output on the page with what its command prints today."""
    outputs = []
    with tempfile.TemporaryDirectory() as folder:
        for step in run(Path(folder), swaps={}):
            print(step.command, step.printed, sep="")
            outputs.append(step.printed)
    page = PAGE.read_text(encoding="utf-8")
    for block, output in reversed(list(zip(STEP.finditer(page), outputs, strict=True))):
        page = page[: block.start("output")] + output + page[block.end("output") :]
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    refresh_page()
