"""The engines that a bundle is compared with, and the environments that they run in."""

import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from affineur.errors import InputError
from affineur.types import Device
from affineur_bench.speed.engines.worker import EngineSettings

OWN_ENVIRONMENT = "affineur"


@dataclass(frozen=True)
class Peer:
    """Another engine, at one precision.

    Attributes:
        name: Its family, a hyphen, and its variant.
        precision: That of its weights.
        artefact: The converted model that it runs; see `CheckpointCache.artefact`.
        module: Its module in `engines`, or None for Infinity, which is a server.
        needs: The environments that must exist. It runs in the first, and its model is converted in the others.
        default_on: The device on which it runs without being named.
        modes: The settings of its own that tuning tries, besides streams and batch sizes.
        fixed: Its batching, if it shows an untuned setup.
    """

    name: str
    precision: str
    _: KW_ONLY
    artefact: str
    module: str | None
    needs: tuple[str, ...] = (OWN_ENVIRONMENT,)
    default_on: Device = "cpu"
    modes: tuple[EngineSettings, ...] = ({},)
    fixed: EngineSettings | None = None

    @property
    def family(self) -> str:
        """The name that chooses it together with its other variants."""
        return self.name.partition("-")[0]

    @property
    def is_server(self) -> bool:
        """Whether it is measured over HTTP, and not in process."""
        return self.module is None

    @property
    def environment(self) -> str:
        """The environment that it runs in."""
        return self.needs[0]


REFERENCE = "pytorch-fp32"
PEERS = (
    Peer(REFERENCE, "fp32", artefact="checkpoint", module="pytorch"),
    Peer("pytorch-bf16", "bf16", artefact="checkpoint", module="pytorch"),
    Peer("optimum-fp32", "fp32", artefact="onnx-O2", module="optimum", needs=("optimum",)),
    Peer("optimum-int8", "int8", artefact="onnx-O2-int8", module="optimum", needs=("optimum",)),
    Peer(
        "optimum-int8-unsorted",
        "int8",
        artefact="onnx-O2-int8",
        module="optimum",
        needs=("optimum",),
        fixed={"batch": 32},
    ),
    Peer("openvino-bf16", "bf16", artefact="openvino", module="openvino", needs=("openvino",)),
    Peer(
        "openvino-int8",
        "int8",
        artefact="openvino-int8",
        module="openvino",
        needs=("openvino",),
        modes=({}, {"floats": "f32"}),
    ),
    Peer("infinity-bf16", "bf16", artefact="checkpoint", module=None, needs=("infinity",)),
    Peer("infinity-fp32", "fp32", artefact="onnx-O2", module=None, needs=("infinity", "optimum")),
    Peer("infinity-int8", "int8", artefact="onnx-O2-int8", module=None, needs=("infinity", "optimum")),
    Peer("pytorch-fp16", "fp16", artefact="checkpoint", module="pytorch", default_on="cuda"),
    Peer(
        "pytorch-fp16-compiled",
        "fp16",
        artefact="checkpoint",
        module="pytorch",
        default_on="cuda",
        modes=({"compile": "default"}, {"compile": "reduce-overhead"}),  # the second replays CUDA graphs
    ),
    Peer(
        "onnxruntime-fp16",
        "fp16",
        artefact="onnx-fp16",
        module="runtime",
        needs=(OWN_ENVIRONMENT, "optimum"),
        default_on="cuda",
    ),
)
GPU_MODULES = ("pytorch", "runtime")


def interpreter(environment: str, folder: Path) -> Path:
    """Return the Python of an environment that `make peers` builds in `folder`. It may not exist."""
    if environment == OWN_ENVIRONMENT:
        return Path(sys.executable)
    return (folder / f".venv-{environment}/bin/python").absolute()


def choose_peers(names: Sequence[str], device: Device, folder: Path) -> tuple[list[Peer], list[Peer]]:
    """Return the peers to run, and those of the default set that have no environment in `folder`.

    A name is a peer's, a family's, or "none". With no name, the set is every peer made for the device. A named peer
    that cannot run raises an `InputError`.
    """
    if names:
        named = [peer for name in names for peer in _peers_named(name, device)]
        chosen = [peer for peer in PEERS if peer in named]
    else:
        chosen = [peer for peer in PEERS if peer.default_on == device]
    cpu_only = [peer for peer in chosen if peer.module not in GPU_MODULES]
    if cpu_only and device == "cuda":
        raise InputError(f"{cpu_only[0].name} is benchmarked on the CPU only. Leave it out, or use --device cpu.")
    absent = [peer for peer in chosen if not all(interpreter(each, folder).exists() for each in peer.needs)]
    if absent and names:
        raise InputError(
            f"{absent[0].name} has no environment in {folder.resolve()}. Run `make peers` in a checkout of Affineur, "
            "and name that folder with --environments."
        )
    return [peer for peer in chosen if peer not in absent], absent


def _peers_named(name: str, device: Device) -> list[Peer]:
    found = [peer for peer in PEERS if peer.name == name or (peer.family == name and peer.default_on == device)]
    if not found and name != "none":
        known = ", ".join(peer.name for peer in PEERS)
        raise InputError(f"There is no peer {name!r} on {device}. Choose among {known}, a family of them, or none.")
    return found
