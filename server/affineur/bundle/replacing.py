"""Replacing a file or a folder so that a reader finds the old one or the new one, whenever the writer is killed.

Drafts are made in a private scratch folder beside the target. Whoever next writes there cleans up after a killed
process, and first completes or undoes its replacement.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from affineur.bundle import disk
from affineur.console import note
from affineur.errors import InputError

SCRATCH_PREFIX = ".affineur-scratch-"
LOCK = "lock"  # held by the process that uses a scratch folder
CONTENT = "content"  # made once the lock is held
JOURNAL = "journal.json"  # names the two folders of an exchange that is under way
ASIDE = "aside"  # where the target waits, on a file system that cannot exchange

OwnFiles = Callable[[Path], Collection[str] | None]
"""Returns the names of the files that Affineur wrote in a folder, or None if the folder is not of its making."""


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder that only this user can read, in `parent` or among the temporary files.

    It is deleted when the block ends. If the process is killed, the next call with the same `parent` deletes it.
    """
    scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=parent))
    with _disposing(scratch):
        (scratch / CONTENT).mkdir()
        _sweep(scratch)
        yield scratch / CONTENT


@contextmanager
def replacing_file(path: Path) -> Iterator[BinaryIO]:
    """Yield an empty binary file, which becomes `path` if the block succeeds. An earlier file's permissions stay."""
    target = path.resolve()  # a symbolic link stays one
    target.parent.mkdir(parents=True, exist_ok=True)
    # While it is being written the draft has no name, so that a kill leaves nothing of it.
    with tempfile.TemporaryFile(dir=target.parent) as nameless:
        yield nameless
        nameless.seek(0)
        with scratch_folder(target.parent) as scratch:
            draft = scratch / "draft"
            with draft.open("wb") as file:
                shutil.copyfileobj(nameless, file)
            disk.sync(draft)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    disk.sync(target.parent)


@contextmanager
def replacing_folder(path: Path, own_files: OwnFiles = lambda _: None) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` if the block succeeds.

    An existing folder is replaced only if it is empty, or if `own_files` knows it. Its other files are kept.
    """
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(target.parent) as scratch:
        replaceable_files(target, own_files)  # refuse before the work, not after it
        draft = scratch / target.name
        draft.mkdir()
        yield draft
        swap_in(draft, target, own_files)


def replaceable_files(target: Path, own_files: OwnFiles) -> Collection[str]:
    """Return the names that a replacement of this folder would delete, or say why it cannot be replaced."""
    if not target.exists():
        return ()
    if target.is_mount():
        raise InputError(f"{target} is a mount point, which cannot be replaced. Mount the folder above it.")
    if target.is_dir():
        names = own_files(target) if any(target.iterdir()) else ()
        if names is not None:
            return names
    raise InputError(f"{target} exists and was not written by this command. Choose another --out, or remove it.")


def swap_in(source: Path, target: Path, own_files: OwnFiles) -> None:
    """Put `source` at `target`, and the folder that was there at `source`. The user's files stay at `target`."""
    with scratch_folder(target.parent) as scratch:
        replaced = replaceable_files(target, own_files)
        for file in source.rglob("*"):
            disk.sync(file)
        disk.sync(source)
        if target.exists():
            arriving = [entry.name for entry in source.iterdir()]
            _make_room(target, set(arriving).difference(replaced))
            shutil.copymode(target, source)
            _write_journal(scratch.parent, source, target, [*replaced, *arriving])
            if not disk.exchange(source, target):
                target.rename(scratch.parent / ASIDE)
                source.rename(target)
        else:
            source.rename(target)
        disk.sync(target.parent)


def recover(parent: Path) -> None:
    """Complete or undo the replacements that killed processes left in a folder."""
    with scratch_folder(parent):
        pass


def _make_room(target: Path, names: Collection[str]) -> None:
    """Rename the user's files that have the name of a new one."""
    for name in names:
        if (target / name).exists():
            kept = target / f"{name}.kept"
            while kept.exists():
                kept = target / f"{kept.name}.kept"
            (target / name).rename(kept)
            note(f"Affineur needs the name {name}, so your file is now {kept}.")


def _write_journal(scratch: Path, source: Path, target: Path, ours: list[str]) -> None:
    journal = {"source": str(source.relative_to(target.parent)), "target": target.name, "ours": ours}
    draft = scratch / CONTENT / JOURNAL
    draft.write_text(json.dumps(journal))
    disk.sync(draft)
    draft.rename(scratch / JOURNAL)
    disk.sync(scratch)


def _settle(scratch: Path) -> None:
    """Finish the exchange that a scratch folder's journal describes, from whichever step it has reached."""
    journal = json.loads((scratch / JOURNAL).read_text())
    source, target = scratch.parent / journal["source"], scratch.parent / journal["target"]
    if (scratch / ASIDE).exists():
        (scratch / ASIDE).rename(source if target.exists() else target)
    if source.exists() and target.exists():
        for entry in list(source.iterdir()):
            if entry.name not in journal["ours"]:
                _make_room(target, [entry.name])
                entry.rename(target / entry.name)
        disk.sync(target)
    (scratch / JOURNAL).unlink()


@contextmanager
def _disposing(scratch: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a scratch folder's lock, then settle its exchange and delete it."""
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, scratch)  # Windows and NFS keep the lock's file until it is closed
        stack.enter_context(FileLock(scratch / LOCK, blocking=wait))
        try:
            yield
        finally:
            if (scratch / JOURNAL).exists():
                _settle(scratch)
            # An exchange that is not settled may have left the user's files in this folder.
            journals = scratch.parent.glob(f"{SCRATCH_PREFIX}*/{JOURNAL}")
            if not any(_mentions(journal, scratch) for journal in journals):
                shutil.rmtree(scratch, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _mentions(journal: Path, scratch: Path) -> bool:
    with suppress(OSError):  # it is gone, or another user's
        return scratch.name in journal.read_text()
    return False


def _sweep(mine: Path) -> None:
    """Dispose of this user's scratch folders whose process is gone, starting with those that hold a journal."""
    others = [content.parent for content in mine.parent.glob(f"{SCRATCH_PREFIX}*/{CONTENT}") if content.parent != mine]
    for scratch in sorted(others, key=lambda scratch: not (scratch / JOURNAL).exists()):
        with suppress(OSError):  # it is in use, or has just been deleted
            if scratch.lstat().st_uid == mine.stat().st_uid:
                with _disposing(scratch, wait=False):
                    pass
