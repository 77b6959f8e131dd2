"""What `make demo` installs, and from where: the real Makefile and pip, with stub packages on loopback indexes."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests import support

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice of PyTorch builds")

CPU_BUILD = {"affineur-1", "torch-1+cpu", "sympy-1"}
CUDA_BUILD = {"affineur-1", "torch-1", "sympy-1", "nvidia_cudnn-1"}

PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import shutil

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy("affineur/affineur-1-py3-none-any.whl", wheel_directory)
    return "affineur-1-py3-none-any.whl"
"""


def write_wheel(index, name, version, requires=(), extras=()):
    """Write a package that holds nothing but its metadata."""
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Provides-Extra: {extra}" for extra in extras]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    (index / name).mkdir(parents=True, exist_ok=True)
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(index / name / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(metadata))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")


def write_script(path, command):
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    """The address under which `pypi` and `cpu` are served. As in life, only `pypi` has the pinned dependencies."""
    root = tmp_path_factory.mktemp("indexes")
    write_wheel(root / "cpu", "torch", "1+cpu", requires=["sympy"])
    write_wheel(root / "cpu", "torch", "2+cpu", requires=["sympy"])
    write_wheel(root / "cpu", "sympy", "0")
    write_wheel(root / "pypi", "torch", "1", requires=["sympy", "nvidia-cudnn"])
    for name in ("sympy", "nvidia-cudnn", "ruff"):
        write_wheel(root / "pypi", name, "1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def make(tmp_path, indexes):
    """Return a function that runs make in a stub project, and returns the packages installed and what was printed."""
    support.require(shutil.which("make"), "needs make")
    shutil.copy(support.ROOT / "Makefile", tmp_path)
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    (tmp_path / "backend.py").write_text(BACKEND)
    (tmp_path / "constraints.txt").write_text("sympy==1\ntorch==1\n")
    requires = ["torch; extra == 'demo' or extra == 'dev'", "ruff; extra == 'dev'"]
    write_wheel(tmp_path, "affineur", "1", requires, extras=["demo", "dev"])

    # Borrowing this environment's pip saves the seconds that it takes to install one.
    venv.create(tmp_path / ".venv", symlinks=True)
    programs = tmp_path / ".venv/bin"
    pip_folder = pytest.importorskip("pip").__path__[0]
    write_script(programs / "pip", f'exec "{programs}/python" "{pip_folder}/__pip-runner__.py" "$@"')
    write_script(programs / "affineur", 'echo "ran affineur $*"')

    def run(target, torch_index, *settings, gpu=False):
        write_script(programs / "nvidia-smi", "exit 0" if gpu else "exit 9")
        environment = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{indexes}/pypi",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_CACHE_DIR": "1",
        }
        command = ["make", target, f"TORCH_INDEX={torch_index}", *settings]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return {path.stem for path in tmp_path.glob(".venv/lib/*/site-packages/*.dist-info")}, done.stdout

    return run


def test_with_no_gpu_the_demo_takes_the_cpu_build_and_the_dev_tools_come_later(make, indexes):
    installed, printed = make("demo", f"{indexes}/cpu")
    assert installed == CPU_BUILD
    assert "ran affineur demo --port 8000" in printed

    _, printed = make("demo", f"{indexes}/cpu")
    assert "pip" not in printed

    installed, _ = make("dev", "")
    assert installed == CPU_BUILD | {"ruff-1"}


def test_the_demo_still_runs_where_only_pypi_can_be_reached(make):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        installed, printed = make("demo", f"http://127.0.0.1:{refusing.getsockname()[1]}")
    assert installed == CUDA_BUILD
    assert "PyTorch will come from PyPI" in printed
    assert "ran affineur demo" in printed


def test_a_machine_with_a_gpu_gets_the_cuda_build(make, indexes):
    installed, _ = make("demo", f"{indexes}/cpu", gpu=True)
    assert installed == CUDA_BUILD


def test_pip_takes_over_where_uv_cannot_be_had(make):
    installed, _ = make("demo", "", "WITH_UV=uv")
    assert installed == CUDA_BUILD
