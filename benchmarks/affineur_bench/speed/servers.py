"""A server in a child process, on a free port of loopback: starting it, and sending it single requests."""

import http.client
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from affineur_bench.speed.load import HOST
from affineur_bench.speed.processes import ChildProcess

START_SECONDS = 300
POLL_SECONDS = 0.05
CLASSIFY = "/v1/classify"
UNCERTAINTY = "/v1/uncertainty"
SERVING = re.compile(r"Serving .* on http://[\d.]+:(\d+)\s")


@dataclass(frozen=True)
class ServerProcess:
    """A server that listens on `port`. It answers only while its process is not suspended."""

    process: ChildProcess
    port: int

    def fetch(self, path: str, body: bytes | None = None) -> bytes:
        """POST a JSON body, or GET with none, and return the response's. Any status but 200 is an `InferenceError`."""
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=3600 if body else 30)) as connection:
            connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            content = response.read()
        if response.status != 200:
            excerpt = content[:300].decode(errors="replace")
            self.process.fail(f"answered {path} with status {response.status}: {excerpt}")
        return content

    def fetch_json(self, path: str, body: object = None) -> Any:
        """Do as `fetch` does, encoding the body and parsing the response."""
        return orjson.loads(self.fetch(path, None if body is None else orjson.dumps(body)))


@contextmanager
def affineur_server(
    bundle: Path, *options: object, threads: int, name: str = "affineur serve"
) -> Iterator[ServerProcess]:
    """Run `affineur serve BUNDLE OPTIONS` during the block. `threads` and `name` are those of `ChildProcess`."""
    command = [sys.executable, "-P", "-m", "affineur", "serve", bundle, "--host", HOST, "--port", 0, *options]
    with ChildProcess(name, command, threads) as process:
        announcement = wait_until_started(process, lambda: SERVING.search(process.log()))
        yield ServerProcess(process, port=int(announcement[1]))


def wait_until_started(process: ChildProcess, ready: Callable[[], Any]) -> Any:
    """Return the first true value of `ready`. Raise an `InferenceError` if the process ends, or takes five minutes."""
    deadline = time.monotonic() + START_SECONDS
    while process.process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError):
            if found := ready():
                return found
        time.sleep(POLL_SECONDS)
    return process.fail("did not start")
