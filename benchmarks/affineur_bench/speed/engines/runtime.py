"""A padded graph on ONNX Runtime alone. It runs in Affineur's environment, which has the GPU build."""

from pathlib import Path
from typing import Any

import onnxruntime as ort

from affineur.engine import cpu, cuda

from .padded import Feeds, PaddedEngine, on_cpu
from .worker import Settings


class Engine(PaddedEngine):
    def load(self, settings: Settings) -> tuple[str, str]:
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
        return provider, cuda.gpu_name() if on_gpu else on_cpu(settings["streams"], settings["threads"])

    def forward(self, feeds: Feeds) -> Any:
        return self._session.run(None, feeds)[0]
