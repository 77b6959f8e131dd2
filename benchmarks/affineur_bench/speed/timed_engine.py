"""Engines in process: starting them, finding each peer's best settings, and judging their answers."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np

from affineur.console import note
from affineur.types import Floats, Text
from affineur_bench.speed.engines.worker import EngineSettings, Runtime
from affineur_bench.speed.peers import OWN_ENVIRONMENT, REFERENCE, Peer, interpreter
from affineur_bench.speed.plan import BenchmarkPlan, Section
from affineur_bench.speed.processes import EngineProcess
from affineur_bench.speed.results import OURS, Fidelity, Measurement
from affineur_bench.speed.workload import Workload

TOKEN_BUDGETS = {"cpu": 512, "cuda": 16_384}  # of a peer's batch: where the search starts
TRIALS = 3  # of each setting; the fastest counts, as the first meets new shapes
TRIAL_SHARE = 1 / 5  # of a turn's seconds, for each trial
BUDGET_STEPS = 2  # times that the token budget may be doubled, or halved


class TimedEngine:
    """A bundle at one depth, or a peer, in a process of its own. `start_engines` makes them.

    Attributes:
        peer: None for a bundle.
        settings: Those in use. A bundle has none.
        tunable: Whether it is a peer that tries several settings.
    """

    def __init__(
        self, name: str, workload: Workload, plan: BenchmarkPlan, process: EngineProcess, peer: Peer | None = None
    ) -> None:
        self.name = name
        self.workload = workload
        self.process = process
        self.peer = peer
        self.tunable = peer is not None and peer.fixed is None
        self.settings: EngineSettings = {}
        if peer:
            batching = peer.fixed or {"tokens": TOKEN_BUDGETS[plan.device]}
            self.settings = {"streams": 1, "threads": plan.threads} | peer.modes[0] | batching
        self._initial_settings = self.settings
        self._plan = plan

    def wait_until_open(self) -> None:
        """Wait for the process to load its model, then suspend it."""
        self._runtime = Runtime(*self.process.receive())
        self.process.suspend()

    def use(self, settings: EngineSettings) -> None:
        """Run with these settings from now on."""
        if settings != self.settings:
            self._runtime = Runtime(*self.process.ask("use", settings))
            self.settings = settings

    def time(self, batches: Sequence[Sequence[Text]], seconds: float = 0, calls: int = 1) -> list[float]:
        """Classify the batches in a loop, for `seconds` and at least `calls` times. Return each call's seconds."""
        return list(self.process.ask("time", batches, seconds, calls))

    def meet_shapes(self, batches: Sequence[Sequence[Text]]) -> None:
        """On a GPU, classify every batch once, untimed.

        There a peer builds a cuDNN plan or a CUDA graph for each new shape, and one turn is too short to meet them all.
        """
        if self._plan.device == "cuda":
            self.time(batches, calls=len(batches))

    @cached_property
    def logits(self) -> Floats:
        """The answers to every text. A peer's are kept from one run to the next; ours never are."""

        def compute() -> Floats:
            return np.array(self.process.ask("logits", self.workload.texts), np.float32)

        cache = self.workload.cache
        device = self._plan.device
        if self.peer is None or cache is None:
            return compute()
        return cache.reference() if self.name == REFERENCE else cache.answers(f"{self.name}-{device}", compute)

    @cached_property
    def fidelity(self) -> Fidelity:
        """How those answers compare with PyTorch's and with the labels."""
        return self.workload.judge(self.logits)

    @cached_property
    def rough_rate(self) -> float:
        """Roughly how many texts it classifies in a second, to size its turns."""
        count = 4
        while True:
            texts = self.workload.sample(count)
            seconds = min(self.time([texts], calls=2))
            if seconds > self._plan.seconds / 25 or len(texts) < count:
                return len(texts) / seconds
            count *= 4

    @cached_property
    def throughput_settings(self) -> EngineSettings:
        """The settings with the best throughput: streams and mode first, then the token budget, up or down."""
        if not self.tunable:
            return self.settings
        note(f"Tuning {self.process.name}")
        texts = self.workload.sample(round(self.rough_rate * self._plan.seconds * TRIAL_SHARE))

        def trial(settings: EngineSettings) -> float:
            self.use(settings)
            return min(self.time([texts], calls=TRIALS))

        threads = self._plan.threads
        stream_counts = sorted({1, min(2, threads), threads}) if self._plan.device == "cpu" else [1]
        candidates = self._in_every_mode([{"streams": count, "threads": threads // count} for count in stream_counts])
        durations = [trial(settings) for settings in candidates]
        best_seconds = min(durations)
        best = start = candidates[durations.index(best_seconds)]
        for factor in (2, 1 / 2):
            for _ in range(BUDGET_STEPS):
                candidate = best | {"tokens": int(best["tokens"] * factor)}
                seconds = trial(candidate)
                if seconds >= best_seconds:
                    break
                best = candidate
                best_seconds = seconds
            if best is not start:  # larger batches paid, so smaller ones will not
                break
        return best

    @cached_property
    def latency_settings(self) -> EngineSettings:
        """The settings that answer one text soonest."""
        if not self.tunable:
            return self.settings
        thread_counts = [self._plan.threads]
        if self._plan.device == "cpu":
            thread_counts += [count for count in (8, 4, 2) if count < self._plan.threads]
        candidates = self._in_every_mode([{"threads": count} for count in thread_counts])
        batches = [[text] for text in self.workload.stream(8)]

        def trial(settings: EngineSettings) -> float:
            self.use(settings)
            durations = self.time(batches, self._plan.seconds * TRIAL_SHARE, calls=TRIALS * len(batches))
            return float(np.median(durations[len(batches) :]))  # the first pass meets new shapes

        return min(candidates, key=trial) if len(candidates) > 1 else candidates[0]

    def measurement(self, section: Section, **figures: Any) -> Measurement:
        """Put the figures of its last turns beside its settings, fidelity, memory and guard, as they are now."""
        settings = ", ".join(f"{name} {value}" for name, value in self.settings.items() if name != "threads")
        return Measurement(
            section=section,
            model=self.workload.name,
            engine=self.name,
            provider=self._runtime.provider,
            device=self._runtime.device,
            settings=settings or "defaults",
            fidelity=self.fidelity,
            peak_megabytes=self.process.peak_megabytes(),
            guard_tripped=self.process.ask("guard_tripped"),
            **figures,
        )

    def _in_every_mode(self, threadings: list[EngineSettings]) -> list[EngineSettings]:
        assert self.peer
        return [self._initial_settings | threading | mode for threading in threadings for mode in self.peer.modes]


def start_engines(
    workload: Workload, peers: Sequence[Peer], plan: BenchmarkPlan, stack: ExitStack
) -> list[TimedEngine]:
    """Start the bundle at each depth that it has, adaptive first, and then every peer. `stack` ends them.

    They load their models side by side, and are returned suspended.
    """

    def start(name: str, module: str | None, options: dict[str, object], peer: Peer | None = None) -> TimedEngine:
        python = interpreter(peer.environment if peer else OWN_ENVIRONMENT, plan.environments)
        process = stack.enter_context(EngineProcess(f"{name} on {workload.name}", python, plan.threads))
        engine = TimedEngine(name, workload, plan, process, peer)
        process.send("open", module, {"device": plan.device, **options}, engine.settings)
        return engine

    artefacts = [workload.cache.artefact(peer.artefact) for peer in peers if workload.cache]
    engines = [
        start(OURS[depth], "ours", {"folder": workload.bundle.path, "threads": plan.threads, "depth": depth})
        for depth in workload.depths
    ]
    for peer, folder in zip(peers, artefacts, strict=True):
        engines.append(start(peer.name, peer.module, {"folder": folder, "precision": peer.precision}, peer))
    for engine in engines:
        engine.wait_until_open()
    return engines
