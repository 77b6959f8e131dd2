"""A bundle's chain of graphs, and one step of a batch along it."""

from dataclasses import dataclass

import numpy as np

from affineur.arrays import Flags, Floats
from affineur.bundle import PROBES, Bundle
from affineur.choices import Device
from affineur.engine import cpu, cuda
from affineur.engine.batch import Batch
from affineur.engine.tokenizer import Tokenizer
from affineur.errors import ModelError

PROBE_TOLERANCE = 0.1  # relative; other CPUs and GPUs round differently, and int8 amplifies that
WIDEST = 8  # threads for a lone batch: past this they wait for each other more than they work


@dataclass(frozen=True)
class Answers:
    """The texts of a batch that a stage answered."""

    done: Flags  # [B]
    logits: Floats  # [done, classes]
    layers: int
    vectors: Floats | None = None  # [done, H]


class Model:
    def __init__(self, bundle: Bundle, device: Device, threads: int) -> None:
        if device == "cuda":
            cuda.require_provider()
        self.variant = bundle.variant(device)
        self.tokenizer = Tokenizer(bundle)
        stages, manifest = self.variant.stages, bundle.manifest
        self.layers = stages[-1].layers
        self.graphs: list[cpu.CpuGraph | cuda.CudaGraph]
        if device == "cuda":
            self.graphs = [
                cuda.CudaGraph(bundle.path / stages[0].file, manifest.max_tokens, manifest.route == "packed")
            ]
            self.provider, self.hardware = cuda.PROVIDER, cuda.gpu_name()
            self.token_budget = 32_768
        else:
            # Looking up embeddings is too little work to share between threads.
            self.graphs = [cpu.CpuGraph(bundle.path / s.file, min(threads, WIDEST) if s.layers else 1) for s in stages]
            self.provider, self.hardware = cpu.PROVIDER, f"CPU, {threads} thread{'s' * (threads > 1)}"
            self.token_budget = 512  # a layer's activations then stay in cache
        self._heads = [stage.exit and cpu.CpuGraph(bundle.path / stage.exit.file) for stage in stages]
        self.exits = [stage.layers for stage in stages if stage.exit]
        if self.variant.probes:
            self._check_probes()

    def step(self, batch: Batch, stage: int, adaptive: bool, alone: bool) -> tuple[Answers | None, Batch | None]:
        """Run one stage. Return the texts that it answered, and the batch of those that go on."""
        answers: Answers | None = None
        rest: Batch | None = batch
        head = self._heads[stage] if adaptive else None
        if head and "hidden" not in head.inputs:  # it reads the tokens, so those who leave skip this stage too
            answers, rest = self._exit(head, stage, batch)
        if rest is None:
            return answers, None
        outputs = self.graphs[stage].run(rest, alone)
        if "next_hidden" not in outputs:
            logits = outputs.get("logits", np.empty((len(batch), 0), np.float32))
            return Answers(np.ones(len(batch), bool), logits, self.layers, outputs.get("vectors")), None
        rest = rest.with_hidden(outputs["next_hidden"])
        return self._exit(head, stage, rest) if head and "hidden" in head.inputs else (answers, rest)

    def _exit(self, head: cpu.CpuGraph, stage: int, batch: Batch) -> tuple[Answers | None, Batch | None]:
        layers, way_out = self.variant.stages[stage].layers, self.variant.stages[stage].exit
        assert way_out is not None
        early = head.run(batch)
        done = (early["margins"] >= np.float64(way_out.threshold)) & (batch.lengths <= way_out.max_tokens)
        if not done.any():
            return None, batch
        return Answers(done, early["logits"][done], layers), None if done.all() else batch.select(~done)

    def probe(self) -> Floats:
        """Return the full-depth answers to the made-up texts: [probes, values]."""
        batch: Batch | None = self.tokenizer.encode(PROBES)[0]
        stage = 0
        while batch is not None:
            answers, batch = self.step(batch, stage, adaptive=False, alone=True)
            stage += 1
        assert answers is not None
        return answers.logits if answers.vectors is None else np.hstack([answers.logits, answers.vectors[:, :32]])

    def _check_probes(self) -> None:
        expected = np.array(self.variant.probes)
        error = np.linalg.norm(self.probe() - expected) / np.linalg.norm(expected)
        if not error <= PROBE_TOLERANCE:
            raise ModelError(
                f"This bundle does not give its stored answers on this machine ({self.hardware}; they are "
                f"{error:.0%} off). Export it again here, or with --precision fp32."
            )
