"""Engines in process: starting them, finding each peer's best settings, and judging their answers."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from affineur.console import note
from affineur.types import DEPTHS, Floats, Text
from affineur_bench.speed.engines.worker import Settings
from affineur_bench.speed.peers import REFERENCE, Peer, interpreter
from affineur_bench.speed.plan import Plan, Section
from affineur_bench.speed.processes import Worker
from affineur_bench.speed.results import OURS, Fidelity, Row
from affineur_bench.speed.workload import Workload

TOKEN_BUDGETS = {"cpu": 512, "cuda": 16_384}  # of a peer's batch: where the search starts
TRIALS = 3  # of each setting; the fastest counts, as the first meets new shapes


class Contender:
    """A bundle at one depth, or a peer, in a process of its own."""

    def __init__(self, name: str, workload: Workload, plan: Plan, worker: Worker, peer: Peer | None = None) -> None:
        self.name, self.workload, self.worker, self.peer, self._plan = name, workload, worker, peer, plan
        self.tunable = peer is not None and peer.fixed is None
        self.settings: Settings = {}
        if peer:
            batching = peer.fixed or {"tokens": TOKEN_BUDGETS[plan.device]}
            self.settings = {"streams": 1, "threads": plan.threads} | peer.modes[0] | batching
        self._first = self.settings
        self.provider = self.device = ""

    def use(self, settings: Settings) -> None:
        if settings != self.settings:
            self.provider, self.device = self.worker.ask("use", settings)
            self.settings = settings

    def time(self, batches: Sequence[Sequence[Text]], seconds: float = 0, calls: int = 1) -> list[float]:
        return list(self.worker.ask("time", batches, seconds, calls))

    @cached_property
    def logits(self) -> Floats:
        """The answers to every text. A peer's are kept from one run to the next; ours never are."""

        def compute() -> Floats:
            return np.array(self.worker.ask("logits", self.workload.texts), np.float32)

        if not (self.peer and (converted := self.workload.converted)):
            return compute()
        return converted.reference() if self.name == REFERENCE else converted.answers(self.name, compute)

    @cached_property
    def fidelity(self) -> Fidelity:
        return self.workload.judge(self.logits)

    @cached_property
    def pace(self) -> float:
        """Roughly how many texts it classifies in a second."""
        count = 4
        while True:
            texts = self.workload.sample(count)
            seconds = min(self.time([texts], calls=2))
            if seconds > self._plan.seconds / 25 or len(texts) < count:
                return len(texts) / seconds
            count *= 4

    @cached_property
    def bulk(self) -> Settings:
        """The settings with the best throughput: streams and mode first, then the token budget, up or down."""
        if not self.tunable:
            return self.settings
        note(f"Tuning {self.worker.name}")
        texts = self.workload.sample(round(self.pace * self._plan.seconds / 5))

        def trial(settings: Settings) -> tuple[float, Settings]:
            self.use(settings)
            return min(self.time([texts], calls=TRIALS)), settings

        threads = self._plan.threads
        splits = sorted({1, min(2, threads), threads}) if self._plan.device == "cpu" else [1]
        shapes = [{"streams": streams, "threads": threads // streams} for streams in splits]
        best = min((trial(settings) for settings in self._runtimes(shapes)), key=lambda tried: tried[0])
        for factor in (2, 1 / 2):
            start = best
            for _ in range(2):
                if (tried := trial(best[1] | {"tokens": int(best[1]["tokens"] * factor)}))[0] >= best[0]:
                    break
                best = tried
            if best is not start:
                break
        return best[1]

    @cached_property
    def lone(self) -> Settings:
        """The settings that answer one text soonest."""
        if not self.tunable:
            return self.settings
        threads = self._plan.threads
        fewer = [count for count in (8, 4, 2) if count < threads and self._plan.device == "cpu"]
        candidates = self._runtimes([{"threads": count} for count in (threads, *fewer)])
        texts = [[text] for text in self.workload.stream(8)]

        def trial(settings: Settings) -> float:
            self.use(settings)
            return float(np.median(self.time(texts, self._plan.seconds / 5, TRIALS * len(texts))[len(texts) :]))

        return min(candidates, key=trial) if len(candidates) > 1 else candidates[0]

    def row(self, section: Section, **figures: Any) -> Row:
        settings = ", ".join(f"{name} {value}" for name, value in self.settings.items() if name != "threads")
        ran = (self.provider, self.device, settings or "defaults", self.fidelity, self.worker.peak_megabytes())
        return Row(section, self.workload.name, self.name, *ran, **figures)

    def _runtimes(self, shapes: list[Settings]) -> list[Settings]:
        assert self.peer
        return [self._first | shape | mode for shape in shapes for mode in self.peer.modes]


def start_contenders(workload: Workload, peers: Sequence[Peer], plan: Plan, stack: ExitStack) -> list[Contender]:
    """Start the bundle at each depth that it has and every peer. `stack` ends them."""
    contenders = []

    def start(name: str, module: str, folder: Path, peer: Peer | None = None, **options: object) -> None:
        python = interpreter(peer.environment if peer else "", plan.environments)
        worker = stack.enter_context(Worker(f"{name} on {workload.name}", python, plan.threads))
        contenders.append(Contender(name, workload, plan, worker, peer))
        worker.send("open", module, {"folder": folder, "device": plan.device, **options}, contenders[-1].settings)

    folders = [workload.converted.artefact(peer.artefact) for peer in peers if workload.converted]
    for depth in DEPTHS if workload.facts().exits else ("full",):
        start(OURS[depth], "ours", workload.bundle.path, threads=plan.threads, depth=depth)
    for peer, folder in zip(peers, folders, strict=True):
        start(peer.name, peer.module, folder, peer, precision=peer.precision)
    for contender in contenders:
        contender.provider, contender.device = contender.worker.receive()
        contender.worker.suspend()
    return contenders
