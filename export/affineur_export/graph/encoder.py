"""The weights of a BERT-shaped model, under the same names whatever its family."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from affineur.types import Floats
from affineur_export.checkpoint.blend import Blend
from affineur_export.checkpoint.loading import OFFSET_POSITIONS, Checkpoint, head_layers

_BERT = {
    "layers": "encoder.layer",
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "ffn_in": "intermediate.dense",
    "ffn_out": "output.dense",
    "output_norm": "output.LayerNorm",
}
_DISTILBERT = {
    "layers": "transformer.layer",
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "attention_output": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "ffn_in": "ffn.lin1",
    "ffn_out": "ffn.lin2",
    "output_norm": "output_layer_norm",
}
MODULE_NAMES = {"bert": _BERT, "distilbert": _DISTILBERT} | dict.fromkeys(OFFSET_POSITIONS, _BERT)


@dataclass(frozen=True)
class Linear:
    """y = x @ weight + bias"""

    weight: Floats  # [inputs, outputs]
    bias: Floats  # [outputs]

    @classmethod
    def of(cls, module: Any) -> Linear:
        """Take the weights of a `torch.nn.Linear`."""
        return cls(_array(module.weight).T, _array(module.bias))


@dataclass(frozen=True)
class Norm:
    """The weights of a layer normalisation."""

    scale: Floats
    bias: Floats
    epsilon: float


@dataclass(frozen=True)
class Layer:
    """One transformer layer: attention, then the feed-forward network (ffn)."""

    query: Linear  # already divided by the square root of an attention head's size
    key: Linear
    value: Linear
    attention_output: Linear
    attention_norm: Norm
    ffn_in: Linear
    ffn_out: Linear
    output_norm: Norm
    attention_heads: int

    @property
    def hidden_size(self) -> int:
        """The width of a token's vector."""
        return len(self.attention_output.bias)

    @property
    def query_key_value(self) -> Linear:
        """The three projections as one matmul."""
        return _side_by_side(self.query, self.key, self.value)

    @property
    def key_value(self) -> Linear:
        """The key and value projections as one matmul, for a layer in which only [CLS] has a query."""
        return _side_by_side(self.key, self.value)


@dataclass(frozen=True)
class HeadWeights:
    """A classification head: a text's vector -> dense -> activation -> output -> logits."""

    dense: Linear
    activation: str  # an ONNX operator
    output: Linear


@dataclass(frozen=True)
class BlendWeights:
    """The head of a `Blend`, which reads every token."""

    output: Linear  # of the mean of the tokens' vectors
    token_logits: Floats  # [vocabulary, classes]


@dataclass(frozen=True)
class EncoderWeights:
    """The embeddings, the layers, and the classification head if there is one."""

    words: Floats  # [vocabulary, H]
    positions: Floats  # [positions, H]
    types: Floats | None  # [2, H], where the model reads token types
    norm: Norm
    layers: list[Layer]
    head: HeadWeights | BlendWeights | None

    @property
    def hidden_size(self) -> int:
        """The width of a token's vector."""
        return int(self.words.shape[1])


def is_bert_shaped(config: Any) -> bool:
    """Say whether the graph builder computes exactly what this model does."""
    if config.model_type not in MODULE_NAMES:
        return False
    activation = config.activation if config.model_type == "distilbert" else config.hidden_act
    return bool(
        activation == "gelu"
        and getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not getattr(config, "is_decoder", False)
    )


def layer_modules(checkpoint: Checkpoint) -> list[dict[str, Any]]:
    """Return each layer's PyTorch modules, under the names of `Layer`."""
    names = dict(MODULE_NAMES[checkpoint.config.model_type])
    layers = checkpoint.model.base_model.get_submodule(names.pop("layers"))
    return [{part: layer.get_submodule(name) for part, name in names.items()} for layer in layers]


def read_encoder(checkpoint: Checkpoint) -> EncoderWeights:
    """Return the weights of a checkpoint that `is_bert_shaped`."""
    model = checkpoint.model
    embeddings = model.base_model.embeddings
    positions = _array(embeddings.position_embeddings.weight)
    types = None
    if hasattr(embeddings, "token_type_embeddings"):
        types = _array(embeddings.token_type_embeddings.weight)
        if len(types) == 1 or "token_type_ids" not in checkpoint.tokenizer.model_input_names:
            positions = positions + types[0]  # every token has the first type
            types = None
    return EncoderWeights(
        words=_array(embeddings.word_embeddings.weight),
        positions=positions,
        types=types,
        norm=_norm(embeddings.LayerNorm),
        layers=[_layer(modules, checkpoint.config.num_attention_heads) for modules in layer_modules(checkpoint)],
        head=_head(model),
    )


def _layer(modules: dict[str, Any], attention_heads: int) -> Layer:
    parts: dict[str, Any] = {
        name: _norm(module) if name.endswith("norm") else Linear.of(module) for name, module in modules.items()
    }
    scale = (len(parts["query"].bias) // attention_heads) ** -0.5
    parts["query"] = Linear(parts["query"].weight * scale, parts["query"].bias * scale)
    return Layer(**parts, attention_heads=attention_heads)


def _head(model: Any) -> HeadWeights | BlendWeights | None:
    if model is model.base_model:
        return None
    if isinstance(model, Blend):
        return BlendWeights(Linear.of(model.head), _array(model.token_logits))
    dense, activation, output = head_layers(model)
    last = Linear.of(output)
    if len(last.bias) == 1:  # sigmoid(z) is the softmax of (0, z)
        last = Linear(np.pad(last.weight, ((0, 0), (1, 0))), np.pad(last.bias, (1, 0)))
    operator = type(activation).__name__.capitalize()  # ReLU -> Relu
    return HeadWeights(Linear.of(dense), operator, last)


def _side_by_side(*parts: Linear) -> Linear:
    return Linear(np.hstack([part.weight for part in parts]), np.hstack([part.bias for part in parts]))


def _norm(module: Any) -> Norm:
    return Norm(_array(module.weight), _array(module.bias), module.eps)


def _array(tensor: Any) -> Floats:
    values: Floats = tensor.detach().cpu().numpy()
    return values
