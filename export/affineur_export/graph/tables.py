"""Reading a table back from a graph that export wrote."""

from pathlib import Path

import onnx
from onnx import numpy_helper

from affineur.types import Floats


def first_table(file: Path) -> Floats:
    """Return the first table in which a graph looks up its tokens, as it is stored: [vocabulary, width].

    That is the word embeddings in an encoder, and the rarities in a novelty score.
    """
    graph = onnx.load(file, load_external_data=False).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    name = next(node.input[0] for node in graph.node if node.op_type == "Gather" and node.input[0] in constants)
    table: Floats = numpy_helper.to_array(constants[name], base_dir=str(file.parent))
    return table
