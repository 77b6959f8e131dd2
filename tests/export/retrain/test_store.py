import itertools
import shutil

import pytest

from affineur.bundle import Bundle, read_bundle, seal
from affineur_export.retrain.store import BundleStore
from tests import support


@pytest.fixture
def stocked(plain_bundle, tmp_path):
    """A served bundle with a user's report, its predecessor and a candidate. Each one's only file is its name."""
    store, manifest = BundleStore(tmp_path / "start" / "bundle"), read_bundle(plain_bundle).manifest
    for name, folder in {"served": store.served, "previous": store.previous, "candidate": store.candidate}.items():
        folder.mkdir(parents=True)
        (folder / f"{name}.onnx").write_text(name)
        seal(Bundle(folder, manifest))
    (store.served / "report.html").write_text("mine")
    return store.served.parent


def name_of(folder):
    return next(iter(read_bundle(folder).manifest.files)).removesuffix(".onnx") if folder.exists() else None


def promote(store):
    with store.locked():
        store.promote()


@pytest.mark.parametrize(
    ("action", "done"),
    [(promote, ("candidate", "served", None)), (BundleStore.roll_back, ("previous", "served", "candidate"))],
)
def test_a_kill_at_any_step_leaves_it_done_or_not_begun(action, done, stocked, tmp_path):
    endings = []
    for step in itertools.count(1):
        store = BundleStore(shutil.copytree(stocked, tmp_path / str(step)) / "bundle")
        killed = support.killed_at(step, lambda: action(store))  # noqa: B023
        assert name_of(store.served) in ("served", done[0])
        with store.locked():
            endings.append(tuple(map(name_of, (store.served, store.previous, store.candidate))))
        assert {file.name for file in store.served.iterdir()} == {
            "manifest.json",
            f"{endings[-1][0]}.onnx",
            "report.html",
        }
        if not killed:
            break
    assert set(endings) == {("served", "previous", "candidate"), done}
