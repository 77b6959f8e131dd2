"""transformers on PyTorch, eager or compiled."""

from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from .padded import Feeds, PaddedEngine, describe_cpu
from .worker import EngineSettings, Runtime

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Engine(PaddedEngine):
    """A checkpoint. The setting `compile` names a mode of `torch.compile`; without it, the model runs eagerly."""

    def __init__(self, folder: str, device: str, precision: str) -> None:
        super().__init__(folder, device, precision)
        model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=DTYPES[precision])
        self._eager = model.to(device).eval()

    def load(self, settings: EngineSettings) -> Runtime:
        torch.set_num_threads(settings["threads"])
        self._model = self._eager
        if mode := settings.get("compile"):
            torch.compiler.reset()
            self._model = torch.compile(self._eager, mode=mode, dynamic=True)
        provider = f"PyTorch {torch.__version__}"
        if self._eager.device.type == "cuda":
            return Runtime(provider, torch.cuda.get_device_name(self._eager.device))
        return Runtime(provider, describe_cpu(settings["streams"] * settings["threads"]))

    def forward(self, feeds: Feeds) -> Any:
        with torch.inference_mode():
            inputs = {name: torch.from_numpy(feed).to(self.device) for name, feed in feeds.items()}
            return self._model(**inputs).logits.float().cpu().numpy()
