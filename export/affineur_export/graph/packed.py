"""The packed route: the model's diagram as ONNX, with one function for each block. `half` has the GPU's layers.

B texts have T tokens in all and L at most; H is the hidden size. Tokens stay packed as [T, H], so no matmul is spent
on padding. Only attention sees [B, L]: the pad indices gather the tokens into one row for each text, and the unpad
indices take them back. Released bundles call those two inputs "slots" and "places", so every graph does.
"""

from pathlib import Path

import numpy as np

from affineur.bundle import Stage
from affineur.types import Floats, Ints, Precision
from affineur_export.graph.encoder import BlendWeights, EncoderWeights, HeadWeights, Layer, Linear, Norm
from affineur_export.graph.onnx_writer import Graph
from affineur_export.graph.quantise import QuantisedLayer, QuantisedLinear, QuantisedModel, quantise_embeddings

TOKEN_ID, POSITION, TOKEN_TYPE = range(3)  # the columns of the input "tokens"


def write_stages(folder: Path, encoder: EncoderWeights, precision: Precision, int8: QuantisedModel) -> list[Stage]:
    """Write a CPU's graphs in a folder. Matmuls that `int8` does not hold stay in floating point.

    There is one graph for each layer, so that urgent work can pass between two.
    """
    stages = [_write_embeddings(folder, encoder, precision)]
    for number in range(1, len(encoder.layers) + 1):
        stages.append(_write_layer(folder, encoder, number, int8.get(number, {})))
    return stages


def _write_embeddings(folder: Path, encoder: EncoderWeights, precision: Precision) -> Stage:
    graph = Graph()
    graph.output("next_hidden", embed(graph, encoder, precision), "T", encoder.hidden_size)
    return _save(graph, folder, "embeddings", layers=0)


def _write_layer(folder: Path, encoder: EncoderWeights, number: int, int8: QuantisedLayer) -> Stage:
    graph = Graph()
    hidden = hidden_input(graph, encoder.hidden_size)
    if number == len(encoder.layers):
        last_layer(graph, hidden, encoder, int8)
    else:
        hidden = full_layer(graph, hidden, encoder.layers[number - 1], int8)
        graph.output("next_hidden", hidden, "T", encoder.hidden_size)
    return _save(graph, folder, f"layer-{number}", layers=number)


def _save(graph: Graph, folder: Path, stage_id: str, layers: int) -> Stage:
    file = folder / f"{stage_id}.onnx"
    graph.save(file)
    return Stage(id=stage_id, file=file.name, layers=layers)


def embed(graph: Graph, encoder: EncoderWeights, precision: Precision) -> str:
    """tokens [T, 3] -> [T, H]. The word embeddings, most of a bundle's size, are stored at its precision."""
    positions = encoder.positions
    if precision == "int8":
        quantised = quantise_embeddings(encoder.words)
        steps = look_up(graph, quantised.steps, TOKEN_ID)
        standardised = graph.op("Mul", steps, look_up(graph, quantised.row_scales, TOKEN_ID))
        words = graph.op("Mul", standardised, quantised.column_scales)
        positions = positions + quantised.column_means  # saves an addition
    else:
        words = look_up(graph, encoder.words.astype(graph.floats), TOKEN_ID)
    total = graph.op("Add", words, look_up(graph, positions, POSITION))
    if encoder.types is not None:
        total = graph.op("Add", total, look_up(graph, encoder.types, TOKEN_TYPE))
    return normalise(graph, graph.cast(total, graph.floats), encoder.norm)


def look_up(graph: Graph, embeddings: Floats | Ints, column: int) -> str:
    """Each token's id, position or type, as `column` says -> its row of the embeddings: [T, width] in fp32.

    If the rows stayed in fp16, ONNX Runtime on a CPU would convert the whole table at each run.
    """
    indices = graph.op("Gather", graph.input("tokens", np.int64, "T", 3), column, axis=1)
    return graph.cast(graph.op("Gather", embeddings, indices), np.float32)


def full_layer(graph: Graph, hidden: str, layer: Layer, int8: QuantisedLayer) -> str:
    """[T, H] -> [T, H]"""
    projected = linear(graph, hidden, int8.get("query_key_value") or layer.query_key_value)
    query, key, value = split_and_pad(graph, projected, 3, layer.hidden_size)
    context = attend(graph, query, key, value, lengths(graph), layer.attention_heads)
    return feed_forward(graph, hidden, unpad(graph, context, layer.hidden_size), layer, int8)


def cls_layer(graph: Graph, hidden: str, layer: Layer, int8: QuantisedLayer) -> str:
    """[T, H] -> [B, H]: the last layer, for the only token that the head reads. Others give keys and values alone."""
    cls = first_tokens(graph, hidden)
    query = graph.op("Unsqueeze", linear(graph, cls, int8.get("query") or layer.query), [1])
    # A lone query takes a kernel whose rounding depends on the padding, which int8 would then amplify.
    query_twice = graph.op("Concat", query, query, axis=1)
    projected = linear(graph, hidden, int8.get("key_value") or layer.key_value)
    key, value = split_and_pad(graph, projected, 2, layer.hidden_size)
    context = attend(graph, query_twice, key, value, lengths(graph), layer.attention_heads)
    return feed_forward(graph, cls, graph.op("Gather", context, 0, axis=1), layer, int8)


def attend(graph: Graph, query: str, key: str, value: str, key_counts: str, heads: int) -> str:
    """[B, queries, H] and two [B, L, H] -> [B, queries, H]. Queries come scaled, which keeps fp16 scores small."""
    return graph.op("MultiHeadAttention", query, key, value, None, key_counts, num_heads=heads, scale=1.0)


def feed_forward(graph: Graph, hidden: str, context: str, layer: Layer, int8: QuantisedLayer) -> str:
    """What follows attention in a layer: two [rows, H] -> [rows, H]."""
    attended = linear(graph, context, int8.get("attention_output") or layer.attention_output)
    hidden = normalise(graph, graph.op("Add", attended, hidden), layer.attention_norm)
    inner = graph.op("Gelu", linear(graph, hidden, int8.get("ffn_in") or layer.ffn_in))
    output = linear(graph, inner, int8.get("ffn_out") or layer.ffn_out)
    return normalise(graph, graph.op("Add", output, hidden), layer.output_norm)


def last_layer(graph: Graph, hidden: str, encoder: EncoderWeights, int8: QuantisedLayer) -> None:
    """[T, H] -> the `model_outputs`."""
    layer = encoder.layers[-1]
    if isinstance(encoder.head, HeadWeights):
        vectors = cls_layer(graph, hidden, layer, int8)
    else:  # [CLS] was not trained to stand for the text, so take the tokens' mean
        vectors = mean_tokens(graph, full_layer(graph, hidden, layer, int8))
    model_outputs(graph, hidden, vectors, encoder)


def model_outputs(graph: Graph, hidden: str, vectors: str, encoder: EncoderWeights) -> None:
    """Declare vectors [B, H] and, if the model has a head, logits [B, classes] and pooled [B, H].

    `pooled` is the mean of `hidden`, the tokens [T, H] that enter the last layer. The novelty score reads it.
    """
    if weights := encoder.head:
        logits = head(graph, vectors, weights) if isinstance(weights, HeadWeights) else blend(graph, vectors, weights)
        graph.output("logits", logits, "B", len(weights.output.bias))
        graph.output("pooled", mean_tokens(graph, graph.cast(hidden, np.float32)), "B", encoder.hidden_size)
    graph.output("vectors", vectors, "B", encoder.hidden_size)


def head(graph: Graph, vectors: str, weights: HeadWeights) -> str:
    """[B, features] -> [B, classes], always in fp32."""
    inner = graph.op(weights.activation, head_linear(graph, vectors, weights.dense))
    return head_linear(graph, inner, weights.output)


def head_linear(graph: Graph, rows: str, weights: Linear) -> str:
    """[B, inputs] -> [B, outputs], in fp32. The bias is added apart, for the reason that `half` gives."""
    return graph.op("Add", graph.op("Gemm", rows, weights.weight), weights.bias)


def blend(graph: Graph, vectors: str, weights: BlendWeights) -> str:
    """[B, H] and tokens [T, 3] -> [B, classes], always in fp32: the encoder's logits, plus those of the n-grams."""
    from_encoder = head_linear(graph, vectors, weights.output)
    by_token = look_up(graph, weights.token_logits, TOKEN_ID)
    from_ngrams = graph.op("Mul", mean_tokens(graph, by_token), graph.op("Sqrt", token_counts(graph)))
    return graph.op("Add", from_encoder, from_ngrams)


def linear(graph: Graph, rows: str, matmul: Linear | QuantisedLinear) -> str:
    """[rows, inputs] -> [rows, outputs]. In int8 every scale is a constant, so no row can affect another."""
    if isinstance(matmul, Linear):
        return graph.op("Gemm", rows, matmul.weight.astype(graph.floats), matmul.bias.astype(graph.floats))
    if matmul.centres is not None:
        rows = graph.op("Sub", rows, matmul.centres)
    unit_scale = np.float32(1)  # each channel has its own, which Mul applies
    zero_point = np.uint8(matmul.zero_point)
    steps = graph.op("QuantizeLinear", graph.op("Mul", rows, matmul.input_scales), unit_scale, zero_point)
    scales = (unit_scale, matmul.scales)  # the input's, then the weight's
    zero_points = (zero_point, None)
    return graph.op("MatMulIntegerToFloat", steps, matmul.weight, *scales, *zero_points, matmul.bias)


def normalise(graph: Graph, rows: str, norm: Norm) -> str:
    """[rows, H] -> [rows, H]. `stash_type` keeps the variance in fp32, where its squares cannot overflow."""
    scale = norm.scale.astype(graph.floats)
    bias = norm.bias.astype(graph.floats)
    return graph.op("LayerNormalization", rows, scale, bias, epsilon=norm.epsilon, stash_type=1)


def first_tokens(graph: Graph, packed: str) -> str:
    """[T, H] -> [B, H]"""
    return graph.op("Gather", packed, graph.op("Gather", pad_indices(graph), 0, axis=1))


def mean_tokens(graph: Graph, packed: str) -> str:
    """[T, H] -> [B, H], in fp32."""
    counts = token_counts(graph)
    zeros = graph.op("Mul", graph.cast(pad_indices(graph), np.float32), np.float32(0))  # [B, L]
    ranks = graph.op("CumSum", graph.op("Add", zeros, np.float32(1)), 1)  # 1 to L in each row
    mask = graph.cast(graph.op("LessOrEqual", ranks, counts), np.float32)
    shares = graph.op("Unsqueeze", graph.op("Div", mask, counts), [1])  # [B, 1, L]
    return graph.op("Squeeze", graph.op("MatMul", shares, pad(graph, packed)), [1])


def token_counts(graph: Graph) -> str:
    """Each text's number of tokens: [B, 1], in fp32."""
    return graph.op("Unsqueeze", graph.cast(lengths(graph), np.float32), [1])


def pad(graph: Graph, packed: str) -> str:
    """[T, width] -> [B, L, width]. Past its end, a text repeats its first token."""
    return graph.op("Gather", packed, pad_indices(graph))


def split_and_pad(graph: Graph, packed: str, parts: int, width: int) -> list[str]:
    """[T, parts x width] -> `parts` times [B, L, width], with one copy where a Split would make a second."""
    pieces = graph.op("Reshape", packed, [-1, width])
    first_piece = graph.op("Mul", pad_indices(graph), parts)
    return [graph.op("Gather", pieces, graph.op("Add", first_piece, part)) for part in range(parts)]


def unpad(graph: Graph, padded: str, width: int) -> str:
    """[B, L, width] -> [T, width]"""
    return graph.op("Gather", graph.op("Reshape", padded, [-1, width]), unpad_indices(graph))


def hidden_input(graph: Graph, size: int) -> str:
    """The input [T, H] that holds the previous stage's output."""
    return graph.input("hidden", np.float32, "T", size)


def pad_indices(graph: Graph) -> str:
    """The input [B, L] that says where each text's tokens are among the T packed ones."""
    return graph.input("slots", np.int64, "B", "L")


def unpad_indices(graph: Graph) -> str:
    """The input [T] that says where each packed token is among the B x L padded ones."""
    return graph.input("places", np.int64, "T")


def lengths(graph: Graph) -> str:
    """The input [B] that holds each text's number of tokens."""
    return graph.input("lengths", np.int32, "B")
