"""Train, export, calibrate, compare, promote."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from affineur.annotation import labels, tasks
from affineur.annotation.label_list import LabelList
from affineur.annotation.queue import Queue
from affineur.arrays import Flags
from affineur.bundle import Bundle, read_bundle
from affineur.choices import Device, Precision
from affineur.classifier import Classifier
from affineur.errors import InputError
from affineur.files import read_examples, write_examples
from affineur.files.names import listing
from affineur.labelled import outcomes, read_labelled
from affineur.progress import note
from affineur.summary import summarise
from affineur.texts import Columns, Examples
from affineur_export import export
from affineur_export.retrain.rows import Rows, divide, for_calibration, renamed
from affineur_export.retrain.shelf import Shelf
from affineur_export.retrain.verdict import Verdict, judge
from affineur_export.train import HELD_OUT_FILE, TRAIN_FILE, train, trained_texts


@dataclass(frozen=True)
class Recipe:
    """How rows become a bundle."""

    base: str
    freeze: bool = False
    epochs: int | None = None
    seed: int = 0
    precision: Precision | Literal["auto"] = "auto"
    exits: bool = True


@dataclass(frozen=True)
class Files:
    train: Path | None = None  # what the current model was trained on
    data: Path | None = None  # to compare on, in place of the audit labels
    columns: Columns = Columns()


def retrain(
    current: Bundle, queue: Queue, files: Files, recipe: Recipe, device: Device = "cpu", *, force: bool = False
) -> tuple[Verdict, Bundle]:
    """Return the verdict, and the new bundle: at the served path if it passed or was forced, or else beside it."""
    shelf = Shelf(current.path)
    with shelf.locked():
        with queue.reading() as turn:
            names, multi_label = turn.labels, turn.state.multi_label
        rows = _gather(current, queue, names, files, recipe.base, device)
        _check(current, names, rows, force)
        if shelf.holds(key := _fingerprint(current, recipe, rows)):
            note(f"Nothing has changed since {shelf.candidate} was made: it is used again.")
        else:
            with shelf.making(key):
                note(summarise(_make(shelf, current, rows, recipe, multi_label)))
        candidate = read_bundle(shelf.candidate)
        with queue.writing() as turn:  # so that a server finds this queue, even if the labels have changed
            tasks.register(turn, candidate, device)
        verdict = _compare(candidate, current, names, rows, device)
        if not (verdict.passed or force):
            return verdict, candidate
        shelf.promote()
    return verdict, Bundle(shelf.served, candidate.manifest)


def _gather(current: Bundle, queue: Queue, names: LabelList, files: Files, base: str, device: Device) -> Rows:
    manifest = current.manifest
    widened = manifest.model_copy(update={"labels": names.names})
    original = read_labelled(files.train, files.columns, widened) if files.train else Examples([], [], manifest.columns)
    test = read_labelled(files.data, files.columns, widened) if files.data else None
    if test and _calibrated_on(current, test, device):
        raise InputError(f"{files.data} calibrated the current bundle. Compare on rows that neither model has met.")
    seen = trained_texts(base)
    active, audit = labels.examples(queue, "active"), labels.examples(queue, "audit")
    rows = divide(renamed(original, names), active, audit, test and renamed(test, names), seen)
    note(
        f"To train: {len(active.texts):,} labels of the queue, and {len(rows.training.texts) - len(active.texts):,} "
        f"rows of --train. To calibrate: {len(rows.calibration.texts):,} audit labels. "
        f"To compare: {len(rows.comparison.texts):,} {'rows of --data' if test else 'audit labels'}."
    )
    return rows


def _calibrated_on(bundle: Bundle, examples: Examples, device: Device) -> bool:
    calibration, found = bundle.variant(device).calibration, {label for each in examples.labels for label in each}
    if not calibration.data_hash or not found.issubset(bundle.manifest.labels):
        return False
    with Classifier(bundle, device) as classifier:
        return outcomes(classifier, examples).cross_fitted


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


def _fingerprint(current: Bundle, recipe: Recipe, rows: Rows) -> str:
    base = Path(recipe.base)
    edited = max((file.stat().st_mtime_ns for file in base.iterdir()), default=0) if base.is_dir() else 0
    return hashlib.sha256(repr((current.version, recipe, edited, rows.training, rows.calibration)).encode()).hexdigest()


def _make(shelf: Shelf, current: Bundle, rows: Rows, recipe: Recipe, multi_label: bool) -> Bundle:
    folder = shelf.checkpoint
    train(
        rows.training,
        recipe.base,
        folder,
        freeze=recipe.freeze,
        epochs=recipe.epochs,
        multi_label=multi_label,
        seed=recipe.seed,
    )
    held_out = read_examples(
        folder / HELD_OUT_FILE,
        labels=sorted({label for each in rows.training.labels for label in each}),
        multi_label=multi_label,
        remembered=rows.training.columns,
    )
    data, calibration = folder / "calibration.jsonl", for_calibration(rows, held_out)
    write_examples(data, calibration)
    options = export.Options(
        data=data if calibration.texts else None,
        texts=folder / TRAIN_FILE,
        precision="fp16" if recipe.precision == "auto" and "cuda" in current.manifest.variants else recipe.precision,
        exits=recipe.exits,
        target_error=current.variant("cpu").calibration.target_error,
    )
    return export.export(str(folder), shelf.candidate, options)


def _compare(candidate: Bundle, current: Bundle, names: LabelList, rows: Rows, device: Device) -> Verdict:
    new = _right(candidate, names, rows.comparison, device)
    if current.manifest.task != "embedding":
        return judge(new, _right(current, names, rows.comparison, device), "the current one")
    # A bundle with no head answers nothing, and anything would beat that.
    [(commonest, _)] = Counter(rows.training.labels).most_common(1)
    return judge(new, np.array([each == commonest for each in rows.comparison.labels], bool), "the commonest label")


def _right(bundle: Bundle, names: LabelList, examples: Examples, device: Device) -> Flags:
    """Judge the answers as they are served, early exits included, under the labels' present names."""
    with Classifier(bundle, device) as classifier:
        said = [[each.label] if each.labels is None else each.labels for each in classifier.classify(examples.texts)]
    return np.array([tuple(names.currents(a)) == truth for a, truth in zip(said, examples.labels, strict=True)], bool)
