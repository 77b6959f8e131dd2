"""Train, export, calibrate, compare, promote."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from affineur.annotation.label_list import LabelList
from affineur.annotation.offline import OfflineQueue
from affineur.bundle import Bundle, read_bundle, read_manifest
from affineur.bundle.digests import TextSet
from affineur.console import note
from affineur.errors import ConflictError, InputError
from affineur.evaluation.held_out import where
from affineur.evaluation.summary import summarise
from affineur.files.names import listing
from affineur.types import DEFAULT_BASE, Device, Precision
from affineur_export import export
from affineur_export.checkpoint.history import located, read_record
from affineur_export.retrain.gather import Files, gather
from affineur_export.retrain.performance import Performance, measure
from affineur_export.retrain.promotion import Verdict, judge
from affineur_export.retrain.rows import Rows, for_calibration
from affineur_export.retrain.store import Shelf
from affineur_export.training.train import hold_out, train


@dataclass(frozen=True)
class Recipe:
    """How rows become a bundle."""

    base: str
    freeze: bool = False
    epochs: int | None = None
    seed: int = 0
    precision: Precision | Literal["auto"] = "auto"
    exits: bool = True


def base_of(bundle: Bundle) -> str:
    """Return the encoder that a bundle was trained from, or ask for it."""
    manifest = bundle.manifest
    if manifest.provenance.base:
        return manifest.provenance.base
    if manifest.family == "camembert" and bundle.variant("cpu").stages[-1].layers == 6:  # the default's shape
        return DEFAULT_BASE
    raise InputError(f"{bundle.path} does not record the encoder that it was trained from. Name it once with --base.")


def retrain(
    shelf: Shelf, queue: OfflineQueue, files: Files, recipe: Recipe, device: Device = "cpu", *, force: bool = False
) -> tuple[Verdict, Bundle]:
    """Return the verdict, and the new bundle: at the served path if it passed or was forced, or else beside it.

    The caller holds the shelf's lock.
    """
    current = read_bundle(shelf.served)
    calibration = current.variant(device).calibration
    names = queue.label_list()
    multi_label = current.task.multi_label
    rows = gather(current, calibration, queue, names, files, recipe.base)
    _check(current, names, rows, force)
    _train(shelf, rows, recipe, multi_label, calibration.texts)
    candidate = _export(shelf, current, rows, recipe)
    queue.register(candidate, device)  # so that a server finds this queue, even if the labels have changed
    verdict = _compare(candidate, current, names, rows, device)
    if not (verdict.passed or force):
        return verdict, candidate
    if read_manifest(shelf.served) != current.manifest:
        raise ConflictError(f"{shelf.served} changed during the retraining, and is kept. Run the command again.")
    shelf.promote()
    return verdict, Bundle(shelf.served, candidate.manifest)


def _check(current: Bundle, names: LabelList, rows: Rows, force: bool) -> None:
    """Refuse before training what would be refused after it."""
    taught = {label for each in rows.training.labels for label in each}
    if len(taught) < 2:
        raise InputError(f"Training needs examples of two labels, and there are {len(taught)}. Label more texts.")
    answered = [] if current.manifest.task == "embedding" else names.currents(current.manifest.labels)
    if (lost := [label for label in answered if label not in taught]) and not force:
        raise InputError(
            f"There is no example of {listing(lost, 10)}, which the current model can answer. "
            "Give the file that it was trained on as --train, or drop these labels with --force."
        )
    if not rows.comparison.texts and not force:
        raise InputError(
            "There is no held-out row to compare on: it takes audit labels, or --data with texts that are not trained "
            "on. Label more texts, or promote unchecked with --force."
        )
    if untaught := [label for label in names.labels if label not in taught]:
        note(f"The new model will not know {listing(untaught, 10)}, of which there is no example.")


def _train(shelf: Shelf, rows: Rows, recipe: Recipe, multi_label: bool, calibrated: TextSet) -> None:
    """Train the checkpoint, unless the last one will do. A new one makes the candidate stale."""
    base = Path(recipe.base)
    edited = max((file.stat().st_mtime_ns for file in base.iterdir()), default=0) if base.is_dir() else 0
    key = _key(located(recipe.base), edited, recipe.freeze, recipe.epochs, recipe.seed, multi_label, rows.training)
    if shelf.holds(shelf.checkpoint, key) and not _has_learnt_calibration_rows(shelf, rows, recipe, calibrated):
        note(f"The labels and the options are those that made {shelf.checkpoint}: it is used again.")
        return
    with shelf.making(shelf.checkpoint, key):
        train(
            rows.training,
            recipe.base,
            shelf.checkpoint,
            freeze=recipe.freeze,
            epochs=recipe.epochs,
            multi_label=multi_label,
            seed=recipe.seed,
            reserved=calibrated,
            write_rows=False,
        )


def _has_learnt_calibration_rows(shelf: Shelf, rows: Rows, recipe: Recipe, calibrated: TextSet) -> bool:
    """Say whether the last checkpoint trained on rows that a new training would keep for calibration."""
    split = hold_out(rows.training, recipe.seed, read_record(recipe.base).learnt, calibrated)
    held_out = rows.training.subset(split.held_out).texts
    return bool((calibrated.holds(held_out) & read_record(str(shelf.checkpoint)).learnt.holds(held_out)).any())


def _export(shelf: Shelf, current: Bundle, rows: Rows, recipe: Recipe) -> Bundle:
    """Export the checkpoint as the candidate, unless that is done already."""
    learnt = read_record(str(shelf.checkpoint)).learnt
    data = for_calibration(rows, learnt)
    precision = "fp16" if recipe.precision == "auto" and "cuda" in current.manifest.variants else recipe.precision
    target_error = current.variant("cpu").calibration.target_error
    key = _key(current.weights, data, precision, recipe.exits, target_error)
    if not shelf.holds(shelf.candidate, key):
        options = export.Options(
            data=data if data.texts else None,
            texts=where(rows.training, learnt.holds(rows.training.texts)).texts,
            precision=precision,
            exits=recipe.exits,
            target_error=target_error,
            parent=current,
        )
        with shelf.making(shelf.candidate, key):
            note(summarise(export.export(str(shelf.checkpoint), shelf.candidate, options)))
    return read_bundle(shelf.candidate)


def _key(*ingredients: object) -> str:
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()


def _compare(candidate: Bundle, current: Bundle, names: LabelList, rows: Rows, device: Device) -> Verdict:
    if not rows.comparison.texts:
        return Verdict(False, "There is no held-out row to compare on.")
    target_error = candidate.variant(device).calibration.target_error
    if current.manifest.task != "embedding":
        new, old = measure([candidate, current], names, rows.comparison, device)
        return judge(new, old, "the current one", target_error)
    # A bundle with no head answers nothing, and anything would beat that.
    [new] = measure([candidate], names, rows.comparison, device)
    [(commonest, _)] = Counter(rows.training.labels).most_common(1)
    right = np.array([each == commonest for each in rows.comparison.labels], bool)
    return judge(new, Performance(right, automated=np.zeros_like(right)), "the commonest label", target_error)
