"""The packed route for a GPU: the whole model as one fp16 graph, with ONNX Runtime's fused operators.

Shapes are named as in `packed`. Here even attention reads packed tokens. Its operator has no CPU kernel, so the same
functions also write a CPU form, which differs in that one operator and reads the same inputs and the same weights.

No `Gemm` may take a bias. On CUDA it adds one through a buffer of ones that moves when a larger batch comes, and the
captured graphs would go on reading the old address.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from affineur.bundle import Stage
from affineur.engine.batch import BOUNDARIES, TOKEN_OFFSETS
from affineur.types import Floats
from affineur_export.graph import packed
from affineur_export.graph.encoder import EncoderWeights, HeadWeights, Layer, Linear, Norm
from affineur_export.graph.onnx_writer import Graph

FILE = "encoder.onnx"
CPU_FILE = "encoder-cpu.onnx"
WEIGHTS = "encoder.weights"
FILES = (FILE, CPU_FILE, WEIGHTS)
END = 2**62  # of a slice

Attention = Callable[[Graph, str, str, str, Layer], str]
"""Queries, keys and values, each [T, H] -> [T, H]."""


def write_half(folder: Path, encoder: EncoderWeights) -> list[Stage]:
    """Write both forms of the graph. The first stage has no graph: it is the student's place."""
    # The GPU's form writes the weights last, so that checking the CPU's form checks those too.
    _whole_model(encoder, padded_attention).save(folder / CPU_FILE, WEIGHTS)
    _whole_model(encoder, packed_attention).save(folder / FILE, WEIGHTS)
    return [
        Stage(id="tokens", file=None, layers=0),
        Stage(id="encoder", file=FILE, cpu_file=CPU_FILE, layers=len(encoder.layers)),
    ]


def _whole_model(encoder: EncoderWeights, attention: Attention) -> Graph:
    graph = Graph(np.float16)
    hidden = packed.embed(graph, encoder, "fp16")
    *layers, last = encoder.layers
    for layer in layers:
        hidden = feed_forward(graph, hidden, attend(graph, hidden, layer, attention), layer)
    context = attend(graph, hidden, last, attention)
    if isinstance(encoder.head, HeadWeights):  # it reads [CLS] alone
        cls = feed_forward(graph, packed.first_tokens(graph, hidden), packed.first_tokens(graph, context), last)
        vectors = graph.cast(cls, np.float32)
    else:
        vectors = packed.mean_tokens(graph, graph.cast(feed_forward(graph, hidden, context, last), np.float32))
    packed.model_outputs(graph, hidden, vectors, encoder)
    return graph


def attend(graph: Graph, hidden: str, layer: Layer, attention: Attention) -> str:
    """[T, H] -> [T, H], less the values' bias, which `feed_forward` adds.

    The keys' bias is left out: it adds the same amount to all the scores of a query, which the softmax ignores.
    """
    query = graph.op("Add", matmul(graph, hidden, layer.query), _half(layer.query.bias))
    return attention(graph, query, matmul(graph, hidden, layer.key), matmul(graph, hidden, layer.value), layer)


def packed_attention(graph: Graph, query: str, key: str, value: str, layer: Layer) -> str:
    """The `Attention` of a GPU. With three separate inputs, recent cards run it on their flash kernel."""
    layout = (token_offsets(graph), boundaries(graph))
    heads = layer.attention_heads
    return graph.op("PackedMultiHeadAttention", query, key, value, None, *layout, num_heads=heads, scale=1.0)


def padded_attention(graph: Graph, query: str, key: str, value: str, layer: Layer) -> str:
    """The `Attention` of a CPU. It takes the texts' lengths and places from the inputs that a GPU reads."""
    starts = graph.op("Slice", boundaries(graph), [0], [-1])
    ends = graph.op("Slice", boundaries(graph), [1], [END])
    queries, keys, values = (packed.pad(graph, rows) for rows in (query, key, value))
    context = packed.attend(graph, queries, keys, values, graph.op("Sub", ends, starts), layer.attention_heads)
    offsets = graph.op("Reshape", token_offsets(graph), [-1])
    unpad_indices = graph.op("Slice", offsets, [0], graph.op("Shape", query, end=1))
    return graph.op("Gather", graph.op("Reshape", context, [-1, layer.hidden_size]), unpad_indices)


def feed_forward(graph: Graph, hidden: str, context: str, layer: Layer) -> str:
    """What follows attention in a layer: two [rows, H] -> [rows, H]."""
    output = layer.attention_output
    # A query's attention sums to 1, so the values' bias comes through it unchanged.
    bias = output.bias + layer.value.bias @ output.weight
    hidden = add_and_normalise(graph, matmul(graph, context, output), bias, hidden, layer.attention_norm)
    inner = graph.op("BiasGelu", matmul(graph, hidden, layer.ffn_in), _half(layer.ffn_in.bias))
    return add_and_normalise(graph, matmul(graph, inner, layer.ffn_out), layer.ffn_out.bias, hidden, layer.output_norm)


def matmul(graph: Graph, rows: str, linear: Linear) -> str:
    """[rows, inputs] -> [rows, outputs], without the bias. ONNX Runtime would fuse a `MatMul` with one."""
    return graph.op("Gemm", rows, _half(linear.weight))


def add_and_normalise(graph: Graph, rows: str, bias: Floats, residual: str, norm: Norm) -> str:
    """Normalise rows + bias + residual, in one pass that keeps its statistics in fp32: [rows, H]."""
    weights = (_half(norm.scale), _half(norm.bias), _half(bias))
    return graph.op("SkipLayerNormalization", rows, residual, *weights, epsilon=norm.epsilon)


def token_offsets(graph: Graph) -> str:
    """The input [B, L] that lists where each packed token is among the B x L padded ones, and then the padding."""
    return graph.input(TOKEN_OFFSETS, np.int32, "B", "L")


def boundaries(graph: Graph) -> str:
    """The input [B + 1] that says where each text starts among the packed tokens, and where the last one ends."""
    return graph.input(BOUNDARIES, np.int32, "B + 1")


def _half(values: Floats) -> Floats:
    return values.astype(np.float16)
