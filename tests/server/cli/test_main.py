"""The commands that make a bundle, as a user runs them."""

import json
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from affineur import Classifier
from affineur.cli import app
from affineur.cli.train import train
from affineur.errors import InputError
from tests import support


def test_train_prints_the_export_command_and_the_bundle_remembers_its_columns(base, tmp_path):
    rows = [(f"Ticket {number}", text, label) for number, (text, label) in enumerate(support.tickets()[:400])]
    file = support.write_csv(tmp_path / "my tickets.csv", rows, header=("Objet", "Message", "Catégorie"))
    joined = ["--text-column", "Objet", "--text-column", "Message"]
    trained = support.affineur("train", file, "--base", base, "--out", tmp_path / "my model", "--epochs", 1, *joined)
    assert "Epoch 1/1" in trained.stderr

    exported = support.affineur(*shlex.split(trained.stdout.splitlines()[-1])[1:])
    assert "Kept " in exported.stdout
    assert "Calibrated on 60 texts" in exported.stdout

    bundle = tmp_path / "my model-bundle"
    first = json.loads(support.affineur("classify", bundle, file).stdout.splitlines()[0])
    assert Classifier(bundle).manifest.columns.text == ("Objet", "Message")
    assert first["label"] in {label for *_, label in rows}


def test_a_mistake_is_one_line_and_no_traceback(tmp_path):
    done = support.affineur("evaluate", tmp_path, "--data", tmp_path / "absent.csv")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "is not a bundle" in done.stderr


def options_of(command, path=()):
    for name, child in getattr(command, "commands", {}).items():
        yield from options_of(child, (*path, name))
    yield from ((path, option) for option in command.params if option.param_type_name == "option")


def test_no_option_of_any_command_silently_drops_a_value():
    options = [(path, option) for path, option in options_of(typer.main.get_command(app)) if not option.is_flag]
    single = [(path, option) for path, option in options if not option.multiple]
    assert {(("train",), "label_column"), (("queue", "export"), "out")} < {(p, option.name) for p, option in single}
    for path, option in single:
        twice = [option.opts[0], *["1"] * option.nargs] * 2
        with pytest.raises(InputError, match=f"{option.opts[0]} is given 2 times"):
            CliRunner().invoke(app, [*path, *twice], catch_exceptions=False)


def test_a_missing_extra_is_named(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from affineur.cli import main; main()"
    command = [sys.executable, "-c", script, "export", "model", "--out", tmp_path / "bundle"]
    assert 'pip install ".[export]"' in subprocess.run(command, capture_output=True, text=True).stderr


def test_labels_from_a_queue_are_not_offered_for_calibration(base, tmp_path, capsys):
    rows = [(*row, "active") for row in support.tickets()[:80]]
    file = support.write_csv(tmp_path / "labels.csv", rows, header=("text", "label", "origin"))
    train(file, tmp_path / "model", str(base), freeze=True, epochs=1)
    assert "--data audit.csv" in capsys.readouterr().out


def test_the_version_is_the_installed_one():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"affineur {version('affineur')}\n"
