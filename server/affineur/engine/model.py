"""A bundle's chain of graphs, and one step of a batch along it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from affineur.bundle import PROBES, Bundle, Exit
from affineur.console import plural
from affineur.engine import cpu, cuda
from affineur.engine.batch import Batch, in_parts
from affineur.engine.tokenizer import Tokenizer
from affineur.errors import ModelError
from affineur.types import Device, Flags, Floats, Ints

PROBE_TOLERANCE = 0.1  # relative; other CPUs and GPUs round differently, and int8 amplifies that
PROBE_DIMENSIONS = 32  # of each vector
WIDEST = 8  # threads for a lone batch: past this they wait for each other more than they work
CPU_TOKEN_BUDGET = 512  # a layer's activations then stay in cache
GPU_TOKEN_BUDGET = 32_768
EXIT_TOKEN_BUDGET = 2048  # an exit always runs on the CPU
CPU_CHUNK_TOKENS = 48 * CPU_TOKEN_BUDGET
GPU_CHUNK_TOKENS = 8192  # one batch, so that the GPU starts while the other workers still tokenise
NONE_ANSWERED = np.zeros(0, bool)


class Outputs(NamedTuple):
    """What one stage or exit says of some segments."""

    logits: Floats  # [segments, classes]
    answered_by: int  # a place among `Variant.answering_stages`
    vectors: Floats | None = None  # [segments, H]
    novelty: Floats | None = None  # [segments]

    def select(self, rows: Ints | Flags) -> Outputs:
        """Return the outputs of these segments."""
        vectors = None if self.vectors is None else self.vectors[rows]
        novelty = None if self.novelty is None else self.novelty[rows]
        return Outputs(self.logits[rows], self.answered_by, vectors, novelty)


class Step(NamedTuple):
    """What became of a batch at one stage."""

    rest: Batch | None  # the segments that go on to the next stage
    outputs: Outputs | None = None  # of the others
    answered: Flags = NONE_ANSWERED  # [B]: which those are, when only some go on


@dataclass(frozen=True)
class _LoadedExit:
    settings: Exit
    graph: cpu.CpuGraph
    place: int  # its place among `Variant.answering_stages`
    reads_tokens: bool  # and not its stage's output, so the texts that leave skip that stage too

    def run(self, batch: Batch) -> Step:
        outputs = in_parts(batch, EXIT_TOKEN_BUDGET, self.graph.run)
        answers = Outputs(outputs["logits"], self.place, novelty=outputs.get("novelty"))
        leaving = self.settings.lets_leave(outputs["margins"], batch.lengths, answers.novelty)
        count = np.count_nonzero(leaving)
        if count == 0:
            return Step(batch)
        if count == len(batch):
            return Step(None, answers)
        return Step(batch.select(~leaving), answers.select(leaving), leaving)


class _NoGraph:
    """The graph of a stage that only holds an exit."""

    outputs = ("next_hidden",)

    def run(self, batch: Batch, all_cores: bool = False) -> dict[str, Any]:
        return {"next_hidden": None}


Graph = cpu.CpuGraph | cuda.CudaGraph | _NoGraph


class Model:
    """A bundle's tokenizer and graphs, loaded on one device. Loading checks that they give their stored answers.

    Attributes:
        layers: The layers of the whole encoder.
        exits: The layers that have run when each exit answers.
        classes: The number of logits, which is 0 if the bundle has no head.
        last_stage: The place of full depth among `Variant.answering_stages`.
        token_budget: The padded tokens that one batch should hold at most.
        chunk_tokens: The tokens that a worker takes from the waiting jobs at a time.
    """

    def __init__(self, bundle: Bundle, device: Device, threads: int) -> None:
        if device == "cuda":
            cuda.require_gpu()
        self.task = bundle.task
        self.variant = bundle.variant(device)
        self.tokenizer = Tokenizer(bundle)
        self.classes = len(self.task.labels) if self.task.has_head else 0
        *self.exits, self.layers = self.variant.answering_stages.values()
        self.answering_layers = np.array([*self.exits, self.layers], np.int32)
        self.last_stage = len(self.exits)
        self.graphs: list[Graph]
        if device == "cuda":
            self._load_on_gpu(bundle)
        else:
            self._load_on_cpu(bundle, threads)
        self._exits = [self._load_exit(bundle, stage.exit) if stage.exit else None for stage in self.variant.stages]
        self._novelty = cpu.CpuGraph(bundle.path / self.variant.novelty) if self.variant.novelty else None
        if self.variant.probes:
            self._check_probes()

    @property
    def gives_vectors(self) -> bool:
        """Whether the last stage has vectors among its outputs. A graph that another tool exported may not."""
        return "vectors" in self.graphs[-1].outputs

    def step(self, batch: Batch, stage: int, adaptive: bool, all_cores: bool) -> Step:
        """Run a batch through `variant.stages[stage]`, and through its exit if `adaptive`.

        With `all_cores` the stage uses every thread, which only pays when nothing else is running.
        """
        exit_ = self._exits[stage] if adaptive else None
        step = exit_.run(batch) if exit_ and exit_.reads_tokens else Step(batch)
        if step.rest is None:
            return step
        outputs = self.graphs[stage].run(step.rest, all_cores)
        if "next_hidden" not in outputs:
            logits = outputs.get("logits", np.empty((len(batch), 0), np.float32))
            novelty = self._novelty.run_after(step.rest, outputs)["novelty"] if self._novelty else None
            return Step(None, Outputs(logits, self.last_stage, outputs.get("vectors"), novelty))
        rest = step.rest.with_hidden(outputs["next_hidden"])
        if exit_ and not exit_.reads_tokens:
            return exit_.run(rest)
        return Step(rest, step.outputs, step.answered)

    def steps(self, batch: Batch, *, adaptive: bool = False, all_cores: bool = True) -> Iterator[Step]:
        """Run a batch through every stage in the calling thread, and yield each step. The last one has no `rest`."""
        rest: Batch | None = batch
        for stage in range(len(self.graphs)):
            if rest is None:
                return
            step = self.step(rest, stage, adaptive, all_cores)
            rest = step.rest
            yield step

    def last_outputs(self, batch: Batch) -> dict[str, Floats]:
        """Run a batch at full depth on the calling thread alone, and return the last graph's outputs by name."""
        *layers, last = self.graphs
        for graph in layers:
            batch = batch.with_hidden(graph.run(batch, False)["next_hidden"])
        return last.run(batch, False)

    def probe(self) -> Floats:
        """Return the full-depth answers to the made-up texts: [probes, values]."""
        *_, last = self.steps(self.tokenizer.encode(PROBES).batch)
        assert last.outputs is not None
        logits, _, vectors, _ = last.outputs
        return logits if vectors is None else np.hstack([logits, vectors[:, :PROBE_DIMENSIONS]])

    def warm_up(self) -> None:
        """Clean an e-mail and run every graph once, so that the first caller does not wait for their set-up."""
        batch = self.tokenizer.encode([*PROBES, "<p>Bonjour,</p>\n<p>HTML loads the cleaning rules.</p>"]).batch
        for adaptive in (True, False):
            list(self.steps(batch, adaptive=adaptive))

    def _load_on_gpu(self, bundle: Bundle) -> None:
        self.graphs = [
            cuda.CudaGraph(bundle.path / stage.file, capture=bool(stage.cpu_file)) if stage.file else _NoGraph()
            for stage in self.variant.stages
        ]
        self.provider = cuda.PROVIDER
        self.hardware = cuda.gpu_name()
        self.token_budget = GPU_TOKEN_BUDGET
        self.chunk_tokens = GPU_CHUNK_TOKENS

    def _load_on_cpu(self, bundle: Bundle, threads: int) -> None:
        self.graphs = []
        for stage in self.variant.stages:
            # Looking up embeddings is too little work to share between threads.
            stage_threads = min(threads, WIDEST) if stage.layers else 1
            file = stage.cpu_file or stage.file
            self.graphs.append(cpu.CpuGraph(bundle.path / file, stage_threads) if file else _NoGraph())
        self.provider = cpu.PROVIDER
        self.hardware = f"CPU, {plural(threads, 'thread')}"
        self.token_budget = CPU_TOKEN_BUDGET
        self.chunk_tokens = CPU_CHUNK_TOKENS

    def _load_exit(self, bundle: Bundle, settings: Exit) -> _LoadedExit:
        graph = cpu.CpuGraph(bundle.path / settings.file)
        place = list(self.variant.answering_stages).index(settings.id)
        return _LoadedExit(settings, graph, place, reads_tokens="hidden" not in graph.inputs)

    def _check_probes(self) -> None:
        expected = np.array(self.variant.probes)
        error = np.linalg.norm(self.probe() - expected) / np.linalg.norm(expected)
        if not error <= PROBE_TOLERANCE:  # NaN fails too
            remedy = "Export it again here, or with --precision fp32."
            if self.provider == cuda.PROVIDER:
                remedy = "Serve it with --device cpu, or export it again here, which checks it on this GPU."
            raise ModelError(
                f"This bundle does not give its stored answers on this machine ({self.hardware}; they are "
                f"{error:.0%} off). {remedy}"
            )
