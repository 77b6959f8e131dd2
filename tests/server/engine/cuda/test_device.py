"""What a user is told when the GPU cannot be used."""

import subprocess
import sys

import onnxruntime as ort
import pytest

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.engine import cuda
from affineur.engine.cuda import device
from affineur.errors import DeviceError, InferenceError
from tests import support

needs_no_gpu = pytest.mark.skipif(cuda.usable(), reason="this machine has a usable GPU")


def test_a_cpu_bundle_says_how_to_export_for_a_gpu(plain_bundle):
    bundle = read_bundle(plain_bundle)
    with pytest.raises(DeviceError, match="again, with --gpu"):
        bundle.with_only(bundle.variant("cpu")).variant("cuda")


@needs_no_gpu
@pytest.mark.parametrize("command", ["serve", "classify", "rank"])
def test_without_a_gpu_a_command_stops_and_names_the_cause(command, plain_bundle, unseen):
    done = support.affineur(command, plain_bundle, *([] if command == "serve" else [unseen]), "--device", "cuda")
    assert (done.returncode, done.stdout) == (1, "")
    assert "GPU" in done.stderr
    assert "Traceback" not in done.stderr


@needs_no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_silent_fallback_to_the_cpu_is_caught(plain_bundle, monkeypatch):
    monkeypatch.setattr(ort, "get_available_providers", lambda: [cuda.PROVIDER, "CPUExecutionProvider"])
    with pytest.raises(DeviceError, match="CUDA"):
        Classifier(plain_bundle, "cuda")


@needs_no_gpu
def test_asking_for_the_gpu_tests_fails_without_a_gpu():
    command = [sys.executable, "-m", "pytest", "-x", "-m", "gpu", "tests/server/engine/cuda/test_on_gpu.py"]
    done = subprocess.run(command, cwd=support.ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert "The GPU tests cannot run" in done.stdout


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ("CUDA failure 2: out of memory ; GPU=0", "See what uses it"),
        ("Failed to allocate memory for requested buffer of size 201326592", "See what uses it"),
        ("CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available", "supported cards"),
        ("CUDA failure 35: CUDA driver version is insufficient for CUDA runtime version", "too old"),
        ("CUDA failure 100: no CUDA-capable device is detected", "There is no GPU"),
        ("CUDA failure 700: an illegal memory access was encountered", "start this process again"),
    ],
)
def test_a_failure_during_a_request_gives_its_own_remedy(message, remedy, plain_bundle):
    def fail(*_):
        with device.explained():
            raise RuntimeError(message)

    with Classifier(plain_bundle) as classifier:
        classifier.model.step = fail
        with pytest.raises(InferenceError, match=remedy) as caught:
            classifier.classify(["Mon colis est perdu."])
    assert message in str(caught.value)
