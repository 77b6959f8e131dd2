"""The folder beside a served bundle, where its candidate and its predecessor are kept. It holds no text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from affineur.bundle import MANIFEST, Bundle, bundle_files, read_bundle, read_manifest
from affineur.bundle.replacing import recover, replaceable_files, replacing_file, scratch_folder, swap_in
from affineur.errors import ConflictError, NotFoundError


class BundleStore:
    """A served bundle, and what retraining keeps beside it in `BUNDLE.retrain/`.

    Attributes:
        served: The bundle that servers read.
        checkpoint: The latest training's weights.
        candidate: The bundle that was exported from them, until it is promoted.
        previous: The bundle that the last promotion replaced.
    """

    def __init__(self, bundle: Path) -> None:
        self.served = bundle.resolve()
        self.folder = self.served.with_name(f"{self.served.name}.retrain")
        self.checkpoint = self.folder / "checkpoint"
        self.candidate = self.folder / "candidate"
        self.previous = self.folder / "previous"
        self._promoting = self.folder / "promoting"  # names the candidate's version during a promotion

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other retrainings out, and finish what one that was killed has left."""
        lock = FileLock(self.folder / "lock")
        if not self.folder.exists():
            read_manifest(self.served)  # a mistyped path must leave no folder behind
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ConflictError(f"Another `affineur retrain` is running on {self.served}. Wait for it.") from None
        try:
            recover(self.served.parent)
            replaceable_files(self.served, bundle_files)
            self._finish_promotion()
            yield
        finally:
            lock.release()

    def holds(self, folder: Path, key: str) -> bool:
        """Say whether the checkpoint, or the candidate, was made from the inputs that `key` identifies."""
        record = _key_file(folder)
        return folder.exists() and record.exists() and record.read_text() == key

    @contextmanager
    def making(self, folder: Path, key: str) -> Iterator[None]:
        """Let the block write the checkpoint or the candidate, and record its `key`. The old candidate is deleted."""
        _key_file(folder).unlink(missing_ok=True)
        self._discard(self.candidate)
        (self.checkpoint / "calibration.jsonl").unlink(missing_ok=True)  # texts, which version 0.1 left there
        yield
        _key_file(folder).write_text(key)

    def promote(self) -> None:
        """Put the candidate at the served path, and keep the bundle that was there as the previous one."""
        with replacing_file(self._promoting) as file:
            file.write(_version(self.candidate).encode())
        swap_in(self.candidate, self.served, bundle_files)
        self._finish_promotion()

    def roll_back(self) -> Bundle:
        """Exchange the served bundle and its predecessor, and return the one that is now served."""
        with self.locked():
            if not (self.previous / MANIFEST).exists():
                raise NotFoundError(f"There is no earlier bundle in {self.previous}. Nothing was changed.")
            manifest = read_bundle(self.previous).manifest
            swap_in(self.previous, self.served, bundle_files)
        return Bundle(self.served, manifest)

    def _finish_promotion(self) -> None:
        """Once the exchange is done, the candidate's folder holds the bundle that was served."""
        if not self._promoting.exists():
            return
        if self.candidate.exists() and _version(self.candidate) != self._promoting.read_text():
            self._discard(self.previous)
            self.candidate.rename(self.previous)
        self._promoting.unlink()

    def _discard(self, bundle: Path) -> None:
        """Delete a bundle by moving it away, so that half of one is never left under its name."""
        if bundle.exists():
            with scratch_folder(self.folder) as scratch:
                bundle.rename(scratch / bundle.name)


def _key_file(folder: Path) -> Path:
    return folder.with_suffix(".recipe")


def _version(bundle: Path) -> str:
    return Bundle(bundle, read_manifest(bundle)).version
