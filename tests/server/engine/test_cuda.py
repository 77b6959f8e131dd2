"""All of the GPU path that a CPU can check, and the rest under the `gpu` mark."""

import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.engine import cuda
from affineur.engine.tokenizer import Tokenizer
from affineur.errors import DeviceError
from affineur.tasks import softmax
from affineur_export.export import Options, export
from tests import support

needs_gpu = pytest.mark.skipif(not cuda.usable(), reason="needs a CUDA GPU and onnxruntime-gpu")
needs_no_gpu = pytest.mark.skipif(cuda.usable(), reason="this machine has a usable GPU")


@pytest.fixture(scope="module")
def half(built, checkpoint):
    return built("half", lambda folder: export(str(checkpoint), folder, Options(precision="fp16")))


@pytest.fixture(scope="module")
def on_cpu(half):
    """The fp16 graph on the CPU provider, its tokenizer, and a bound run for each bucket seen so far."""
    session = ort.InferenceSession(half / "encoder.onnx", providers=["CPUExecutionProvider"])
    return session, Tokenizer(read_bundle(half)), {}


@given(st.lists(st.sampled_from([*support.texts(60), "a"]), min_size=1, max_size=8))
def test_a_batch_padded_to_its_bucket_and_bound_gives_the_same_answers(on_cpu, texts):
    session, tokenizer, bound = on_cpu
    batch = tokenizer.encode(texts).batch
    feeds, bucket = batch.feeds(value.name for value in session.get_inputs()), cuda.bucket_for(batch, cuda.BUCKETS)
    padded = cuda.pad_to_bucket(feeds, bucket)
    if bucket not in bound:
        bound[bucket] = cuda.BoundRun(session, padded, "cpu", graph_id=-1)
    assert padded["slots"].shape == bucket
    for ours, expected in zip(bound[bucket].run(padded), session.run(None, feeds), strict=True):
        np.testing.assert_allclose(ours[: len(texts)], expected, atol=5e-3)


@pytest.mark.parametrize(
    ("texts", "words", "bucket"), [(1, 14, (1, 16)), (1, 15, (1, 32)), (2, 5, (8, 16)), (33, 5, None), (2, 300, None)]
)
def test_a_batch_takes_the_smallest_bucket_that_holds_it(on_cpu, texts, words, bucket):
    assert cuda.bucket_for(on_cpu[1].encode([" ".join(["colis"] * words)] * texts).batch, cuda.BUCKETS) == bucket


def test_a_cpu_bundle_says_how_to_export_for_a_gpu(bundle):
    with pytest.raises(DeviceError, match="--precision fp16"):
        read_bundle(bundle).variant("cuda")


@needs_no_gpu
@pytest.mark.parametrize("command", ["serve", "classify", "rank"])
def test_without_a_gpu_a_command_stops_and_names_the_cause(command, half, unseen):
    done = support.affineur(command, half, *([] if command == "serve" else [unseen]), "--device", "cuda")
    assert (done.returncode, done.stdout) == (1, "")
    assert "GPU" in done.stderr
    assert "Traceback" not in done.stderr


@needs_no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_silent_fallback_to_the_cpu_is_caught(half, monkeypatch):
    monkeypatch.setattr(cuda, "require_provider", lambda: None)
    with pytest.raises(DeviceError, match="CUDA"):
        Classifier(half, "cuda")


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("size", [1, 5, 500])
def test_the_gpu_gives_the_cpus_answers(size, half, plain_bundle):
    with Classifier(half, "cuda") as gpu, Classifier(plain_bundle) as cpu:
        assert gpu.model.provider == "CUDAExecutionProvider"
        for start in (0, size, 0):  # captures a graph, then replays it on other texts
            texts = support.texts()[start : start + size]
            np.testing.assert_allclose(softmax(gpu.score(texts).logits), softmax(cpu.score(texts).logits), atol=1e-2)
