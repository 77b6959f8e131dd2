"""The demo's bundle, trained on sample tickets that a model wrote and labelled."""

import hashlib
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from affineur.bundle import read_bundle
from affineur.bundle.manifest import FORMAT
from affineur.console import note
from affineur.errors import ModelError
from affineur.evaluation.held_out import where
from affineur.evaluation.summary import summarise
from affineur.files import read_examples
from affineur.text.cleaning import RULES_VERSION
from affineur.types import Examples

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
UPPER_LAYERS = 6  # of twelve, so that the first demo is built in five minutes
UNSEEN_ONE_IN = 7
SAMPLE_TICKETS = Path(__file__).with_name("sample_tickets.csv")


def demo_bundle() -> Path:
    """Return the bundle's folder in the user's cache, and build it first if it is not there.

    Only building imports PyTorch, so later runs start at once.
    """
    recipe = hashlib.sha256(
        f"{BASE} {UPPER_LAYERS} {FORMAT} {RULES_VERSION} {UNSEEN_ONE_IN}".encode() + SAMPLE_TICKETS.read_bytes()
    ).hexdigest()[:8]
    folder = user_cache_path("affineur") / f"demo-{recipe}" / "bundle"
    try:
        return read_bundle(folder).path
    except ModelError:
        return _build(folder)


def sample_tickets() -> tuple[Examples, Examples]:
    """Return the tickets that the demo's model learns, and the few that it never sees, which fill its queue."""
    tickets = read_examples(SAMPLE_TICKETS)
    unseen = np.arange(len(tickets.texts)) % UNSEEN_ONE_IN == 0
    return where(tickets, ~unseen), where(tickets, unseen)


def _build(folder: Path) -> Path:
    note(f"Building the demo's model from {BASE}, in {folder}. This takes a few minutes, the first time.")

    from affineur_export.build.recipe import Recipe
    from affineur_export.build.run import build

    learnt, _ = sample_tickets()
    built = build(learnt, folder, recipe=Recipe(base=BASE, upper_layers=UPPER_LAYERS), gpu=False)
    note(f"{summarise(built.bundle)}\n\n{built.summary}")
    return built.bundle.path
