"""A small way to write ONNX graphs as ordinary expressions."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"
CONTRIB_OPERATORS = {
    "BiasGelu",
    "MatMulIntegerToFloat",
    "MultiHeadAttention",
    "PackedMultiHeadAttention",
    "SkipLayerNormalization",
}
OPSET = 21
IR_VERSION = 10
INLINE_BYTES = 4096
PAGE_BYTES = 4096


class Graph:
    """An ONNX graph under construction. `floats` is the type that its weights and activations take.

    A value is known by its name, a string. Any other input of an operator becomes a constant, and None skips an
    optional input.
    """

    def __init__(self, floats: type[np.floating[Any]] = np.float32) -> None:
        self.floats = floats
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, Any] = {}

    def input(self, name: str, dtype: type[np.generic], *shape: str | int) -> str:
        """Declare an input, unless that is done, and return it. A string in `shape` names a size that varies."""
        self._inputs.setdefault(name, helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return name

    def output(self, name: str, value: str, *shape: str | int) -> None:
        """Make an fp32 value an output of the graph, under this name."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator with one output, and return that."""
        return self.ops(1, operator, *inputs, **attributes)[0]

    def ops(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add an operator with `count` outputs, and return them."""
        name = f"{operator}_{len(self._nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        names = [self._name(value) for value in inputs]
        domain = CONTRIB if operator in CONTRIB_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, outputs, name, domain=domain, **attributes))
        return outputs

    def cast(self, value: str, dtype: type[np.generic]) -> str:
        """Convert a value. Casts that change nothing are dropped by ONNX Runtime when it loads the graph."""
        return self.op("Cast", value, to=_element_type(dtype))

    def save(self, file: Path, weights_name: str | None = None) -> None:
        """Write the graph, with its weights in a file beside it that ONNX Runtime maps instead of copying."""
        weights = file.with_name(weights_name or f"{file.stem}.weights")
        with weights.open("wb") as stream:
            constants = [_tensor(name, values, weights.name, stream) for name, values in self._constants.items()]
        graph = helper.make_graph(self._nodes, file.stem, list(self._inputs.values()), self._outputs, constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="affineur")
        file.write_bytes(model.SerializeToString())

    def _name(self, value: Any) -> str:
        if value is None:
            return ""
        if isinstance(value, str):
            return value
        name = f"constant_{len(self._constants)}"
        self._constants[name] = np.asarray(value, order="C")
        return name


def _tensor(name: str, values: Any, location: str, stream: Any) -> onnx.TensorProto:
    if values.nbytes <= INLINE_BYTES:
        return numpy_helper.from_array(values, name)
    stream.write(bytes(-stream.tell() % PAGE_BYTES))  # only whole pages can be mapped
    tensor = onnx.TensorProto(name=name, dims=values.shape, data_type=_element_type(values.dtype))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": stream.tell(), "length": values.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    stream.write(values.data)
    return tensor


def _element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
