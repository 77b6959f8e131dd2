"""The on-disk format: ONNX graphs, `tokenizer.json`, and a manifest that describes and hashes them."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from affineur.arrays import Flags
from affineur.choices import DEFAULT_TARGET_ERROR, Depth, Device, Precision, Task
from affineur.digests import TextSet
from affineur.errors import DeviceError, ModelError
from affineur.texts import Columns, Text

FORMAT = 2
MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"
OWN_NAMES = re.compile(r"(manifest|tokenizer)\.json|((stage|exit)-\d+|model)\.(onnx|weights)")

PROBES = ("Bonjour, où en est ma commande ?", "I was charged twice this month.", "merci")
"""Made-up texts whose answers are stored at export and checked at load."""

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


def added(default: Any) -> Any:
    """Declare a field that format 1 lacks. It is left out while it has its default, so older versions do not change."""
    return Field(default, exclude_if=lambda value: value == default)


class Exit(Record):
    """A small head that answers for a text when its raw margin reaches `threshold`."""

    file: FileName
    threshold: float
    max_tokens: int  # a longer text is unlike any that it learnt from, and goes on


class Stage(Record):
    """One graph of the chain. After it, a text has been through `layers` layers."""

    file: FileName
    layers: int
    exit: Exit | None = None


class Review(Record):
    """Texts with a margin under `threshold` need review. With no threshold all do, and `reason` says why."""

    threshold: float | None = None
    reason: str | None = None
    labels_missing: int = 0


class Profile(Record):
    """Counts of a model's answers, which drift is measured against."""

    labels: list[int]  # by the likeliest
    margins: list[int]  # in the bins of drift.MARGIN_EDGES
    review: list[int]  # not flagged, flagged

    @property
    def review_rate(self) -> float:
        return self.review[1] / sum(self.review)


class Source(Record):
    """Where a labelled file was, and how it was read."""

    path: str
    columns: Columns


class Calibration(Record):
    """Temperatures by the depth that answered: one value, or one per label in a multi-label task."""

    temperatures: dict[int, list[float]] = {}
    review: dict[Depth, Review]
    target_error: float = DEFAULT_TARGET_ERROR
    rows: int = 0
    texts: TextSet = added(TextSet())  # that fitted it
    source: Source | None = added(None)  # where `retrain` finds them again
    data_hash: str | None = None  # format 1 has this in place of `texts`: the sum of their digests
    profiles: dict[Depth, Profile] = {}


class Checks(Record):
    """What export measured against the reference model. Agreements are shares of texts."""

    texts: int
    agreement: float  # near-ties left out
    raw_agreement: float
    largest_gap: float  # between two probabilities
    decisions: list[str] = []  # what was kept, and why


class Variant(Record):
    """The model as one device runs it."""

    precision: Precision
    stages: list[Stage]
    calibration: Calibration
    probes: list[list[float]] = []
    checks: Checks | None = None


class Moses(Record):
    """FlauBERT's words are split by Moses before BPE. A piece past the model's `vocabulary` is unknown."""

    lowercase: bool
    vocabulary: int
    unknown_id: int


class Provenance(Record):
    """Where a bundle comes from. None of it changes an answer."""

    ancestors: list[str] = []  # the ids of its checkpoint, and of the bundles that it replaced
    base: str | None = None  # the pretrained encoder: a Hub id or a folder
    learnt: TextSet = TextSet()  # the texts that trained it


class Manifest(Record):
    format: int = FORMAT
    route: Literal["packed", "padded"]
    family: str
    task: Task
    labels: list[str]
    label_thresholds: list[float] = []  # multi-label: the uncalibrated probability from which each label applies
    max_tokens: int
    truncation_side: Literal["right", "left"] = added("right")  # the end of a long text that is cut off
    pad_id: int
    position_offset: int = 0
    moses: Moses | None = None
    columns: Columns = Columns()
    variants: dict[Device, Variant]
    files: dict[FileName, str] = {}  # SHA-256
    provenance: Provenance = added(Provenance())

    @property
    def weights(self) -> str:
        """A hash of the files and the labels, and so of the logits. A new calibration leaves it alone."""
        return hashlib.sha256("\0".join([*sorted(self.files.values()), *self.labels]).encode()).hexdigest()[:16]

    @property
    def lineage(self) -> list[str]:
        """The ids of the weights and of their ancestors. Two bundles are related if their lineages share one."""
        return [self.weights, *self.provenance.ancestors]


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @cached_property
    def version(self) -> str:
        """A hash of whatever can change an answer."""
        calibration = {"rows", "texts", "source", "data_hash", "profiles"}
        variant = {"probes": True, "checks": True, "calibration": calibration}
        inert: Any = {"provenance": True, "variants": {"__all__": variant}}
        content = self.manifest.model_dump_json(exclude=inert)
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    @property
    def weights(self) -> str:
        return self.manifest.weights

    @property
    def lineage(self) -> list[str]:
        return self.manifest.lineage

    def has_learnt(self, texts: Iterable[Text]) -> Flags:
        """Say which of these texts trained the model, as far as its checkpoint recorded."""
        return self.manifest.provenance.learnt.holds(texts)

    def variant(self, device: Device) -> Variant:
        """Return the variant for a device. A CPU can run any, if slowly; a GPU needs a single graph of floats."""
        variants = self.manifest.variants
        if device == "cuda" and device not in variants and self.manifest.route == "packed":
            raise DeviceError(
                f"This bundle was exported for CPUs ({variants['cpu'].precision}), and would run poorly on a GPU. "
                "Export one that runs well there: affineur export MODEL --out BUNDLE --precision fp16 --data FILE"
            )
        return variants.get(device) or next(iter(variants.values()))

    def with_variant(self, variant: Variant) -> "Bundle":
        """Return this bundle with the variant of the same precision replaced. Nothing is written."""
        variants = {**self.manifest.variants, device_for(variant.precision): variant}
        return Bundle(self.path, self.manifest.model_copy(update={"variants": variants}))


def device_for(precision: Precision) -> Device:
    return "cuda" if precision == "fp16" else "cpu"


def read_bundle(path: Path) -> Bundle:
    """Read a bundle's manifest, and verify every file that it lists."""
    manifest = read_manifest(path)
    for name, expected in manifest.files.items():
        if not (path / name).is_file() or _hash(path / name) != expected:
            raise ModelError(f"{path / name} is missing or damaged. Copy or export the bundle again.")
    return Bundle(path.resolve(), manifest)


def read_manifest(path: Path) -> Manifest:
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
    from affineur.folders import replacing_file  # a process that only reads bundles starts sooner without it

    with replacing_file(bundle.path / MANIFEST) as file:
        file.write(bundle.manifest.model_dump_json(indent=1).encode())


def _hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
