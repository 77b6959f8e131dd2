"""The folder beside a served bundle, where its candidate and its predecessor are kept. It holds no text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from affineur.bundle import MANIFEST, Bundle, bundle_files, read_bundle, read_manifest
from affineur.bundle.replacing import recover, replaceable_files, replacing_file, scratch_folder, swap_in
from affineur.errors import ConflictError, NotFoundError


class Shelf:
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
            raise ConflictError(f"Another `affineur retrain` is at work on {self.served}. Wait for it.") from None
        try:
            recover(self.served.parent)
            replaceable_files(self.served, bundle_files)
            self._finish_promotion()
            yield
        finally:
            lock.release()

    def holds(self, product: Path, recipe: str) -> bool:
        """Tell whether the checkpoint, or the candidate, was made from this very recipe."""
        record = _recipe_file(product)
        return product.exists() and record.exists() and record.read_text() == recipe

    @contextmanager
    def making(self, product: Path, recipe: str) -> Iterator[None]:
        """Record the recipe of the checkpoint, or of the candidate, that the block writes."""
        _recipe_file(product).unlink(missing_ok=True)
        self._discard(self.candidate)
        (self.checkpoint / "calibration.jsonl").unlink(missing_ok=True)  # texts, which version 0.1 left there
        yield
        _recipe_file(product).write_text(recipe)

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


def _recipe_file(product: Path) -> Path:
    return product.with_suffix(".recipe")


def _version(bundle: Path) -> str:
    return Bundle(bundle, read_manifest(bundle)).version
