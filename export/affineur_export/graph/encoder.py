"""The weights of a BERT-shaped model, under the same names whatever its family."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from affineur.types import Floats
from affineur_export.checkpoint.loading import OFFSET_POSITIONS, Checkpoint, head_layers

_BERT = {
    "layers": "encoder.layer",
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "mix": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}
_DISTILBERT = {
    "layers": "transformer.layer",
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "mix": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "expand": "ffn.lin1",
    "contract": "ffn.lin2",
    "output_norm": "output_layer_norm",
}
MODULE_NAMES = {"bert": _BERT, "distilbert": _DISTILBERT} | dict.fromkeys(OFFSET_POSITIONS, _BERT)


@dataclass(frozen=True)
class Linear:
    weight: Floats  # [inputs, outputs]
    bias: Floats  # [outputs]

    @classmethod
    def of(cls, module: Any) -> "Linear":
        return cls(_array(module.weight).T, _array(module.bias))


@dataclass(frozen=True)
class Norm:
    scale: Floats
    bias: Floats
    epsilon: float


@dataclass(frozen=True)
class Layer:
    query: Linear  # already divided by the square root of a head's size
    key: Linear
    value: Linear
    mix: Linear
    attention_norm: Norm
    expand: Linear
    contract: Linear
    output_norm: Norm

    @property
    def query_key_value(self) -> Linear:
        return _side_by_side(self.query, self.key, self.value)

    @property
    def key_value(self) -> Linear:
        return _side_by_side(self.key, self.value)


@dataclass(frozen=True)
class Head:
    dense: Linear
    activation: str  # an ONNX operator
    output: Linear


@dataclass(frozen=True)
class Encoder:
    words: Floats  # [vocabulary, H]
    positions: Floats  # [positions, H]
    types: Floats | None  # [2, H], where the model reads token types
    norm: Norm
    layers: list[Layer]
    heads: int
    head: Head | None


def is_bert_shaped(config: Any) -> bool:
    """Say whether the graph builder computes exactly what this model does."""
    return (
        config.model_type in MODULE_NAMES
        and getattr(config, "activation" if config.model_type == "distilbert" else "hidden_act") == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not getattr(config, "is_decoder", False)
    )


def layer_modules(checkpoint: Checkpoint) -> list[dict[str, Any]]:
    """Return each layer's PyTorch modules, under the names of `Layer`."""
    names = dict(MODULE_NAMES[checkpoint.config.model_type])
    layers = checkpoint.model.base_model.get_submodule(names.pop("layers"))
    return [{part: layer.get_submodule(name) for part, name in names.items()} for layer in layers]


def read_encoder(checkpoint: Checkpoint) -> Encoder:
    model, heads = checkpoint.model, checkpoint.config.num_attention_heads
    embeddings = model.base_model.embeddings
    positions, types = _array(embeddings.position_embeddings.weight), None
    if hasattr(embeddings, "token_type_embeddings"):
        types = _array(embeddings.token_type_embeddings.weight)
        if len(types) == 1 or "token_type_ids" not in checkpoint.tokenizer.model_input_names:
            positions, types = positions + types[0], None
    return Encoder(
        words=_array(embeddings.word_embeddings.weight),
        positions=positions,
        types=types,
        norm=_norm(embeddings.LayerNorm),
        layers=[_layer(modules, heads) for modules in layer_modules(checkpoint)],
        heads=heads,
        head=None if model is model.base_model else _head(*head_layers(model)),
    )


def _layer(modules: dict[str, Any], heads: int) -> Layer:
    parts: dict[str, Any] = {
        name: _norm(module) if name.endswith("norm") else Linear.of(module) for name, module in modules.items()
    }
    scale = (len(parts["query"].bias) // heads) ** -0.5
    parts["query"] = Linear(parts["query"].weight * scale, parts["query"].bias * scale)
    return Layer(**parts)


def _head(dense: Any, activation: Any, output: Any) -> Head:
    last = Linear.of(output)
    if len(last.bias) == 1:  # sigmoid(z) is the softmax of (0, z)
        last = Linear(np.pad(last.weight, ((0, 0), (1, 0))), np.pad(last.bias, (1, 0)))
    return Head(Linear.of(dense), type(activation).__name__.capitalize(), last)


def _side_by_side(*parts: Linear) -> Linear:
    return Linear(np.hstack([part.weight for part in parts]), np.hstack([part.bias for part in parts]))


def _norm(module: Any) -> Norm:
    return Norm(_array(module.weight), _array(module.bias), module.eps)


def _array(tensor: Any) -> Floats:
    values: Floats = tensor.detach().cpu().numpy()
    return values
