"""`affineur serve` and Infinity, each on a free port of loopback."""

import http.client
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import orjson

from affineur.types import DEPTHS, Text
from affineur_bench.speed.load import HOST, Reply, Request, encode
from affineur_bench.speed.peers import Peer, interpreter
from affineur_bench.speed.plan import Plan, Section
from affineur_bench.speed.processes import Child
from affineur_bench.speed.results import OURS, Fidelity, Row
from affineur_bench.speed.workload import Workload

START_SECONDS = 300
CLASSIFY = "/v1/classify"
DECIDED = 50.0  # a logit that no threshold can overturn


@dataclass(frozen=True, eq=False)
class Endpoint:
    """A route of a running server, with its requests of one text each."""

    name: str
    workload: Workload
    child: Child
    port: int
    route: str
    ran_on: tuple[str, str, str]  # provider, device, settings
    requests: Iterator[Request]  # endless; each turn goes on where the last one stopped
    classes: Callable[[Any], list[int]]  # reads those that a reply's body chose

    def judge(self, replies: Sequence[Reply]) -> Fidelity:
        """Judge the answers that the server gave under load, once for each text."""
        bodies = {reply.row: reply for reply in replies}
        return self.judge_classes({row: self.classes(reply.body) for row, reply in bodies.items()})

    def judge_classes(self, chosen: dict[int, list[int]]) -> Fidelity:
        logits = np.full((len(chosen), len(self.workload.manifest.labels)), -DECIDED)
        for place, classes in enumerate(chosen.values()):
            logits[place, classes] = DECIDED
        return self.workload.judge(logits, np.array(list(chosen)))

    def row(self, section: Section, fidelity: Fidelity, route: str | None = None, **figures: Any) -> Row:
        ran = (*self.ran_on, fidelity, self.child.peak_megabytes())
        return Row(section, self.workload.name, self.name, *ran, route=route or self.route, **figures)


def fetch(child: Child, port: int, path: str, body: bytes | None = None) -> bytes:
    with closing(http.client.HTTPConnection(HOST, port, timeout=3600 if body else 30)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        content = response.read()
    if response.status != 200:
        child.fail(f"answered {path} with status {response.status}: {content[:300].decode(errors='replace')}")
    return content


def as_item(text: Text) -> object:
    return text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]}


def result_classes(result: dict[str, Any], labels: list[str]) -> list[int]:
    return [labels.index(name) for name in ([result["label"]] if result["labels"] is None else result["labels"])]


def listening_port(child: Child) -> int:
    return int(_wait_for(child, lambda: re.search(r"Serving .* on http://[\d.]+:(\d+)\s", child.log()))[1])


def serve_bundle(workload: Workload, plan: Plan, stack: ExitStack) -> list[Endpoint]:
    """Start one server with default settings. Return its endpoint at each depth, the full one last."""
    options = ["--host", HOST, "--port", 0, "--device", plan.device, "--threads", plan.threads]
    command = [sys.executable, "-P", "-m", "affineur", "serve", workload.bundle.path, *options]
    child = stack.enter_context(Child(f"affineur serve on {workload.name}", command, plan.threads))
    port = listening_port(child)
    model = orjson.loads(fetch(child, port, "/v1/model"))
    child.suspend()
    ran_on = (model["provider"], model["hardware"], "defaults")

    def classes(body: Any) -> list[int]:
        return result_classes(body["results"][0], model["labels"])

    endpoints = []
    for depth in DEPTHS if model["exits"] else ("full",):
        bodies = [{"texts": [as_item(text)], "depth": depth} for text in workload.texts]
        requests = _requests(workload, CLASSIFY, bodies)
        endpoints.append(Endpoint(OURS[depth], workload, child, port, CLASSIFY, ran_on, requests, classes))
    return endpoints


def suits_infinity(workload: Workload) -> bool:
    """Infinity takes no pairs, and says nothing of a multi-label model's thresholds."""
    return not workload.task.multi_label and all(isinstance(text, str) for text in workload.texts)


def serve_infinity(peer: Peer, workload: Workload, plan: Plan, stack: ExitStack) -> Endpoint:
    assert workload.converted
    folder = workload.converted.artefact(peer.artefact)
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    if peer.artefact == "checkpoint":
        engine, options = "torch", ["--dtype", "bfloat16", "--no-bettertransformer"]
    else:
        engine, options = "optimum", ["--onnx-disable-optimize"]  # its graph is optimised already
    program = interpreter(peer.environment, plan.environments).with_name("infinity_emb")
    options += ["--engine", engine, "--device", "cpu", "--host", HOST, "--port", str(port), "--log-level", "warning"]
    command = [program, "v2", "--model-id", ".", "--no-model-warmup", *options]
    child = stack.enter_context(Child(f"{peer.name} on {workload.name}", command, plan.threads, cwd=folder))
    _wait_for(child, lambda: fetch(child, port, "/health"))
    (model,) = orjson.loads(fetch(child, port, "/models"))["data"]
    child.suspend()
    # Its Optimum engine does not truncate, and one text that is too long stops it for good.
    texts = workload.clipped(list(map(str, workload.texts)), workload.manifest.max_tokens - 2)
    requests = _requests(workload, "/classify", [{"input": [text]} for text in texts])

    def classes(body: Any) -> list[int]:
        scores = body["data"][0]
        if len(scores) == 1:  # the model's one output is the probability of a yes
            return [int(scores[0]["score"] >= 0.5)]
        return [int(max(scores, key=lambda each: each["score"])["label"])]

    ran_on = (f"Infinity, {model['backend']} engine", "CPU", f"batch {model['stats']['batch_size']}")
    return Endpoint(peer.name, workload, child, port, "/classify", ran_on, requests, classes)


def _requests(workload: Workload, route: str, bodies: Sequence[object]) -> Iterator[Request]:
    return cycle([(row, encode(route, bodies[row])) for row in workload.order.tolist()])


def _wait_for(child: Child, ready: Callable[[], Any]) -> Any:
    for _ in range(START_SECONDS * 20):
        if child.process.poll() is not None:
            break
        with suppress(ConnectionError):
            if found := ready():
                return found
        time.sleep(0.05)
    return child.fail("did not start")
