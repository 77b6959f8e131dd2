"""One run of the benchmark, from bundles to results."""

from collections.abc import Sequence
from contextlib import ExitStack

from affineur.bundle.replacing import scratch_folder
from affineur.console import note, plural
from affineur.engine import cuda
from affineur.errors import InputError
from affineur.types import Flags
from affineur_bench.speed import in_process, over_http
from affineur_bench.speed.conclusions import advise, guard_notes, ratios
from affineur_bench.speed.endpoints import Endpoint, serve_bundle, serve_infinity, suits_infinity
from affineur_bench.speed.hardware import describe_machine
from affineur_bench.speed.peers import Peer, choose_peers
from affineur_bench.speed.plan import BenchmarkPlan, ModelFolders
from affineur_bench.speed.results import BenchmarkResults, Measurement
from affineur_bench.speed.shapes import random_model
from affineur_bench.speed.timed_engine import TimedEngine, start_engines
from affineur_bench.speed.workload import Workload

IN_PROCESS = {"throughput": in_process.throughput, "single": in_process.single, "grid": in_process.grid}
UNDER_LOAD = {"http", "arrivals"}


def benchmark(models: Sequence[ModelFolders], shapes: Sequence[str], plan: BenchmarkPlan) -> BenchmarkResults:
    """Measure bundles, and models of these `SHAPES` with random weights. Every process has ended when it returns."""
    with ExitStack() as stack:
        run = _Benchmark(models, shapes, plan, stack)
        run.record_answers(run.engines)
        measurements = run.measure_in_process() + run.measure_servers()
    facts = [workload.facts() for workload in run.workloads]
    advice = None
    if plan.budget_ms is not None:
        advice = advise(plan.budget_ms, facts, measurements, run.correct_at_default_depth())
    method = (
        f"Every engine ran in a process of its own, suspended outside its turn: {plural(plan.turns, 'turn')} of about "
        f"{plan.seconds:g} s each, tokenising included. A rate is the median turn's; percentiles pool all turns."
    )
    return BenchmarkResults(
        machine=describe_machine(plan.device, plan.threads),
        method=method,
        models=facts,
        rows=measurements,
        ratios=ratios(measurements),
        advice=advice,
        notes=run.notes + guard_notes(measurements),
    )


def prepare(models: Sequence[ModelFolders], shapes: Sequence[str], plan: BenchmarkPlan) -> list[str]:
    """Fill the cache for a later `benchmark` with the same arguments, timing nothing. Return notes for the user."""
    with ExitStack() as stack:
        run = _Benchmark(models, shapes, plan, stack)
        run.record_answers([engine for engine in run.engines if engine.peer])
        for workload in run.workloads:
            for peer in run.server_peers:
                assert workload.cache
                workload.cache.artefact(peer.artefact)
    return run.notes


class _Benchmark:
    """The workloads and the running engines of one run. `stack` ends their processes."""

    def __init__(
        self, models: Sequence[ModelFolders], shapes: Sequence[str], plan: BenchmarkPlan, stack: ExitStack
    ) -> None:
        if plan.device == "cuda":
            cuda.require_gpu()
        self._plan = plan
        self._stack = stack
        self.notes: list[str] = []
        peers = self._choose_peers(have_checkpoints=all(model.checkpoint for model in models))
        self.server_peers = [peer for peer in peers if peer.is_server]
        if shapes:
            scratch = stack.enter_context(scratch_folder())
            models = [*models, *(random_model(shape, plan.device, scratch) for shape in shapes)]
            self.notes.append(
                "Models named random-* have random weights: their speeds count, their answers mean nothing."
            )
        self.workloads = [Workload(name, model, plan) for name, model in zip(_names(models), models, strict=True)]
        self.engines: list[TimedEngine] = []
        for workload in self.workloads:
            self.engines += start_engines(workload, [peer for peer in peers if not peer.is_server], plan, stack)

    @staticmethod
    def record_answers(engines: Sequence[TimedEngine]) -> None:
        """Take these engines' answers now, so that those in the cache do not depend on what tuning chooses."""
        for engine in engines:
            _ = engine.fidelity

    def measure_in_process(self) -> list[Measurement]:
        measurements = []
        for section, measure in IN_PROCESS.items():
            if section in self._plan.sections:
                note(f"Measuring: {section}")
                measurements += measure(self.engines, self._plan)
        return measurements

    def measure_servers(self) -> list[Measurement]:
        plan = self._plan
        if set(plan.sections) <= IN_PROCESS.keys():
            return []
        endpoints = self._start_servers()
        measurements = []
        if UNDER_LOAD.intersection(plan.sections):  # arrival rates are chosen from the saturation
            note("Measuring: http")
            ours = [engine for engine in self.engines if engine.peer is None]
            measurements += over_http.saturation(endpoints, ours, plan)
        if "arrivals" in plan.sections:
            note("Measuring: arrivals")
            measurements += over_http.arrivals(endpoints, measurements, plan)
        if "ranking" in plan.sections:
            note("Measuring: ranking")
            measurements += over_http.ranking(endpoints, plan)
        return measurements

    def correct_at_default_depth(self) -> dict[str, Flags | None]:
        correct = {}
        for workload in self.workloads:
            default = next(engine for engine in self.engines if engine.workload is workload)
            correct[workload.name] = workload.correct(default.logits)
        return correct

    def _choose_peers(self, have_checkpoints: bool) -> list[Peer]:
        """Return the peers that the plan's sections have a use for."""
        plan = self._plan
        peers, absent = choose_peers(plan.peers, plan.device, plan.environments)
        if not have_checkpoints:
            if plan.peers and peers:
                raise InputError("Peers run the model that a bundle came from. Name its folder with --checkpoint.")
            self.notes.append(
                "Peers and agreement with PyTorch need the model that each bundle came from: give --checkpoint."
            )
            return []
        missed = [peer.name for peer in absent if _sections_of(peer).intersection(plan.sections)]
        if missed:
            self.notes.append(f"Not installed, and so not run: {', '.join(missed)}. `make peers` installs every peer.")
        return [peer for peer in peers if _sections_of(peer).intersection(plan.sections)]

    def _start_servers(self) -> list[Endpoint]:
        note("Starting the servers")
        endpoints = []
        for workload in self.workloads:
            endpoints += serve_bundle(workload, self._plan, self._stack)
            if suits_infinity(workload):
                endpoints += [serve_infinity(peer, workload, self._plan, self._stack) for peer in self.server_peers]
            elif self.server_peers:
                self.notes.append(
                    f"{workload.name}: Infinity was not run, as it takes neither pairs nor several labels."
                )
        return endpoints


def _sections_of(peer: Peer) -> set[str]:
    if peer.is_server:
        return UNDER_LOAD
    return {"throughput"} if peer.fixed else set(IN_PROCESS)


def _names(models: Sequence[ModelFolders]) -> list[str]:
    """Name bundles by their folders, and number those that would share a name."""
    names = [model.bundle.resolve().name.removesuffix(".bundle") for model in models]
    return [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
