"""OpenVINO: its latency mode with one stream, its throughput mode with asynchronous requests with several."""

from pathlib import Path
from typing import Any

import openvino as ov

from .padded import Feeds, PaddedEngine, Padder, describe_cpu
from .worker import EngineSettings, Runtime, texts_from_json

GRAPH = "model.xml"


class Engine(PaddedEngine):
    """A graph from `export` or `quantise`. The setting `floats` chooses the precision of what is not int8."""

    def load(self, settings: EngineSettings) -> Runtime:
        streams = settings["streams"]
        config = {
            "PERFORMANCE_HINT": "LATENCY" if streams == 1 else "THROUGHPUT",
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams * settings["threads"],
            "ENABLE_HYPER_THREADING": True,  # or it would leave half of a virtual machine's cores idle
        }
        if floats := settings.get("floats"):
            config["INFERENCE_PRECISION_HINT"] = floats
        compiled = ov.Core().compile_model(Path(self.folder) / GRAPH, "CPU", config)
        self._request = compiled.create_infer_request()
        self._queue = ov.AsyncInferQueue(compiled, 2 * streams)  # each stream has its next batch waiting
        self._queue.set_callback(_deliver)
        floats = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()  # f32 on a CPU that lacks bf16
        provider = f"OpenVINO {ov.get_version().partition('-')[0]} ({floats})"
        return Runtime(provider, describe_cpu(compiled.get_property("INFERENCE_NUM_THREADS")))

    def forward(self, feeds: Feeds) -> Any:
        return self._request.infer(feeds, share_inputs=True)[0]

    def forward_all(self, batches: list[Feeds]) -> list[Any]:
        if len(batches) == 1:
            return [self.forward(batches[0])]
        outputs = [None] * len(batches)
        for place, feeds in enumerate(batches):
            self._queue.start_async(feeds, (outputs, place), share_inputs=True)
        self._queue.wait_all()
        return outputs


def _deliver(request: Any, destination: tuple[list[Any], int]) -> None:
    outputs, place = destination
    outputs[place] = request.get_output_tensor(0).data.copy()


def export(source: str, out: str) -> None:
    """Convert a checkpoint into an OpenVINO graph in fp32, for any batch size and length."""
    import torch
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(source, return_dict=False).eval()
    (example,), _ = Padder(source).batches(["Bonjour", "Where is my order? It is late."], {"batch": 2})
    tensors = {name: torch.from_numpy(feed) for name, feed in example.items()}
    graph = ov.convert_model(model, example_input=tensors, input={name: [-1, -1] for name in example})
    ov.save_model(graph, Path(out) / GRAPH, compress_to_fp16=False)


def quantise(source: str, out: str, texts: list[Any]) -> None:
    """Write static int8, calibrated on `texts` with NNCF's recipe for transformers, which includes SmoothQuant."""
    import nncf

    batches, _ = Padder(source).batches(texts_from_json(texts), {"batch": 1})
    graph = ov.Core().read_model(Path(source) / GRAPH)
    quantised = nncf.quantize(
        graph, nncf.Dataset(batches), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(batches)
    )
    ov.save_model(quantised, Path(out) / GRAPH, compress_to_fp16=False)
