"""Running a graph on a CUDA GPU, and on nothing else."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from affineur.engine.batch import PAD_INDICES, UNPAD_INDICES, Batch, Feeds
from affineur.engine.cpu import session_options
from affineur.errors import DeviceError

PROVIDER = "CUDAExecutionProvider"
INSTALL = 'pip uninstall -y onnxruntime onnxruntime-gpu && pip install "onnxruntime-gpu[cuda,cudnn]"'

Bucket = tuple[int, int]
"""Texts, and tokens for each."""

BUCKETS: list[Bucket] = [(1, 16), (1, 32), (1, 64), (1, 128), (8, 16), (8, 32), (1, 512), (8, 64), (32, 32), (8, 128)]
"""From the cheapest. Below these sizes, launching kernels one by one costs more than running them."""


class CudaGraph:
    """A whole model. Small batches replay a captured CUDA graph; large ones run with their own shapes."""

    def __init__(self, file: Path, max_tokens: int, capture: bool) -> None:
        self._session = _session(file, capture)
        self._inputs = [value.name for value in self._session.get_inputs()]
        self.outputs = [value.name for value in self._session.get_outputs()]
        self._buckets = [bucket for bucket in BUCKETS if capture and bucket[1] <= max_tokens]
        self._bound: dict[Bucket, BoundRun] = {}
        # Captured graphs belong to the thread that captured them. Workers tokenise while this one runs.
        self._thread = ThreadPoolExecutor(1, "affineur-cuda")

    def run(self, batch: Batch, all_cores: bool = False) -> dict[str, Any]:
        """Return the graph's outputs by name. `all_cores` means nothing on a GPU."""
        bucket = bucket_for(batch, self._buckets)
        outputs = self._thread.submit(self._run, batch.feeds(self._inputs), bucket).result()
        return {name: output[: len(batch)] for name, output in zip(self.outputs, outputs, strict=True)}

    def _run(self, feeds: Feeds, bucket: Bucket | None) -> list[Any]:
        if bucket is None:
            return list(self._session.run(self.outputs, feeds, _graph_options(-1)))
        feeds = pad_to_bucket(feeds, bucket)
        if bucket not in self._bound:
            self._bound[bucket] = BoundRun(self._session, feeds, "cuda", graph_id=len(self._bound) + 1)
        return self._bound[bucket].run(feeds)


class BoundRun:
    """Inputs and outputs of fixed shapes at fixed addresses on the device, as a captured graph needs them."""

    def __init__(self, session: Any, feeds: Feeds, device: str, graph_id: int) -> None:
        self._session = session
        self._options = _graph_options(graph_id)
        self._binding = session.io_binding()
        self._inputs = {name: ort.OrtValue.ortvalue_from_numpy(feed.copy(), device, 0) for name, feed in feeds.items()}
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        examples = session.run(None, feeds, _graph_options(-1))
        self._outputs = [ort.OrtValue.ortvalue_from_numpy(example, device, 0) for example in examples]
        for output, value in zip(session.get_outputs(), self._outputs, strict=True):
            self._binding.bind_ortvalue_output(output.name, value)

    def run(self, feeds: Feeds) -> list[Any]:
        """Copy inputs of the bound shapes to the device, run, and return copies of the outputs."""
        for name, feed in feeds.items():
            self._inputs[name].update_inplace(feed)
        self._session.run_with_iobinding(self._binding, self._options)
        return [value.numpy().copy() for value in self._outputs]


def bucket_for(batch: Batch, buckets: list[Bucket]) -> Bucket | None:
    """Return the cheapest bucket that holds the batch, if any does."""
    longest = batch.lengths.max()
    return next((bucket for bucket in buckets if len(batch) <= bucket[0] and longest <= bucket[1]), None)


def pad_to_bucket(feeds: Feeds, bucket: Bucket) -> Feeds:
    """Grow packed inputs to a bucket's shapes. The filler is one-token texts and tokens that nothing attends to."""
    texts, length = bucket
    tokens = texts * length
    shapes = {"tokens": (tokens, 3), UNPAD_INDICES: (tokens,), PAD_INDICES: bucket, "lengths": (texts,)}
    padded = {}
    for name, feed in feeds.items():
        if name == UNPAD_INDICES:  # they index [texts, longest], whose rows have grown
            row, step = np.divmod(feed, feeds[PAD_INDICES].shape[1])
            feed = row * length + step
        filler = 1 if name == "lengths" else 0
        padded[name] = np.full(shapes[name], filler, feed.dtype)
        corner = tuple(slice(size) for size in feed.shape)
        padded[name][corner] = feed
    return padded


def gpu_name() -> str:
    """Return the model of the GPU, as nvidia-smi gives it."""
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        names = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return "CUDA device 0"
    return " / ".join(dict.fromkeys(names.splitlines()))


def usable() -> bool:
    """Say whether ONNX Runtime has its CUDA provider and sees a GPU for it."""
    return any(device.ep_name == PROVIDER for device in ort.get_ep_devices())


def require_provider() -> None:
    """Raise a `DeviceError` if this build of ONNX Runtime has no CUDA provider."""
    if PROVIDER not in ort.get_available_providers():
        raise DeviceError(f"This build of ONNX Runtime cannot use a GPU. Replace it: {INSTALL}")


def _session(file: Path, capture: bool) -> Any:
    require_provider()
    ort.preload_dlls()
    providers = [(PROVIDER, {"enable_cuda_graph": str(int(capture))})]
    try:
        session = ort.InferenceSession(file, session_options(1), providers=providers, enable_fallback=False)
    except Exception as error:
        raise DeviceError(
            f"CUDA did not start. Check the GPU and its driver with nvidia-smi. Cause: {error}"
        ) from error
    if session.get_providers()[0] != PROVIDER:
        raise DeviceError(f"ONNX Runtime could not load its CUDA libraries. Install them: {INSTALL}")
    session.disable_fallback()
    return session


def _graph_options(graph_id: int) -> Any:
    """Return the options that replay one captured graph, or none with -1."""
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options
