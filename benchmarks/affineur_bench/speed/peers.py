"""The engines that a bundle is compared with, and the environments that they run in."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from affineur.errors import InputError
from affineur.types import Device
from affineur_bench.speed.engines.worker import Settings


@dataclass(frozen=True)
class Peer:
    name: str  # family-variant
    module: str  # in `engines`; none for Infinity, which is a server
    artefact: str  # the converted model that it runs
    precision: str
    needs: tuple[str, ...] = ()  # environments: it runs in the first; "" is Affineur's own
    default_on: Device = "cpu"
    modes: tuple[Settings, ...] = ({},)  # tried, besides streams and batch sizes
    fixed: Settings | None = None  # for a peer that shows an untuned setup

    @property
    def serves(self) -> bool:
        return not self.module

    @property
    def environment(self) -> str:
        return self.needs[0] if self.needs else ""


REFERENCE = "pytorch-fp32"
PEERS = (
    Peer(REFERENCE, "pytorch", "checkpoint", "fp32"),
    Peer("pytorch-bf16", "pytorch", "checkpoint", "bf16"),
    Peer("optimum-fp32", "optimum", "onnx-O2", "fp32", ("optimum",)),
    Peer("optimum-int8", "optimum", "onnx-O2-int8", "int8", ("optimum",)),
    Peer("optimum-int8-unsorted", "optimum", "onnx-O2-int8", "int8", ("optimum",), fixed={"batch": 32}),
    Peer("openvino-bf16", "openvino", "openvino", "bf16", ("openvino",)),
    Peer("openvino-int8", "openvino", "openvino-int8", "int8", ("openvino",), modes=({}, {"floats": "f32"})),
    Peer("infinity-bf16", "", "checkpoint", "bf16", ("infinity",)),
    Peer("infinity-fp32", "", "onnx-O2", "fp32", ("infinity", "optimum")),
    Peer("infinity-int8", "", "onnx-O2-int8", "int8", ("infinity", "optimum")),
    Peer("pytorch-fp16", "pytorch", "checkpoint", "fp16", default_on="cuda"),
    Peer(
        "pytorch-fp16-compiled",
        "pytorch",
        "checkpoint",
        "fp16",
        default_on="cuda",
        modes=({"compile": "default"}, {"compile": "reduce-overhead"}),  # the second replays CUDA graphs
    ),
    Peer("onnxruntime-fp16", "runtime", "onnx-fp16", "fp16", ("", "optimum"), default_on="cuda"),
)
ON_GPU = ("pytorch", "runtime")  # the modules that can use one


def interpreter(environment: str, folder: Path) -> Path:
    return (folder / f".venv-{environment}/bin/python").absolute() if environment else Path(sys.executable)


def choose_peers(names: Sequence[str], device: Device, folder: Path) -> tuple[list[Peer], list[Peer]]:
    """Return the peers to run, and those of the default set that have no environment in `folder`.

    A name is a peer's or a family's. With no name, the set is every peer made for the device.
    """
    usual = [peer for peer in PEERS if peer.default_on == device]
    asked = [] if names else usual
    for name in names:
        found = [peer for peer in PEERS if peer.name == name] or [p for p in usual if p.name.split("-")[0] == name]
        if not found and name != "none":
            known = ", ".join(peer.name for peer in PEERS)
            raise InputError(f"There is no peer {name!r} on {device}. Choose among {known}, a family of them, or none.")
        asked += found
    chosen = [peer for peer in PEERS if peer in asked]
    if device == "cuda" and (cpu_only := [peer.name for peer in chosen if peer.module not in ON_GPU]):
        raise InputError(f"{cpu_only[0]} is benchmarked on the CPU only. Leave it out, or use --device cpu.")
    absent = [peer for peer in chosen if not all(interpreter(each, folder).exists() for each in peer.needs)]
    if absent and names:
        raise InputError(
            f"{absent[0].name} has no environment in {folder.resolve()}. Run `make peers` in a checkout of Affineur, "
            "and name that folder with --environments."
        )
    return [peer for peer in chosen if peer not in absent], absent
