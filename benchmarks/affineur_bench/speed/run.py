"""One run of the benchmark, from bundles to results."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from affineur.console import note
from affineur.engine import cuda
from affineur.errors import InputError
from affineur_bench.speed import in_process, over_http
from affineur_bench.speed.conclusions import advise, ratios
from affineur_bench.speed.contenders import Contender, start_contenders
from affineur_bench.speed.hardware import describe_machine
from affineur_bench.speed.peers import Peer, choose_peers
from affineur_bench.speed.plan import Plan
from affineur_bench.speed.results import Results, Row
from affineur_bench.speed.servers import serve_bundle, serve_infinity, suits_infinity
from affineur_bench.speed.shapes import random_model
from affineur_bench.speed.workload import Workload

IN_PROCESS = {"throughput": in_process.throughput, "single": in_process.single, "grid": in_process.grid}
UNDER_LOAD = {"http", "arrivals"}

Source = tuple[Path, Path | None]
"""A bundle, and the checkpoint that it was exported from."""


def benchmark(sources: Sequence[Source], shapes: Sequence[str], plan: Plan, prepare_only: bool = False) -> Results:
    """Measure bundles, and random-weight models of these shapes. `prepare_only` fills the cache, and times nothing."""
    if plan.device == "cuda":
        cuda.require_provider()
    notes: list[str] = []
    peers = _peers(plan, all(checkpoint for _, checkpoint in sources), notes)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="affineur-bench-")))
        sources = [*sources, *(random_model(shape, plan.device, scratch) for shape in shapes)]
        if shapes:
            notes.append("Models named random-* have random weights: their speeds count, their answers mean nothing.")
        names = _names([bundle for bundle, _ in sources])
        workloads = [Workload(name, *source, plan) for name, source in zip(names, sources, strict=True)]
        called, served = [peer for peer in peers if not peer.serves], [peer for peer in peers if peer.serves]
        contenders = [each for workload in workloads for each in start_contenders(workload, called, plan, stack)]
        for contender in contenders:
            if contender.peer or not prepare_only:
                _ = contender.fidelity  # before tuning, on which a peer's stored answers must not depend
        rows: list[Row] = []
        if prepare_only:
            for converted in filter(None, (workload.converted for workload in workloads)):
                for peer in served:
                    converted.artefact(peer.artefact)
        else:
            for section, measure in IN_PROCESS.items():
                if section in plan.sections:
                    note(f"Measuring: {section}")
                    rows += measure(contenders, plan)
            if set(plan.sections) - IN_PROCESS.keys():
                rows += _measure_servers(workloads, contenders, served, plan, stack, notes)
    models, advice = [workload.facts() for workload in workloads], None
    if plan.budget_ms is not None and rows:
        defaults = {each.workload: each for each in reversed(contenders) if each.peer is None}
        right = {workload.name: workload.right(each.logits) for workload, each in defaults.items()}
        advice = advise(plan.budget_ms, models, rows, right)
    method = (
        f"Every engine ran in a process of its own, suspended outside its turn: {plan.turns} turns of about "
        f"{plan.seconds:g} s each, tokenising included. A rate is the median turn's; percentiles pool all turns."
    )
    return Results(describe_machine(plan.device, plan.threads), method, models, rows, ratios(rows), advice, notes)


def _peers(plan: Plan, checkpoints: bool, notes: list[str]) -> list[Peer]:
    """Return the peers that the plan's sections have a use for."""
    peers, absent = choose_peers(plan.peers, plan.device, plan.environments)
    if not checkpoints:
        if plan.peers and peers:
            raise InputError("Peers run the model that a bundle came from. Name its folder with --checkpoint.")
        notes.append("Peers and agreement with PyTorch need the model that each bundle came from: give --checkpoint.")
        return []

    def wanted(peer: Peer) -> bool:
        sections = UNDER_LOAD if peer.serves else {"throughput"} if peer.fixed else set(IN_PROCESS)
        return not sections.isdisjoint(plan.sections)

    if missed := [peer.name for peer in absent if wanted(peer)]:
        notes.append(f"Not run, for want of the environments that `make peers` builds: {', '.join(missed)}.")
    return list(filter(wanted, peers))


def _measure_servers(
    workloads: list[Workload],
    contenders: list[Contender],
    peers: list[Peer],
    plan: Plan,
    stack: ExitStack,
    notes: list[str],
) -> list[Row]:
    note("Starting the servers")
    endpoints, rows = [], []
    for workload in workloads:
        endpoints += serve_bundle(workload, plan, stack)
        if suits_infinity(workload):
            endpoints += [serve_infinity(peer, workload, plan, stack) for peer in peers]
        elif peers:
            notes.append(f"{workload.name}: Infinity was not run, as it takes neither pairs nor several labels.")
    if UNDER_LOAD.intersection(plan.sections):  # arrival rates are chosen from the saturation
        note("Measuring: http")
        rows += over_http.saturation(endpoints, [each for each in contenders if each.peer is None], plan)
    if "arrivals" in plan.sections:
        note("Measuring: arrivals")
        rows += over_http.arrivals(endpoints, rows, plan)
    if "ranking" in plan.sections:
        note("Measuring: ranking")
        rows += over_http.ranking(endpoints, plan)
    notes += over_http.guard_notes(endpoints)
    return rows


def _names(bundles: list[Path]) -> list[str]:
    """Name bundles by their folders, and number those that would share a name."""
    names = [bundle.resolve().name.removesuffix(".bundle") for bundle in bundles]
    return [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]
