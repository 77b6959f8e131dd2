import itertools
import shutil

import pytest

from affineur.bundle import disk
from affineur.bundle.replacing import recover, replacing_file, replacing_folder, scratch_folder
from affineur.errors import InputError
from tests import support

OLD = {"ours": "old", "stale": "old"}
NEW = {"ours": "new", "added": "new"}
MINE = {"tickets.data": "mine", "reports/june.html": "mine"}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def content(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def replace(target):
    with replacing_folder(target, lambda folder: {*OLD, *NEW} if (folder / "ours").exists() else None) as draft:
        fill(draft, NEW)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_step_leaves_a_whole_folder_and_loses_nothing(can_exchange, tmp_path, monkeypatch):
    if not can_exchange:  # as on NFS
        monkeypatch.setattr(disk, "exchange", lambda *_: False)
    endings = []
    for step in itertools.count(1):
        target = fill(tmp_path / str(step) / "bundle", OLD | MINE)
        killed = support.killed_at(step, lambda: replace(target))  # noqa: B023
        if can_exchange:
            assert {name: text for name, text in content(target).items() if name not in MINE} in (OLD, NEW)
        recover(target.parent)
        endings.append(content(target))
        assert endings[-1] in (OLD | MINE, NEW | MINE)
        assert {name for name, text in content(target.parent).items() if text} == {f"bundle/{n}" for n in endings[-1]}
        if not killed:
            break
    assert (endings[0], endings[-2]) == (OLD | MINE, NEW | MINE)
    assert list(target.parent.iterdir()) == [target]


def test_a_failure_changes_nothing(tmp_path):
    target = fill(tmp_path / "bundle", OLD)
    with pytest.raises(ZeroDivisionError), replacing_folder(target, lambda _: OLD) as draft:
        fill(draft, NEW | {"broken": str(1 / 0)})
    assert (content(target), list(tmp_path.iterdir())) == (OLD, [target])


def test_a_users_file_with_the_name_of_a_new_one_is_kept_and_so_are_permissions(tmp_path):
    target = fill(tmp_path / "bundle", OLD | {"added": "mine"})
    target.chmod(0o750)
    with replacing_folder(target, lambda _: OLD) as draft:
        fill(draft, NEW)
    assert (content(target), target.stat().st_mode & 0o777) == (NEW | {"added.kept": "mine"}, 0o750)


def test_a_folder_that_is_not_ours_is_refused_even_if_it_appears_during_the_work(tmp_path):
    with pytest.raises(InputError, match="not written by this command"), replacing_folder(tmp_path / "out"):
        fill(tmp_path / "out", MINE)
    assert content(tmp_path / "out") == MINE


def test_a_killed_writer_leaves_a_whole_file_and_nothing_that_others_can_read(tmp_path):
    def write():
        with replacing_file(tmp_path / "labels.csv") as file:
            file.write(b"new")

    for step in itertools.count(1):
        fill(tmp_path, {"labels.csv": "old"})
        killed = support.killed_at(step, write)
        assert (tmp_path / "labels.csv").read_text() in ("old", "new")
        assert not [entry for entry in tmp_path.iterdir() if entry.name != "labels.csv" and entry.stat().st_mode & 0o77]
        write()
        assert {name for name, text in content(tmp_path).items() if text} == {"labels.csv"}
        if not killed:
            break
        shutil.rmtree(tmp_path)
    assert step > 5


def test_a_scratch_folder_in_use_is_not_swept(tmp_path):
    with scratch_folder(tmp_path) as first:
        fill(first, MINE)
        recover(tmp_path)
        assert content(first) == MINE
    assert not list(tmp_path.iterdir())
