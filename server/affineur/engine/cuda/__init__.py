"""Running a graph on a CUDA GPU, and on nothing else."""

from affineur.engine.cuda.device import INSTALL, PROVIDER, gpu_name, require_gpu, usable
from affineur.engine.cuda.graph import CudaGraph

__all__ = ["INSTALL", "PROVIDER", "CudaGraph", "gpu_name", "require_gpu", "usable"]
