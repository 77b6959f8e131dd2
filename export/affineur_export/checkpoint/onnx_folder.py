"""A checkpoint that another tool has already exported to ONNX."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime as ort
import torch

from affineur.bundle import PROBES
from affineur.engine.cpu import PROVIDER
from affineur.errors import ModelError
from affineur_export.checkpoint import diagnosis
from affineur_export.checkpoint.loading import Checkpoint, load_config_and_tokenizer

GRAPH = "model.onnx"
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
PYTORCH_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class OnnxCheckpoint(Checkpoint):
    """A folder from `optimum-cli export onnx`. Its own graph, fed by transformers' tokenizer, is the reference."""

    file: Path

    @property
    def device(self) -> Any:
        """The CPU, on which ONNX Runtime runs the graph."""
        return torch.device("cpu")

    def _forward(self, inputs: Any) -> Any:
        zeros = torch.zeros_like(inputs["input_ids"])
        feeds = {value.name: inputs.get(value.name, zeros).numpy() for value in self.model.get_inputs()}
        return torch.from_numpy(self.model.run(["logits"], feeds)[0])


def exported_graph(folder: Path) -> Path | None:
    """Return the folder's ONNX graph, unless it also has PyTorch weights, which export better."""
    graphs = sorted(folder.glob("*.onnx")) if folder.is_dir() else []
    if not graphs or any(any(folder.glob(pattern)) for pattern in PYTORCH_WEIGHTS):
        return None
    if len(graphs) > 1 and folder / GRAPH not in graphs:
        raise ModelError(f"{folder} holds several ONNX graphs. Name the one to export {GRAPH}.")
    return graphs[0] if len(graphs) == 1 else folder / GRAPH


def load_onnx(file: Path) -> OnnxCheckpoint:
    """Load an exported graph with the config and tokenizer beside it. Refuse one that is not a classifier."""
    source = str(file.parent)
    config, tokenizer = load_config_and_tokenizer(source)
    # The config keeps the class that was saved. If that had no head, Optimum has exported a random one.
    diagnosis.require_classifier(source, config)
    diagnosis.require_labels(source, config)
    with diagnosis.explained(source):
        session = ort.InferenceSession(file, providers=[PROVIDER])
    inputs = [value.name for value in session.get_inputs()]
    outputs = [value.name for value in session.get_outputs()]
    if not ("logits" in outputs and set(inputs) <= set(INPUTS)):
        raise ModelError(
            f"{file} has no trained classification head ({inputs} -> {outputs}). "
            "Export a fine-tuned model with: optimum-cli export onnx --task text-classification"
        )
    checkpoint = OnnxCheckpoint(config, tokenizer, session, file)
    with diagnosis.explained(source):
        shape = checkpoint.predict(PROBES[:1]).shape[1:]
    if shape != (config.num_labels,):
        diagnosis.require_shapes(source, config, [("logits", shape, (config.num_labels,))])
    return checkpoint
