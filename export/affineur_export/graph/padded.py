"""The padded route: any architecture as one fp32 graph, traced from PyTorch or already exported."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from affineur.bundle import Stage
from affineur.errors import ModelError
from affineur_export.checkpoint.blend import Blend
from affineur_export.checkpoint.loading import Checkpoint, mean_tokens
from affineur_export.checkpoint.onnx_folder import GRAPH, INPUTS, OnnxCheckpoint


def write_padded(folder: Path, checkpoint: Checkpoint, portable: bool) -> list[Stage]:
    """Write input_ids, attention_mask [B, L] -> logits [B, classes] and, unless portable, vectors and pooled [B, H]."""
    if isinstance(checkpoint, OnnxCheckpoint):
        _copy_graph(checkpoint, folder / GRAPH)
    else:
        _trace(checkpoint, folder / GRAPH, portable)
    return [Stage(id="model", file=GRAPH, layers=checkpoint.config.num_hidden_layers)]


class _Traced(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, checkpoint: Checkpoint, portable: bool) -> None:
        super().__init__()
        self.model = checkpoint.model
        self.portable = portable
        self.reads_types = "token_type_ids" in checkpoint.tokenizer.model_input_names
        self.separator = checkpoint.tokenizer.sep_token_id

    def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any = None) -> dict[str, Any]:
        if self.reads_types and token_type_ids is None:  # a pair's second text is what follows the first separator
            separators = (input_ids == self.separator).long()
            token_type_ids = (separators.cumsum(1) > separators).long() * attention_mask
        types = {"token_type_ids": token_type_ids} if self.reads_types else {}
        output = self.model(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=True, **types)
        if "logits" not in output:
            return {"vectors": mean_tokens(output.last_hidden_state, attention_mask)}
        logits = output.logits
        if self.model.config.num_labels == 1:  # sigmoid(z) is the softmax of (0, z)
            logits = torch.cat([torch.zeros_like(logits), logits], 1)
        if self.portable:
            return {"logits": logits}
        *_, before_last, last = output.hidden_states
        vectors = mean_tokens(last, attention_mask) if isinstance(self.model, Blend) else last[:, 0]
        return {"logits": logits, "vectors": vectors, "pooled": mean_tokens(before_last, attention_mask)}


def _trace(checkpoint: Checkpoint, file: Path, portable: bool) -> None:
    module = _Traced(checkpoint, portable).cpu().eval()
    batch = checkpoint.pad(checkpoint.encode(["un premier exemple, un peu plus long", "un autre"]))
    names = INPUTS if module.reads_types and not portable else INPUTS[:2]
    example = tuple(batch[name] for name in names)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                module,
                example,
                input_names=names,
                output_names=list(module(*example)),
                dynamic_shapes=[{0: "batch", 1: "length"}] * len(names),
                dynamo=True,
                verbose=False,
            )
    except Exception as error:
        raise ModelError(
            f"PyTorch cannot export this {checkpoint.config.model_type} model ({type(error).__name__}). "
            "Try `optimum-cli export onnx`, and give its folder to `affineur export`."
        ) from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the machine that exported
    program.save(file)


def _copy_graph(checkpoint: OnnxCheckpoint, file: Path) -> None:
    """Copy the graph, and expose the vector that its head reads."""
    model = onnx.load(checkpoint.file)
    graph = model.graph
    if vectors := _head_input(graph):
        graph.node.append(helper.make_node("Identity", [vectors], ["vectors"]))
        graph.output.append(helper.make_tensor_value_info("vectors", onnx.TensorProto.FLOAT, None))
    if checkpoint.config.num_labels == 1:  # sigmoid(z) is the softmax of (0, z)
        (last,) = (node for node in graph.node if "logits" in node.output)
        last.output[0] = "single_logit"
        graph.initializer.append(numpy_helper.from_array(np.array([0, 1, 0, 0], np.int64), "one_column_before"))
        graph.node.append(helper.make_node("Pad", ["single_logit", "one_column_before"], ["logits"]))
        graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, file, save_as_external_data=True, location=file.with_suffix(".weights").name)


def _head_input(graph: onnx.GraphProto) -> str | None:
    """Walk back from the logits to where one token is taken from each text."""
    producers = {output: node for node in graph.node for output in node.output}
    node = producers.get("logits")
    while node and node.input:
        if node.op_type == "Gather" and any(field.name == "axis" and field.i == 1 for field in node.attribute):
            return str(node.output[0])
        node = producers.get(node.input[0])
    return None
