"""A padded graph on ONNX Runtime alone. It runs in Affineur's environment, which has the GPU build."""

from pathlib import Path
from typing import Any

import onnxruntime as ort

from affineur.engine import cpu, cuda

from .padded import Feeds, PaddedEngine, describe_cpu
from .worker import EngineSettings, Runtime


class Engine(PaddedEngine):
    """A folder's `model.onnx`, in a plain session that never falls back to another provider."""

    def load(self, settings: EngineSettings) -> Runtime:
        on_gpu = self.device == "cuda"
        provider = cuda.PROVIDER if on_gpu else cpu.PROVIDER
        if on_gpu:
            ort.preload_dlls()
        options = ort.SessionOptions()
        options.intra_op_num_threads = settings["threads"]
        self._session = ort.InferenceSession(Path(self.folder) / "model.onnx", options, providers=[provider])
        self._session.disable_fallback()
        if self._session.get_providers()[0] != provider:
            raise RuntimeError(f"ONNX Runtime could not load {provider}. Install it: {cuda.INSTALL}")
        if on_gpu:
            return Runtime(provider, cuda.gpu_name())
        return Runtime(provider, describe_cpu(settings["streams"] * settings["threads"]))

    def forward(self, feeds: Feeds) -> Any:
        return self._session.run(None, feeds)[0]
