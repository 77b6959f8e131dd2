"""The model's diagram, as ONNX: one function for each block, for every precision.

B texts have T tokens in all and L at most; H is the hidden size. Tokens stay packed as [T, H], so no product
multiplies padding. Only attention sees [B, L]: `slots` gathers the tokens into rows, and `places` takes them back.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from affineur.bundle import Stage
from affineur.types import Floats, Ints, Precision
from affineur_export.graph.encoder import Encoder, Head, Layer, Linear, Norm
from affineur_export.graph.onnx_writer import Graph
from affineur_export.graph.quantise import Quantised, quantise_table

Products = Mapping[str, Quantised]
"""The products of one layer that run in int8, by name."""


def write_stages(folder: Path, encoder: Encoder, precision: Precision, int8: Mapping[int, Products]) -> list[Stage]:
    """Write the model. A CPU gets one graph a layer, so that a text can leave after any; a GPU gets a single one."""
    last, size = len(encoder.layers), encoder.words.shape[1]
    spans = [range(last + 1)] if precision == "fp16" else [range(depth, depth + 1) for depth in range(last + 1)]
    stages = []
    for span in spans:
        graph = Graph(np.float16 if precision == "fp16" else np.float32)
        hidden = hidden_input(graph, size) if span[0] else embed(graph, encoder, precision)
        for depth in range(max(span[0], 1), min(span[-1] + 1, last)):
            hidden = full_layer(graph, hidden, encoder.layers[depth - 1], encoder.heads, int8.get(depth, {}))
        if span[-1] < last:
            graph.output("next_hidden", hidden, "T", size)
        else:
            answer(graph, hidden, encoder, int8.get(last, {}))
        stage_id = _stage_id(span)
        stages.append(Stage(id=stage_id, file=graph.save(folder / f"{stage_id}.onnx"), layers=span[-1]))
    return stages


def _stage_id(span: range) -> str:
    if len(span) > 1:
        return "encoder"
    return f"layer-{span[0]}" if span[0] else "embeddings"


def hidden_input(graph: Graph, size: int) -> str:
    return graph.input("hidden", np.float32, "T", size)


def embed(graph: Graph, encoder: Encoder, precision: Precision) -> str:
    """tokens [T, 3] -> [T, H]. The vocabulary's table, most of a bundle's size, is stored at its precision."""
    positions = encoder.positions
    if precision == "int8":
        table = quantise_table(encoder.words)
        by_word = graph.op("Mul", look_up(graph, table.steps, 0), look_up(graph, table.row_scales, 0))
        words, positions = graph.op("Mul", by_word, table.column_scales), positions + table.column_means
    else:
        words = look_up(graph, encoder.words.astype(graph.floats), 0)
    total = graph.op("Add", words, look_up(graph, positions, 1))
    if encoder.types is not None:
        total = graph.op("Add", total, look_up(graph, encoder.types, 2))
    return normalise(graph, total, encoder.norm)


def look_up(graph: Graph, table: Floats | Ints, column: int) -> str:
    """Each token's id (0), position (1) or type (2) -> its row of the table: [T, width]."""
    indices = graph.op("Gather", graph.input("tokens", np.int64, "T", 3), column, axis=1)
    return graph.cast(graph.op("Gather", table, indices), graph.floats)


def full_layer(graph: Graph, hidden: str, layer: Layer, heads: int, int8: Products) -> str:
    """[T, H] -> [T, H]"""
    packed = linear(graph, hidden, int8.get("query_key_value") or layer.query_key_value)
    rows = attend(graph, *parts_in_rows(graph, packed, 3, len(layer.mix.bias)), heads=heads)
    flat = graph.op("Reshape", rows, [-1, len(layer.mix.bias)])
    context = graph.op("Gather", flat, graph.input("places", np.int64, "T"))
    return feed_forward(graph, hidden, context, layer, int8)


def cls_layer(graph: Graph, hidden: str, layer: Layer, heads: int, int8: Products) -> str:
    """[T, H] -> [B, H]: the last layer, for the only token that the head reads. Others give keys and values alone."""
    cls = first_tokens(graph, hidden)
    query = graph.op("Unsqueeze", linear(graph, cls, int8.get("query") or layer.query), [1])
    # A lone query takes a kernel whose rounding depends on the padding, which int8 would then amplify.
    twice = graph.op("Concat", query, query, axis=1)
    packed = linear(graph, hidden, int8.get("key_value") or layer.key_value)
    rows = attend(graph, twice, *parts_in_rows(graph, packed, 2, len(layer.mix.bias)), heads=heads)
    return feed_forward(graph, cls, graph.op("Gather", rows, 0, axis=1), layer, int8)


def attend(graph: Graph, *query_key_value: str, heads: int) -> str:
    """[B, queries, H] and two [B, L, H] -> [B, queries, H]. Queries come scaled, which keeps fp16 scores small."""
    return graph.op("MultiHeadAttention", *query_key_value, None, lengths(graph), num_heads=heads, scale=1.0)


def feed_forward(graph: Graph, hidden: str, context: str, layer: Layer, int8: Products) -> str:
    """What follows attention in a layer: two [rows, H] -> [rows, H]."""
    mixed = linear(graph, context, int8.get("mix") or layer.mix)
    hidden = normalise(graph, graph.op("Add", mixed, hidden), layer.attention_norm)
    expanded = graph.op("Gelu", linear(graph, hidden, int8.get("expand") or layer.expand))
    contracted = linear(graph, expanded, int8.get("contract") or layer.contract)
    return normalise(graph, graph.op("Add", contracted, hidden), layer.output_norm)


def answer(graph: Graph, hidden: str, encoder: Encoder, int8: Products) -> None:
    """[T, H] -> vectors [B, H] and logits [B, classes]. Untrained, [CLS] says little: with no head, take the mean."""
    layer, size = encoder.layers[-1], encoder.words.shape[1]
    if encoder.head is None:
        hidden = full_layer(graph, hidden, layer, encoder.heads, int8)
        graph.output("vectors", mean_tokens(graph, graph.cast(hidden, np.float32)), "B", size)
        return
    vectors = graph.cast(cls_layer(graph, hidden, layer, encoder.heads, int8), np.float32)
    graph.output("logits", head(graph, vectors, encoder.head), "B", len(encoder.head.output.bias))
    graph.output("vectors", vectors, "B", size)


def head(graph: Graph, vectors: str, weights: Head) -> str:
    """[B, features] -> [B, classes], always in fp32."""
    inner = graph.op(weights.activation, graph.op("Gemm", vectors, weights.dense.weight, weights.dense.bias))
    return graph.op("Gemm", inner, weights.output.weight, weights.output.bias)


def linear(graph: Graph, rows: str, product: Linear | Quantised) -> str:
    """[rows, inputs] -> [rows, outputs]. In int8 every scale is a constant, so no row can affect another."""
    if isinstance(product, Linear):
        return graph.op("Gemm", rows, product.weight.astype(graph.floats), product.bias.astype(graph.floats))
    if product.centres is not None:
        rows = graph.op("Sub", rows, product.centres)
    one, zero = np.float32(1), np.uint8(product.zero_point)
    steps = graph.op("QuantizeLinear", graph.op("Mul", rows, product.input_scales), one, zero)
    return graph.op("MatMulIntegerToFloat", steps, product.weight, one, product.scales, zero, None, product.bias)


def normalise(graph: Graph, rows: str, norm: Norm) -> str:
    """[rows, H] -> [rows, H]. `stash_type` keeps the variance in fp32, where its squares cannot overflow."""
    scale, bias = norm.scale.astype(graph.floats), norm.bias.astype(graph.floats)
    return graph.op("LayerNormalization", rows, scale, bias, epsilon=norm.epsilon, stash_type=1)


def first_tokens(graph: Graph, packed: str) -> str:
    """[T, H] -> [B, H]"""
    return graph.op("Gather", packed, graph.op("Gather", slots(graph), 0, axis=1))


def mean_tokens(graph: Graph, packed: str) -> str:
    """[T, H] -> [B, H], in fp32."""
    counts = graph.op("Unsqueeze", graph.cast(lengths(graph), np.float32), [1])  # [B, 1]
    ones = graph.op("Add", graph.op("Mul", graph.cast(slots(graph), np.float32), np.float32(0)), np.float32(1))
    real = graph.cast(graph.op("LessOrEqual", graph.op("CumSum", ones, 1), counts), np.float32)  # [B, L]
    shares = graph.op("Unsqueeze", graph.op("Div", real, counts), [1])
    return graph.op("Squeeze", graph.op("MatMul", shares, in_rows(graph, packed)), [1])


def in_rows(graph: Graph, packed: str) -> str:
    """[T, width] -> [B, L, width]. Slots past a text's end repeat its first token."""
    return graph.op("Gather", packed, slots(graph))


def parts_in_rows(graph: Graph, packed: str, parts: int, width: int) -> list[str]:
    """[T, parts x width] -> `parts` times [B, L, width], with one copy where a Split would make a second."""
    pieces, first = graph.op("Reshape", packed, [-1, width]), graph.op("Mul", slots(graph), parts)
    return [graph.op("Gather", pieces, graph.op("Add", first, part)) for part in range(parts)]


def slots(graph: Graph) -> str:
    return graph.input("slots", np.int64, "B", "L")


def lengths(graph: Graph) -> str:
    return graph.input("lengths", np.int32, "B")
