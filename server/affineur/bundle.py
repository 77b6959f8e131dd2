"""The on-disk format: ONNX graphs, `tokenizer.json`, and a manifest that describes and hashes them."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from affineur.choices import DEFAULT_TARGET_ERROR, Depth, Device, Precision, Task
from affineur.errors import DeviceError, ModelError
from affineur.texts import Columns

FORMAT = 1
MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"

PROBES = ("Bonjour, où en est ma commande ?", "I was charged twice this month.", "merci")
"""Made-up texts whose answers are stored at export and checked at load."""

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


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


class Calibration(Record):
    """Temperatures by the depth that answered: one value, or one per label in a multi-label task."""

    temperatures: dict[int, list[float]] = {}
    review: dict[Depth, Review]
    target_error: float = DEFAULT_TARGET_ERROR
    rows: int = 0
    data_hash: str | None = None  # tells `evaluate` when it is given the very rows that calibrated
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


class Manifest(Record):
    format: int = FORMAT
    route: Literal["packed", "padded"]
    family: str
    task: Task
    labels: list[str]
    label_thresholds: list[float] = []  # multi-label: the uncalibrated probability from which each label applies
    max_tokens: int
    pad_id: int
    position_offset: int = 0
    moses: Moses | None = None
    columns: Columns = Columns()
    variants: dict[Device, Variant]
    files: dict[FileName, str] = {}  # SHA-256


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @cached_property
    def version(self) -> str:
        """A hash of whatever can change an answer."""
        inert: Any = {"probes": True, "checks": True, "calibration": {"rows", "data_hash", "profiles"}}
        content = self.manifest.model_dump_json(exclude={"variants": {"__all__": inert}})
        return hashlib.sha256(content.encode()).hexdigest()[:16]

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
    try:
        content = json.loads((path / MANIFEST).read_bytes())
        if content["format"] > FORMAT:
            raise ModelError(f"{path} has format {content['format']}; this Affineur reads up to {FORMAT}. Upgrade it.")
        manifest = Manifest.model_validate(content)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ModelError(
            f"{path} is not a bundle: it has no {MANIFEST}. Make one with: affineur export MODEL --out BUNDLE"
        ) from error
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise ModelError(f"{path / MANIFEST} is damaged ({error}). Copy or export the bundle again.") from error
    for name, expected in manifest.files.items():
        if not (path / name).is_file() or _hash(path / name) != expected:
            raise ModelError(f"{path / name} is missing or damaged. Copy or export the bundle again.")
    return Bundle(path.resolve(), manifest)


def seal(bundle: Bundle) -> Bundle:
    """Hash the files of a bundle's folder into its manifest, and write that."""
    files = {file.name: _hash(file) for file in sorted(bundle.path.iterdir()) if file.name != MANIFEST}
    sealed = Bundle(bundle.path, bundle.manifest.model_copy(update={"files": files}))
    write_manifest(sealed)
    return sealed


def write_manifest(bundle: Bundle) -> None:
    draft = bundle.path / f".{MANIFEST}.draft"
    draft.write_text(bundle.manifest.model_dump_json(indent=1), encoding="utf-8")
    draft.replace(bundle.path / MANIFEST)


def _hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
