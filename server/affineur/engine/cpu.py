"""Running graphs on the CPU, and knowing how much of it we may use."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from affineur.engine.batch import Batch, Feeds
from affineur.engine.cgroups import cpu_quotas

PROVIDER = "CPUExecutionProvider"
ONE_MATMUL = bytes.fromhex(
    "08053a3e0a180a01610a0162120179220d4d61744d756c496e74656765721201675a090a01611204"
    "0a0208025a090a016212040a02080362090a017912040a02080642040a00100a"
)
"""The ONNX model y = MatMulInteger(uint8 a, int8 b). Serving has no library to build it with."""


class CpuGraph:
    """A graph that many workers run at once on one thread each, or that a lone batch runs on all threads."""

    def __init__(self, file: Path, threads: int = 1) -> None:
        self._one_thread = _session(file, 1)
        self._all_threads = _session(file, threads) if threads > 1 else self._one_thread
        self.inputs = [value.name for value in self._one_thread.get_inputs()]
        self.outputs = [value.name for value in self._one_thread.get_outputs()]

    def run(self, batch: Batch, all_cores: bool = False) -> dict[str, Any]:
        """Return the graph's outputs by name, computed in this thread or, with `all_cores`, on every thread."""
        session = self._all_threads if all_cores else self._one_thread
        return self._run(session, batch.feeds(self.inputs))

    def run_after(self, batch: Batch, earlier: Feeds) -> dict[str, Any]:
        """Do as `run`, in this thread, for a graph that also reads some of the outputs of an `earlier` one."""
        feeds = batch.feeds(name for name in self.inputs if name not in earlier)
        feeds |= {name: earlier[name] for name in self.inputs if name in earlier}
        return self._run(self._one_thread, feeds)

    def _run(self, session: Any, feeds: Feeds) -> dict[str, Any]:
        return dict(zip(self.outputs, session.run(self.outputs, feeds), strict=True))


def available_threads() -> int:
    """Return the cores that this process may use. ONNX Runtime alone would count the whole host's."""
    return min([os.process_cpu_count() or 1, *cpu_quotas()])


@cache
def saturates() -> bool:
    """Say whether u8 x s8 matmuls overflow here, as they do on x86 CPUs without VNNI."""
    session = ort.InferenceSession(ONE_MATMUL, session_options(1), providers=[PROVIDER])
    (sums,) = session.run(None, {"a": np.full((8, 64), 255, np.uint8), "b": np.full((64, 64), 127, np.int8)})
    return bool((sums != 64 * 255 * 127).any())


def session_options(threads: int) -> Any:
    """Return the ONNX Runtime options that every graph runs with."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.enable_mem_pattern = False  # its cache would grow with every new shape
    options.enable_mem_reuse = False  # planned reuse keeps buffers alive that the arena could hand out again
    options.log_severity_level = 4  # failures reach us as exceptions
    return options


def _session(file: Path, threads: int) -> Any:
    _share_one_arena()
    options = session_options(threads)
    options.add_session_config_entry("session.use_env_allocators", "1")
    # Each stage has a thread pool, which must not spin while the next stage works or the server idles.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if saturates():  # u8 x u8 matmuls are exact everywhere, at half the speed
        options.add_session_config_entry("session.x64quantprecision", "1")
    # On CPU the fused kernel takes ten times as long as Add followed by LayerNormalization.
    slow_fusions = ["SkipLayerNormFusion"]
    return ort.InferenceSession(file, options, providers=[PROVIDER], disabled_optimizers=slow_fusions)


@cache
def _share_one_arena() -> None:
    """Let all stages reuse the same scratch memory, which then stays small and in cache."""
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the host program has registered one already
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"arena_extend_strategy": 0}))
