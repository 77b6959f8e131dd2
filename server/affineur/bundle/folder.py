"""Reading and writing a bundle's folder."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from affineur.bundle.manifest import FORMAT, Manifest, Variant, device_for
from affineur.errors import DeviceError, ModelError
from affineur.tasks import Task, make_task
from affineur.types import Device

MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"
GRAPH_NAMES = r"embeddings|encoder(-cpu)?|student|model|novelty|(layer|stage|exit)-\d+"
OWN_NAMES = re.compile(rf"(manifest|tokenizer)\.json|cross-validation\.npz|({GRAPH_NAMES})\.(onnx|weights)")

FolderState = frozenset[tuple[str, int, int, int]]


@dataclass(frozen=True)
class Bundle:
    """A folder, with its manifest. `read_bundle` opens one."""

    path: Path
    manifest: Manifest

    @cached_property
    def version(self) -> str:
        """The manifest's version, computed once."""
        return self.manifest.version

    @cached_property
    def task(self) -> Task:
        """What the model's outputs mean."""
        return make_task(self.manifest.task, self.manifest.labels, self.manifest.label_thresholds)

    @property
    def weights(self) -> str:
        """See `Manifest.weights`."""
        return self.manifest.weights

    @property
    def lineage(self) -> list[str]:
        """See `Manifest.lineage`."""
        return self.manifest.lineage

    def variant(self, device: Device) -> Variant:
        """Return the variant for a device. A CPU can run any, if slowly."""
        variants = self.manifest.variants
        if device == "cuda" and not self.manifest.runs_on_gpu:
            raise DeviceError(
                f"This bundle has a variant for CPUs only ({variants['cpu'].precision}), which would run poorly on a "
                "GPU. Export it again, with --gpu."
            )
        return variants.get(device) or next(iter(variants.values()))

    def files_for(self, device: Device) -> list[str]:
        """Return the names of the files, less the graphs and the weights that only another device reads."""
        own = _graph_names([self.variant(device)])
        others = _graph_names(self.manifest.variants.values()) - own
        return [name for name in self.manifest.files if Path(name).stem not in others]

    def with_variant(self, variant: Variant) -> Bundle:
        """Return this bundle with the variant for the same device added or replaced. Nothing is written."""
        return self.with_fields(variants={**self.manifest.variants, device_for(variant.precision): variant})

    def with_only(self, variant: Variant) -> Bundle:
        """Return this bundle with no other variant, so that even a CPU runs this one. Nothing is written."""
        return self.with_fields(variants={device_for(variant.precision): variant})

    def with_fields(self, **fields: object) -> Bundle:
        """Return this bundle with these fields of its manifest replaced. Nothing is written."""
        return Bundle(self.path, self.manifest.model_copy(update=fields))


def read_bundle(path: Path) -> Bundle:
    """Read a bundle's manifest, and verify every file that it lists."""
    manifest = read_manifest(path)
    for name, expected in manifest.files.items():
        if not (path / name).is_file() or _hash(path / name) != expected:
            raise ModelError(f"{path / name} is missing or damaged. Copy or export the bundle again.")
    return Bundle(path.resolve(), manifest)


def read_manifest(path: Path) -> Manifest:
    """Read a bundle's manifest alone. Raise a `ModelError` if it is absent, damaged or of a newer format."""
    try:
        content = json.loads((path / MANIFEST).read_bytes())
        if content["format"] > FORMAT:
            raise ModelError(f"{path} has format {content['format']}; this Affineur reads up to {FORMAT}. Upgrade it.")
        return Manifest.model_validate(content)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ModelError(
            f"{path} is not a bundle: it has no {MANIFEST}. Make one with: affineur export MODEL --out BUNDLE"
        ) from error
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise ModelError(f"{path / MANIFEST} is damaged ({error}). Copy or export the bundle again.") from error


def folder_state(folder: Path) -> FolderState:
    """Return something that changes when a file of the bundle does, without reading any."""
    try:
        files = [(file.name, file.stat()) for file in folder.iterdir() if OWN_NAMES.fullmatch(file.name)]
    except OSError:
        return frozenset()
    return frozenset((name, stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in files)


def require_unchanged(folder: Path, before: FolderState) -> None:
    """Raise a `ModelError` if a bundle was replaced during its loading, which could mix two models' files."""
    if folder_state(folder) != before:
        raise ModelError(f"{folder} changed while it was being read. Try again once it is complete.")


def bundle_files(folder: Path) -> list[str] | None:
    """Return the files that export wrote in a folder, or None if it is no bundle."""
    manifest = folder / MANIFEST
    if not manifest.is_file() or b"position_offset" not in manifest.read_bytes():
        return None
    try:
        return [MANIFEST, *read_manifest(folder).files]
    except ModelError:  # a damaged manifest no longer lists them
        return [file.name for file in folder.iterdir() if OWN_NAMES.fullmatch(file.name)]


def seal(bundle: Bundle) -> Bundle:
    """Hash the files of a bundle's folder into its manifest, and write that."""
    files = {file.name: _hash(file) for file in sorted(bundle.path.iterdir()) if file.name != MANIFEST}
    sealed = Bundle(bundle.path, bundle.manifest.model_copy(update={"files": files}))
    write_manifest(sealed)
    return sealed


def write_manifest(bundle: Bundle) -> None:
    """Replace the manifest in the bundle's folder, in one step."""
    from affineur.bundle.replacing import replacing_file

    with replacing_file(bundle.path / MANIFEST) as file:
        file.write(bundle.manifest.model_dump_json(indent=1).encode())


def _graph_names(variants: Iterable[Variant]) -> set[str]:
    files = (file for variant in variants for stage in variant.stages for file in (stage.file, stage.cpu_file))
    return {Path(file).stem for file in files if file}


def _hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
