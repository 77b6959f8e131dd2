"""transformers on PyTorch, eager or compiled."""

from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from .padded import Feeds, PaddedEngine, on_cpu
from .worker import Settings

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Engine(PaddedEngine):
    def __init__(self, folder: str, device: str, precision: str) -> None:
        super().__init__(folder, device, precision)
        model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=DTYPES[precision])
        self._eager = model.to(device).eval()

    def load(self, settings: Settings) -> tuple[str, str]:
        torch.set_num_threads(settings["threads"])
        self._model = self._eager
        if mode := settings.get("compile"):
            torch.compiler.reset()
            self._model = torch.compile(self._eager, mode=mode, dynamic=True)
        where = self._eager.device
        name = on_cpu(settings["streams"], settings["threads"])
        return f"PyTorch {torch.__version__}", torch.cuda.get_device_name(where) if where.type == "cuda" else name

    def forward(self, feeds: Feeds) -> Any:
        with torch.inference_mode():
            inputs = {name: torch.from_numpy(feed).to(self.device) for name, feed in feeds.items()}
            return self._model(**inputs).logits.float().cpu().numpy()
