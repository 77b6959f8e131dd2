"""The settings that PyTorch's libraries read from the environment are there before PyTorch is imported."""

import json
import os
import subprocess
import sys

import pytest

from tests import support

DEFAULTS = {
    "OMP_WAIT_POLICY": "PASSIVE",
    "GOMP_SPINCOUNT": "1000",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "128",
}

# Importing PyTorch takes seconds, so the program ends just as that would begin.
STOP_AT_PYTORCH = """
import json, os, sys

def stop(event, arguments):
    if event == "import" and arguments[0].partition(".")[0] == "torch":
        print(json.dumps(dict(os.environ)), flush=True)
        os._exit(0)

sys.addaudithook(stop)
"""


def settings_when_pytorch_loads(program, *arguments, **users_settings):
    environment = {name: value for name, value in os.environ.items() if name not in {*DEFAULTS, "KMP_BLOCKTIME"}}
    command = [sys.executable, "-c", STOP_AT_PYTORCH + program, *map(str, arguments)]
    done = subprocess.run(command, env=environment | users_settings, capture_output=True, text=True, check=True)
    return {name: value for name, value in json.loads(done.stdout).items() if name in DEFAULTS}


def test_a_python_program_gets_them():
    assert settings_when_pytorch_loads("import affineur_export, torch") == DEFAULTS


@pytest.mark.parametrize("command", ["train", "export"])
def test_a_command_gets_them(command, tmp_path):
    file = support.write_csv(tmp_path / "tickets.csv", support.tickets()[:20])
    program = "from affineur.cli import main; main()"
    assert settings_when_pytorch_loads(program, command, file, "--out", tmp_path / "out") == DEFAULTS


@pytest.mark.parametrize("waiting", [{"OMP_WAIT_POLICY": "ACTIVE"}, {"GOMP_SPINCOUNT": "50000"}])
def test_a_users_own_settings_stay(waiting):
    own = waiting | {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "2048", "LRU_CACHE_CAPACITY": "2048"}
    assert settings_when_pytorch_loads("import affineur_export, torch", **own) == own
