import itertools
import shutil

import pytest

from affineur.bundle import Bundle, read_bundle, seal
from affineur_export.retrain.store import Shelf
from tests import support


@pytest.fixture
def stocked(plain_bundle, tmp_path):
    """A served bundle with a user's report, its predecessor and a candidate. Each one's only file is its name."""
    shelf, manifest = Shelf(tmp_path / "start" / "bundle"), read_bundle(plain_bundle).manifest
    for name, folder in {"served": shelf.served, "previous": shelf.previous, "candidate": shelf.candidate}.items():
        folder.mkdir(parents=True)
        (folder / f"{name}.onnx").write_text(name)
        seal(Bundle(folder, manifest))
    (shelf.served / "report.html").write_text("mine")
    return shelf.served.parent


def name_of(folder):
    return next(iter(read_bundle(folder).manifest.files)).removesuffix(".onnx") if folder.exists() else None


def promote(shelf):
    with shelf.locked():
        shelf.promote()


@pytest.mark.parametrize(
    ("action", "done"),
    [(promote, ("candidate", "served", None)), (Shelf.roll_back, ("previous", "served", "candidate"))],
)
def test_a_kill_at_any_step_leaves_it_done_or_not_begun(action, done, stocked, tmp_path):
    endings = []
    for step in itertools.count(1):
        shelf = Shelf(shutil.copytree(stocked, tmp_path / str(step)) / "bundle")
        killed = support.killed_at(step, lambda: action(shelf))  # noqa: B023
        assert name_of(shelf.served) in ("served", done[0])
        with shelf.locked():
            endings.append(tuple(map(name_of, (shelf.served, shelf.previous, shelf.candidate))))
        assert {file.name for file in shelf.served.iterdir()} == {
            "manifest.json",
            f"{endings[-1][0]}.onnx",
            "report.html",
        }
        if not killed:
            break
    assert set(endings) == {("served", "previous", "candidate"), done}
