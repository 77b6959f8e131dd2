"""Training checkpoints, and turning them into bundles."""

import os

import affineur  # noqa: F401  (switches telemetry off before anything imports ONNX Runtime)

# By default, PyTorch's OpenMP threads spin for milliseconds after each operation. Beside a busy program, a spinning
# thread holds the core that the thread it waits for needs, and training gets many times slower. So they spin for a few
# microseconds, and then sleep. OpenMP reads these variables once, when PyTorch is imported.
if not os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"}:
    os.environ.update(OMP_WAIT_POLICY="PASSIVE", GOMP_SPINCOUNT="1000")

# In bf16 on a CPU, PyTorch compiles kernels for each shape of batch, and two caches keep 1,024 of them each. With texts
# of many lengths, that comes to gigabytes.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "128")
