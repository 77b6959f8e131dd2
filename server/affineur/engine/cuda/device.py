"""Opening sessions on the GPU, and saying why it fails when it does."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from affineur.engine.cpu import session_options
from affineur.engine.cuda import thread
from affineur.errors import DeviceError

PROVIDER = "CUDAExecutionProvider"
INSTALL = 'pip uninstall -y onnxruntime onnxruntime-gpu && pip install "onnxruntime-gpu[cuda,cudnn]"'
ONE_KERNEL = bytes.fromhex(
    "08073a320a0b0a017812017922034e65671201675a0f0a0178120a0a08080112"
    "040a020801620f0a0179120a0a08080112040a02080142040a00100d"
)
"""The ONNX model y = Neg(float x). Serving has no library to build it with."""

# Flash, memory-efficient, TensorRT's three and the unfused one, as the bits of ONNX Runtime's `AttentionBackend`.
# That leaves out cuDNN's, which builds a plan for each new shape and never frees one.
ATTENTION_KERNELS = 1 | 2 | 4 | 32 | 64 | 16

REMEDIES = {
    "out of memory|failed to allocate|alloc_failed": "The GPU is out of memory. See what uses it with nvidia-smi.",
    "no kernel image": "This build of ONNX Runtime has no code for this GPU. docs/gpu.md lists the supported cards.",
    "driver version is insufficient": "NVIDIA's driver is too old for CUDA 13. Install version 580 or later.",
    "no cuda-capable device": "There is no GPU. Check nvidia-smi, CUDA_VISIBLE_DEVICES, and Docker's --gpus option.",
    "cudnn": f"cuDNN is missing or does not work. Install it: {INSTALL}",
}
"""What to do about an error of ONNX Runtime, by a pattern of its message."""
LAST_REMEDY = "The GPU failed. Check it and its driver with nvidia-smi, then start this process again."


def require_gpu() -> None:
    """Raise a `DeviceError` that names the cause, unless ONNX Runtime can run a kernel on a GPU."""
    if PROVIDER not in ort.get_available_providers():
        raise DeviceError(f"This build of ONNX Runtime cannot use a GPU. Replace it: {INSTALL}")
    thread.call(_run_one_kernel)


@cache  # ONNX Runtime prints its errors at each try, and an export must check and calibrate on one device
def usable() -> bool:
    """Say whether `require_gpu` passed, when this was first asked."""
    try:
        require_gpu()
    except DeviceError:
        return False
    return True


def open_session(model: Path | bytes, capture: bool) -> Any:
    """Load a graph on the GPU, from the CUDA thread. With `capture`, none of its nodes may run on the CPU."""
    _load_libraries()
    options = session_options(1)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(capture)))
    settings = {
        "enable_cuda_graph": int(capture),
        "use_tf32": 0,  # or else fp32 matmuls keep only the 10 bits of fp16's mantissa
        "sdpa_kernel": ATTENTION_KERNELS,
    }
    session = ort.InferenceSession(model, options, providers=[(PROVIDER, settings)], enable_fallback=False)
    if session.get_providers()[0] != PROVIDER:
        raise DeviceError(
            "ONNX Runtime could not load its CUDA libraries or NVIDIA's driver. "
            f"Check the driver with nvidia-smi, and install the libraries: {INSTALL}"
        )
    return session


@contextmanager
def explained() -> Iterator[None]:
    """Turn ONNX Runtime's errors, which have no common kind, into a `DeviceError`. It is given no text to quote."""
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        remedies = (remedy for pattern, remedy in REMEDIES.items() if re.search(pattern, str(error), re.IGNORECASE))
        raise DeviceError(f"{next(remedies, LAST_REMEDY)} Cause: {error}") from error


@cache
def gpu_name() -> str:
    """Return the model of the GPU, as nvidia-smi gives it."""
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        names = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout
    except OSError, subprocess.SubprocessError:
        return "CUDA device 0"
    return " / ".join(dict.fromkeys(names.splitlines()))


@cache
def _load_libraries() -> None:
    ort.preload_dlls()


@cache  # only a success is kept
def _run_one_kernel() -> None:
    with explained():
        open_session(ONE_KERNEL, capture=False).run(None, {"x": np.ones(1, np.float32)})
