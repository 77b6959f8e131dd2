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

# Engines are measured with their defaults: without the servers' settings, or those that export sets for training.
SETTINGS_PREFIXES = ("AFFINEUR_", "INFINITY_", "OMP_WAIT_POLICY", "GOMP_", "ONEDNN_PRIMITIVE_CACHE_", "LRU_CACHE_")
NO_TELEMETRY = {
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


class ChildProcess:
    """A process with a scratch folder, which holds its log. Leaving its `with` block kills it and removes the folder.

    Args:
        name: What messages call it.
        command: The program and its arguments, which are turned into strings.
        threads: The most that OpenMP may use.
        cwd: Its working folder; by default, this process's.
        replies: Whether its standard output is a pipe to read. Otherwise it goes to the log.
    """

    def __init__(
        self, name: str, command: Sequence[object], threads: int, *, cwd: Path | None = None, replies: bool = False
    ) -> None:
        self.name = name
        self._scratch = tempfile.TemporaryDirectory(prefix="affineur-bench-")
        scratch = self._scratch.name
        self._log = Path(scratch) / "log"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(SETTINGS_PREFIXES)}
        own = {"OMP_NUM_THREADS": str(threads), "XDG_DATA_HOME": scratch, "INFINITY_HOME": scratch}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if replies else log,
                stderr=log,
                cwd=cwd,
                env=inherited | NO_TELEMETRY | own,
                text=True,
            )
        self._handle = psutil.Process(self.process.pid)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Let the process run during the block, and suspend it afterwards."""
        self._handle.resume()
        try:
            yield
        finally:
            self.suspend()

    def suspend(self) -> None:
        """Stop all its threads until its next turn."""
        with suppress(psutil.NoSuchProcess):
            self._handle.suspend()

    def reset_peak(self) -> None:
        """Start a new period for `peak_megabytes`."""
        with suppress(OSError):
            Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def peak_megabytes(self) -> float:
        """Return the peak resident memory since `reset_peak`. Only Linux keeps it: elsewhere, the present figure."""
        with suppress(OSError):
            if peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self.process.pid}/status").read_text()):
                return int(peak[1]) * 1024 / 1e6
        return float(self._handle.memory_info().rss) / 1e6

    def log(self) -> str:
        """Return all that the process has printed."""
        return self._log.read_text(errors="replace")

    def fail(self, what: str) -> NoReturn:
        """Raise an `InferenceError` that says `what` the process did, and shows the end of its log."""
        ending = "\n".join(self.log().splitlines()[-8:])
        raise InferenceError(f"{self.name} {what}. If it is a peer, --peer can leave it out. Its log ends:\n{ending}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError), self.process:  # closes the pipes, and waits
            self.process.kill()
        self._scratch.cleanup()


class EngineProcess(ChildProcess):
    """A process that runs `engines.worker` under any interpreter."""

    def __init__(self, name: str, python: Path, threads: int) -> None:
        super().__init__(name, [python, "-P", "-c", START_WORKER, Path(__file__).parent], threads, replies=True)

    def send(self, method: str, *arguments: object) -> None:
        """Call a method of `EngineHost` without waiting. The process must be running, and not suspended."""
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `receive` says why
            print(json.dumps([method, arguments], default=str), file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        """Wait for the reply to the last request. Raise an `InferenceError` if the process has stopped."""
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            self.fail(f"stopped (status {self.process.wait()})")
        return json.loads(line)

    def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of `EngineHost` in a turn of its own, and return its result."""
        with self.turn():
            self.send(method, *arguments)
            return self.receive()
