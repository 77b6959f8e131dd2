"""Optimum on ONNX Runtime, and the graphs that it makes for other peers."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from onnxruntime.quantization import quantize_dynamic
from optimum.exporters.onnx import main_export
from optimum.onnxruntime import (
    AutoOptimizationConfig,
    AutoQuantizationConfig,
    ORTModelForSequenceClassification,
    ORTOptimizer,
)

from .padded import Feeds, PaddedEngine, describe_cpu
from .worker import EngineSettings, Runtime


class Engine(PaddedEngine):
    """The one ONNX graph of a folder, in `ORTModelForSequenceClassification`."""

    def load(self, settings: EngineSettings) -> Runtime:
        options = ort.SessionOptions()
        options.intra_op_num_threads = settings["threads"]
        (graph,) = Path(self.folder).glob("*.onnx")
        self._model = ORTModelForSequenceClassification.from_pretrained(
            self.folder, file_name=graph.name, session_options=options, provider="CPUExecutionProvider"
        )
        provider = f"{self._model.session.get_providers()[0]} (Optimum {version('optimum')})"
        return Runtime(provider, describe_cpu(settings["streams"] * settings["threads"]))

    def forward(self, feeds: Feeds) -> Any:
        return self._model(**feeds).logits


def export(source: str, out: str) -> None:
    """Export a checkpoint to ONNX, as `optimum-cli export onnx` does."""
    main_export(source, out, task="text-classification", do_validation=False)


def optimise(source: str, out: str) -> None:
    """Fuse an exported graph's operators, at Optimum's level O2."""
    ORTOptimizer.from_pretrained(source).optimize(AutoOptimizationConfig.O2(), out)


def quantise(source: str, out: str, vnni: bool) -> None:
    """Write dynamic int8, with Optimum's recipe for this CPU. Infinity looks for the name `model_quantized.onnx`."""
    recipe = "avx512_vnni" if vnni else "avx2"
    if platform.machine() in ("aarch64", "arm64"):
        recipe = "arm64"
    config = getattr(AutoQuantizationConfig, recipe)(is_static=False, per_channel=True)
    (graph,) = Path(source).glob("*.onnx")
    # What ORTQuantizer calls, with one option that it does not pass on: type inference stops at O2's fused operators.
    quantize_dynamic(
        graph,
        Path(out) / "model_quantized.onnx",
        op_types_to_quantize=config.operators_to_quantize,
        per_channel=config.per_channel,
        reduce_range=config.reduce_range,
        weight_type=config.weights_dtype,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def to_fp16(source: str, out: str) -> None:
    """Apply ONNX Runtime's own recipe for GPUs: its transformer fusions, the fast GELU, then fp16."""
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    fusions = FusionOptions("bert")
    fusions.enable_gelu_approximation = True
    graph = optimize_model(str(Path(source) / "model.onnx"), "bert", optimization_options=fusions, opt_level=1)
    graph.convert_float_to_float16(keep_io_types=True)
    graph.save_model_to_file(str(Path(out) / "model.onnx"))
