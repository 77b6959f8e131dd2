"""Engines' processes. Each is suspended outside its turn, so that no spinning thread disturbs another's timing."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, Self

import psutil

from affineur.errors import InferenceError

PRIVATE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "INFINITY_ANONYMOUS_USAGE_STATS": "0",
    "NNCF_CI": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
"""Every one of these libraries reports its use to its makers unless it is told not to."""

START_WORKER = "import sys; sys.path.append(sys.argv[1]); from engines.worker import main; main()"


class Child:
    """A process with a scratch folder, which holds its log. Closing it removes both."""

    def __init__(self, name: str, command: Sequence[object], threads: int, cwd: Path | None = None) -> None:
        self.name = name
        self._scratch = tempfile.TemporaryDirectory(prefix="affineur-bench-")
        scratch = self._scratch.name
        self._log = Path(scratch) / "log"
        # Servers read their settings from the environment, and are to be measured with their defaults.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AFFINEUR_", "INFINITY_"))}
        own = {"OMP_NUM_THREADS": str(threads), "XDG_DATA_HOME": scratch, "INFINITY_HOME": scratch}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if isinstance(self, Worker) else log,
                stderr=log,
                cwd=cwd,
                env=inherited | PRIVATE | own,
                text=True,
            )
        self._handle = psutil.Process(self.process.pid)

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._handle.resume()
        try:
            yield
        finally:
            self.suspend()

    def suspend(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._handle.suspend()

    def forget_peak(self) -> None:
        with suppress(OSError):
            Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def peak_megabytes(self) -> float:
        """Return the most resident memory since `forget_peak`. Only Linux keeps that: elsewhere, the present figure."""
        with suppress(OSError):
            if peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self.process.pid}/status").read_text()):
                return int(peak[1]) * 1024 / 1e6
        return float(self._handle.memory_info().rss) / 1e6

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def fail(self, what: str) -> NoReturn:
        ending = "\n".join(self.log().splitlines()[-8:])
        raise InferenceError(f"{self.name} {what}. If it is a peer, --peer can leave it out. Its log ends:\n{ending}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError), self.process:  # closes the pipes, and waits
            self.process.kill()
        self._scratch.cleanup()


class Worker(Child):
    """A process that runs `engines.worker` under any interpreter."""

    def __init__(self, name: str, python: Path, threads: int) -> None:
        super().__init__(name, [python, "-P", "-c", START_WORKER, Path(__file__).parent], threads)

    def send(self, command: str, *arguments: object) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `receive` says why
            print(json.dumps([command, arguments], default=str), file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline() or self.fail(f"stopped (status {self.process.wait()})"))

    def ask(self, command: str, *arguments: object) -> Any:
        with self.turn():
            self.send(command, *arguments)
            return self.receive()
