"""The folder beside a served bundle, where its candidate and its predecessor are kept. Promotion is two renames."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from affineur.bundle import MANIFEST, Bundle, read_bundle
from affineur.errors import ConflictError, InputError, NotFoundError
from affineur.folders import carry_over


class Shelf:
    def __init__(self, bundle: Path) -> None:
        self.served = bundle.resolve()
        self.folder = self.served.with_name(f"{self.served.name}.retrain")
        self.checkpoint, self.candidate = self.folder / "checkpoint", self.folder / "candidate"
        self.previous, self._recipe = self.folder / "previous", self.folder / "recipe"

    @contextmanager
    def locked(self) -> Iterator[None]:
        if self.served.is_mount():
            raise InputError(f"{self.served} is a mount point, which cannot be renamed. Mount the folder above it.")
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConflictError(f"Another `affineur retrain` is at work on {self.served}. Wait for it.") from None
            yield

    def holds(self, recipe: str) -> bool:
        """Tell whether the candidate was made from this very recipe."""
        return self.candidate.exists() and self._recipe.exists() and self._recipe.read_text() == recipe

    @contextmanager
    def making(self, recipe: str) -> Iterator[None]:
        self._discard_candidate()
        yield
        self._recipe.write_text(recipe)

    def promote(self) -> None:
        for file in self.candidate.iterdir():  # or a power cut could leave empty files at the served path
            if file.is_file():
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())
        if self.served.exists():
            if self.previous.exists():
                shutil.rmtree(self.previous)
            self.served.rename(self.previous)
        self.candidate.rename(self.served)
        if self.previous.exists():
            carry_over(self.previous, self.served)

    def roll_back(self) -> Bundle:
        """Exchange the served bundle and its predecessor. This also mends a promotion that stopped halfway."""
        if not (self.previous / MANIFEST).exists():
            raise NotFoundError(f"There is no earlier bundle in {self.previous}. Nothing was changed.")
        with self.locked():
            manifest = read_bundle(self.previous).manifest
            self._discard_candidate()
            self.previous.rename(self.candidate)
            self.promote()
        return Bundle(self.served, manifest)

    def _discard_candidate(self) -> None:
        self._recipe.unlink(missing_ok=True)
        if self.candidate.exists():
            shutil.rmtree(self.candidate)
