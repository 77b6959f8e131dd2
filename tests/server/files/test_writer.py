import csv
import gc
import json
import os
import signal
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from affineur.errors import InputError
from affineur.files import Layout, open_rows, read_texts, write_rows
from affineur.files.formats.workbook import write_workbook

EXTENSIONS = ["csv", "tsv", "json", "jsonl", "xlsx", "parquet"]


def written(path, *rows):
    with write_rows(path, list(rows[0])) as write:
        for row in rows:
            write(row)
    return path


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_interruption_leaves_the_earlier_file_and_nothing_else(saved, extension):
    path = saved(f"t.{extension}", "earlier")

    def interrupted():
        with write_rows(path, ["text"]) as write:
            write({"text": "un"})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [each.read_text() for each in path.parent.iterdir()] == ["earlier"]


def test_a_replaced_file_stays_private_and_a_link_stays_a_link(saved, tmp_path):
    (target := saved("target.csv", "earlier")).chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    written(link, {"text": "un"})
    assert (link.is_symlink(), target.stat().st_mode & 0o777, read_texts(target)) == (True, 0o600, ["un"])


@pytest.mark.parametrize(("name", "message"), [("t.xls", r"End its name with \.csv"), ("file/t.csv", "Cannot write")])
def test_an_unusable_target_is_refused(saved, name, message):
    with pytest.raises(InputError, match=message):
        written(saved("file", "").parent / name, {"text": "un"})


def test_formulas_are_defused_in_csv_and_restored_on_reading(tmp_path):
    texts = ["=1+1", "@moi", "- merci", "+A1", "\t=1", "'=1", "-3,5", "'salut"]
    path = written(tmp_path / "t.csv", *({"text": text} for text in texts))
    with path.open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)][1:] == ["'" + text for text in texts[:6]] + texts[6:]
    assert read_texts(path) == texts


def test_a_copy_opens_in_the_program_that_wrote_the_original(saved, tmp_path):
    content = "Texte;Comment;Comment;\r\ndéjà, oui;a;b;c\r\n"
    copy = tmp_path / "copy.csv"
    with open_rows(saved("t.csv", content, "cp1252")) as rows, write_rows(copy, rows.names, rows.layout) as write:
        for row in rows:
            write(row.cells)
    assert copy.read_bytes() == content.encode("utf-8-sig")


def test_json_output_is_strict(tmp_path):
    path = written(tmp_path / "t.json", {"text": "a\ud83d", "score": float("nan"), "day": date(2027, 1, 2)})
    assert json.loads(path.read_text()) == [{"text": "a\ud83d", "score": None, "day": "2027-01-02"}]


@pytest.mark.parametrize("extension", ["csv", "json", "jsonl", "parquet"])
def test_a_cell_of_five_megabytes_is_written_and_read_whole(tmp_path, extension):
    texts = ['déjà, "vu"\n' * 400_000, "un"]
    assert read_texts(written(tmp_path / f"t.{extension}", *({"id": 1, "text": text} for text in texts))) == texts


def test_heavy_libraries_are_imported_only_for_their_format(saved):
    code = "import sys, pathlib, affineur.files as f; f.read_texts(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, saved("t.csv", "text\nun")], text=True).split()
    assert not {"pyarrow", "openpyxl", "xlsxwriter"} & set(loaded)


WRITER = """
import os, pathlib, resource, signal, sys
from affineur import cli
from affineur.files import write_rows

@cli.app.command()
def copy(path: pathlib.Path, room: int = -1, stop: int = 0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    with write_rows(path, ["text"]) as write:
        for _ in range(500):
            write({"text": "secret " + os.urandom(100).hex()})
        if stop:
            signal.raise_signal(stop)

cli.main()
"""


@pytest.fixture
def command(tmp_path):
    """Run a command that writes 100 kB, with its temporary files in the folder that the test looks at."""

    def run(*arguments):
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        line = [sys.executable, "-B", "-c", WRITER, "copy", *map(str, arguments)]
        return subprocess.run(line, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("name", "stop"), [("t.csv", signal.SIGKILL), ("t.xlsx", signal.SIGTERM)])
def test_a_signal_leaves_the_earlier_file_and_nothing_else(saved, tmp_path, command, name, stop):
    path = saved(name, "earlier")
    assert command(path, "--stop", int(stop)).returncode in (-stop, 128 + stop)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_a_killed_workbook_is_private_until_the_next_one_removes_it(tmp_path, command):
    command(tmp_path / "t.xlsx", "--stop", int(signal.SIGKILL))
    (left,) = tmp_path.iterdir()
    assert left.stat().st_mode & 0o077 == 0
    command(tmp_path / "t.xlsx")
    assert list(tmp_path.iterdir()) == [tmp_path / "t.xlsx"]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_full_disk_is_one_line(tmp_path, command, name):
    outcome = command(tmp_path / name, "--room", 50_000)
    (line,) = outcome.stderr.splitlines()
    assert (outcome.returncode, list(tmp_path.iterdir())) == (1, [])
    assert line.startswith(f"Error: Cannot write {tmp_path / name}: File too large.")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
def test_a_workbook_that_fills_the_disk_as_it_is_zipped_fails_once():
    def write():
        with Path("/dev/full").open("wb", buffering=0) as full, write_workbook(full, ["text"], Layout()):
            pass

    with pytest.raises(OSError, match="No space left"):
        write()
    gc.collect()
