"""The machine and the software that the figures belong to."""

import os
import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

import onnxruntime
import psutil

from affineur.engine.cuda import gpu_name
from affineur.types import Device

FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp", "i8mm", "bf16")


def cpu_features() -> list[str]:
    """Return the instruction sets that matter to int8 and bf16."""
    present = _cpuinfo("flags|Features").split()
    return [feature for feature in FEATURES if feature in present]


def describe_machine(device: Device, threads: int) -> dict[str, str]:
    """Return what a reader needs to know of this machine, as headings and values."""
    machine = {
        "CPU": _cpuinfo("model name") or platform.processor() or platform.machine(),
        "Instructions": ", ".join(cpu_features()) or "unknown",
        "Threads": f"{threads} of {os.cpu_count()}",
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Affineur": f"{version('affineur')}, on ONNX Runtime {onnxruntime.__version__}",
    }
    if device == "cuda":
        machine["GPU"] = gpu_name()
    return machine


@cache
def _cpuinfo(field: str) -> str:
    """Return the first value of a field of /proc/cpuinfo, or "" if there is none. `field` is a regular expression."""
    file = Path("/proc/cpuinfo")
    if not file.exists():
        return ""
    found = re.search(rf"^(?:{field})\s*: (.*)", file.read_text(), re.MULTILINE)
    return found[1] if found else ""
