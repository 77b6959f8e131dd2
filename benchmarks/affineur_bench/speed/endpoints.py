"""What is put under load: a bundle's server at each depth, and Infinity."""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np

from affineur.types import Text
from affineur_bench.speed.engines.worker import Runtime
from affineur_bench.speed.load import HOST, EncodedRequest, Reply, encode_request
from affineur_bench.speed.peers import Peer, interpreter
from affineur_bench.speed.plan import BenchmarkPlan, Section
from affineur_bench.speed.processes import ChildProcess
from affineur_bench.speed.results import OURS, Fidelity, Measurement
from affineur_bench.speed.servers import CLASSIFY, ServerProcess, affineur_server, wait_until_started
from affineur_bench.speed.workload import Workload

INFINITY_CLASSIFY = "/classify"
DECIDED = 50.0  # a logit that no threshold can overturn


@dataclass(frozen=True, eq=False, kw_only=True)
class Endpoint:
    """A route of a running server, with its requests of one text each.

    Attributes:
        name: The engine's name in the results.
        requests: They never end, and each turn goes on where the last one stopped.
        read_classes: Returns the numbers of the classes that a reply's body chose.
        settings: The server's, in words.
    """

    name: str
    workload: Workload
    server: ServerProcess
    route: str
    requests: Iterator[EncodedRequest]
    read_classes: Callable[[Any], list[int]]
    runtime: Runtime
    settings: str = "defaults"

    @property
    def ours(self) -> bool:
        """Whether the server is Affineur's."""
        return self.name in OURS.values()

    def judge(self, replies: Sequence[Reply]) -> Fidelity:
        """Judge the answers that the server gave under load: the last one for each text."""
        latest = {reply.row: reply for reply in replies}
        return self.judge_classes({row: self.read_classes(reply.body) for row, reply in latest.items()})

    def judge_classes(self, chosen: dict[int, list[int]]) -> Fidelity:
        """Judge the classes that were chosen for some rows of the workload's texts."""
        logits = np.full((len(chosen), len(self.workload.task.labels)), -DECIDED)
        for place, classes in enumerate(chosen.values()):
            logits[place, classes] = DECIDED
        fidelity = self.workload.judge(logits, np.array(list(chosen)))
        return replace(fidelity, largest_gap=None)  # these logits stand for decisions, and not for probabilities

    def measurement(
        self, section: Section, fidelity: Fidelity, route: str | None = None, **figures: Any
    ) -> Measurement:
        """Put the figures of its last turns beside the server's memory and guard, as they are now."""
        return Measurement(
            section=section,
            model=self.workload.name,
            engine=self.name,
            provider=self.runtime.provider,
            device=self.runtime.device,
            settings=self.settings,
            fidelity=fidelity,
            peak_megabytes=self.server.process.peak_megabytes(),
            route=route or self.route,
            guard_tripped=self._guard_tripped(),
            **figures,
        )

    def _guard_tripped(self) -> bool:
        if self.name != OURS["adaptive"]:
            return False
        with self.server.process.turn():
            return bool(self.server.fetch_json("/v1/model")["guard"]["tripped"])


def as_item(text: Text) -> object:
    """Return a text, or a pair, as an item of a request's `texts`."""
    return text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]}


def result_classes(result: dict[str, Any], labels: list[str]) -> list[int]:
    """Return the numbers of the classes that one of Affineur's results chose."""
    chosen = [result["label"]] if result["labels"] is None else result["labels"]
    return [labels.index(label) for label in chosen]


def serve_bundle(workload: Workload, plan: BenchmarkPlan, stack: ExitStack) -> list[Endpoint]:
    """Start one server with default settings. Return its endpoint at each depth, the full one last."""
    options = ["--device", plan.device, "--threads", plan.threads]
    name = f"affineur serve on {workload.name}"
    server = stack.enter_context(affineur_server(workload.bundle.path, *options, threads=plan.threads, name=name))
    model = server.fetch_json("/v1/model")
    server.process.suspend()
    endpoints = []
    for depth in workload.depths:
        bodies = [{"texts": [as_item(text)], "depth": depth} for text in workload.texts]
        endpoint = Endpoint(
            name=OURS[depth],
            workload=workload,
            server=server,
            route=CLASSIFY,
            requests=_requests(workload, CLASSIFY, bodies),
            read_classes=lambda body: result_classes(body["results"][0], model["labels"]),
            runtime=Runtime(model["provider"], model["hardware"]),
        )
        endpoints.append(endpoint)
    return endpoints


def suits_infinity(workload: Workload) -> bool:
    """Say whether Infinity can run it: it takes no pairs, and knows nothing of a multi-label model's thresholds."""
    return not workload.task.multi_label and all(isinstance(text, str) for text in workload.texts)


def serve_infinity(peer: Peer, workload: Workload, plan: BenchmarkPlan, stack: ExitStack) -> Endpoint:
    """Start Infinity on the peer's converted model, with its default batching. `stack` ends it."""
    assert workload.cache
    folder = workload.cache.artefact(peer.artefact)
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    program = interpreter(peer.environment, plan.environments).with_name("infinity_emb")
    command: list[object] = [program, "v2", "--model-id", ".", "--no-model-warmup", "--device", "cpu"]
    command += ["--host", HOST, "--port", port, "--log-level", "warning"]
    if peer.artefact == "checkpoint":
        command += ["--engine", "torch", "--dtype", "bfloat16", "--no-bettertransformer"]
    else:
        command += ["--engine", "optimum", "--onnx-disable-optimize"]  # its graph is optimised already
    process = stack.enter_context(ChildProcess(f"{peer.name} on {workload.name}", command, plan.threads, cwd=folder))
    server = ServerProcess(process, port)
    wait_until_started(process, lambda: server.fetch("/health"))
    (model,) = server.fetch_json("/models")["data"]
    process.suspend()
    # Its Optimum engine does not truncate, and one text that is too long stops it for good.
    manifest = workload.manifest
    texts = workload.truncate(list(map(str, workload.texts)), manifest.max_tokens - 2, manifest.truncation_side)
    return Endpoint(
        name=peer.name,
        workload=workload,
        server=server,
        route=INFINITY_CLASSIFY,
        requests=_requests(workload, INFINITY_CLASSIFY, [{"input": [text]} for text in texts]),
        read_classes=_infinity_classes,
        runtime=Runtime(f"Infinity, {model['backend']} engine", "CPU"),
        settings=f"batch {model['stats']['batch_size']}",
    )


def _infinity_classes(body: Any) -> list[int]:
    """Read the likeliest class. The converted model names each class by its number."""
    scores = body["data"][0]
    if len(scores) == 1:  # the model's one output is the probability of a yes
        return [int(scores[0]["score"] >= 0.5)]
    return [int(max(scores, key=lambda each: each["score"])["label"])]


def _requests(workload: Workload, route: str, bodies: Sequence[object]) -> Iterator[EncodedRequest]:
    return cycle([(row, encode_request(route, bodies[row])) for row in workload.order.tolist()])
