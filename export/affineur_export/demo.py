"""The demo's bundle, trained on sample tickets that a model wrote and labelled."""

import hashlib
from pathlib import Path

from platformdirs import user_cache_path

from affineur.bundle import read_bundle
from affineur.bundle.manifest import FORMAT
from affineur.console import note
from affineur.errors import ModelError
from affineur.evaluation.summary import summarise
from affineur.text.cleaning import RULES_VERSION

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TARGET_ERROR = 0.1  # 210 held-out tickets are too few to certify the usual 5 %
SAMPLE_TICKETS = Path(__file__).with_name("sample_tickets.csv")


def demo_bundle() -> Path:
    """Return the bundle's folder in the user's cache. It has a `checkpoint` folder beside it.

    Whichever of the two is missing is built first. Only that imports PyTorch, so later runs start at once.
    """
    recipe = hashlib.sha256(f"{BASE} {FORMAT} {RULES_VERSION}".encode() + SAMPLE_TICKETS.read_bytes()).hexdigest()[:8]
    folder = user_cache_path("affineur") / f"demo-{recipe}"
    checkpoint = folder / "checkpoint"
    if not checkpoint.exists():
        _train(checkpoint)
    try:
        return read_bundle(folder / "bundle").path
    except ModelError:
        return _export(checkpoint, folder / "bundle")


def _train(checkpoint: Path) -> None:
    note(f"Training the demo's model from {BASE}, in {checkpoint.parent}. This takes a few minutes, the first time.")

    from affineur.files import read_examples
    from affineur_export.training.train import train

    train(read_examples(SAMPLE_TICKETS), BASE, checkpoint)


def _export(checkpoint: Path, folder: Path) -> Path:
    note("Exporting the demo's model.")

    from affineur_export.checkpoint.history import HELD_OUT_FILE, TRAIN_FILE
    from affineur_export.export import Options, export

    options = Options(data=checkpoint / HELD_OUT_FILE, texts=checkpoint / TRAIN_FILE, target_error=TARGET_ERROR)
    bundle = export(str(checkpoint), folder, options)
    note(summarise(bundle))
    return bundle.path
