"""A whole model on the GPU. Small batches replay a captured CUDA graph, and large ones run with their own shapes."""

import itertools
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from affineur.engine.batch import Batch, Feeds
from affineur.engine.cuda import thread
from affineur.engine.cuda.buckets import BUCKETS, Bucket, bucket_for
from affineur.engine.cuda.device import explained, open_session

NO_GRAPH = -1  # the id of a run that is neither captured nor replayed
ONE_TOKEN = Batch(np.ones(1, np.int32), np.zeros((1, 3), np.int64))

_sessions: dict[int, _Session] = {}  # only the CUDA thread holds one, and so only it can free one
_keys = itertools.count()


class CudaGraph:
    """A graph that any thread may run. It is freed, in the CUDA thread, once nothing refers to it.

    With `capture`, every bucket is captured now. Only a graph with packed attention can be: see `Stage.cpu_file`.
    """

    def __init__(self, file: Path, capture: bool) -> None:
        self._key = key = next(_keys)
        weakref.finalize(self, thread.post, partial(_sessions.pop, key, None))
        self._capture = capture
        self.inputs, self.outputs = _on_gpu(partial(_open, key, file, capture))
        for bucket in BUCKETS if capture else ():  # one at a time, so that another model's batches pass in between
            _on_gpu(partial(_capture, key, bucket, bucket.fill(ONE_TOKEN).feeds(self.inputs)))

    def run(self, batch: Batch, all_cores: bool = False) -> dict[str, Any]:
        """Return the graph's outputs by name. `all_cores` means nothing on a GPU."""
        bucket = bucket_for(batch) if self._capture else None
        feeds = (bucket.fill(batch) if bucket else batch).feeds(self.inputs)
        outputs = _on_gpu(partial(_run, self._key, bucket, feeds))
        return {name: output[: len(batch)] for name, output in zip(self.outputs, outputs, strict=True)}


class BoundRun:
    """Inputs and outputs of fixed shapes at fixed addresses on the device, as a captured graph needs them."""

    def __init__(self, session: Any, feeds: Feeds, device: str, graph_id: int) -> None:
        self._session = session
        self._options = _graph_options(graph_id)
        self._binding = session.io_binding()
        self._inputs = {name: ort.OrtValue.ortvalue_from_numpy(feed.copy(), device, 0) for name, feed in feeds.items()}
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        examples = session.run(None, feeds, _graph_options(NO_GRAPH))
        self._outputs = [ort.OrtValue.ortvalue_from_numpy(example, device, 0) for example in examples]
        for output, value in zip(session.get_outputs(), self._outputs, strict=True):
            self._binding.bind_ortvalue_output(output.name, value)

    def run(self, feeds: Feeds) -> list[Any]:
        """Copy inputs of the bound shapes to the device, run, and return copies of the outputs."""
        for name, feed in feeds.items():
            self._inputs[name].update_inplace(feed)
        self._session.run_with_iobinding(self._binding, self._options)
        return [value.numpy().copy() for value in self._outputs]


class _Session(NamedTuple):
    session: Any
    captured: dict[Bucket, BoundRun]


def _on_gpu(function: Callable[[], Any]) -> Any:
    with explained():
        return thread.call(function)


def _open(key: int, file: Path, capture: bool) -> tuple[list[str], list[str]]:
    """Load a graph under a key, and return the names of its inputs and of its outputs."""
    session = open_session(file, capture)
    _sessions[key] = _Session(session, {})
    return [value.name for value in session.get_inputs()], [value.name for value in session.get_outputs()]


def _capture(key: int, bucket: Bucket, feeds: Feeds) -> None:
    session, captured = _sessions[key]
    captured[bucket] = BoundRun(session, feeds, "cuda", graph_id=len(captured) + 1)
    captured[bucket].run(feeds)  # ONNX Runtime captures during the first run of each id


def _run(key: int, bucket: Bucket | None, feeds: Feeds) -> list[Any]:
    session, captured = _sessions[key]
    if bucket:
        return captured[bucket].run(feeds)
    return list(session.run(None, feeds, _graph_options(NO_GRAPH)))


def _graph_options(graph_id: int) -> Any:
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options
