"""Train, export, calibrate, compare, promote."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from affineur.annotation.label_list import LabelList
from affineur.annotation.offline import OfflineQueue
from affineur.bundle import Bundle, Calibration, read_bundle, read_manifest
from affineur.console import listing, note, plural
from affineur.errors import ConflictError, InputError
from affineur.evaluation.calibration import ReviewSettings
from affineur.evaluation.summary import summarise
from affineur.types import DEFAULT_BASE, DEFAULT_NONE_LABEL, Device, Text
from affineur_export import export
from affineur_export.build.blending import train_blend
from affineur_export.build.recipe import Recipe
from affineur_export.build.run import DISTILLATION_TOKENS, with_unlabelled
from affineur_export.checkpoint.history import located, read_record
from affineur_export.retrain.gather import Files, gather, gather_unlabelled
from affineur_export.retrain.performance import Performance, measure
from affineur_export.retrain.promotion import PromotionDecision, decide_promotion
from affineur_export.retrain.rows import Partition, for_calibration
from affineur_export.retrain.store import BundleStore
from affineur_export.verify.precision import PrecisionChoice


@dataclass(frozen=True)
class Speedups:
    """The options of `export` that a retraining takes."""

    precision: PrecisionChoice = "auto"
    exits: bool = True


def cleans_by_default(bundle: Bundle) -> bool:
    """Say whether a bundle's successor should clean e-mails: it does, unless that was turned off in this one."""
    return bool(bundle.manifest.cleaning) or bundle.manifest.format == 1


def base_of(bundle: Bundle) -> str:
    """Return the encoder that a bundle was trained from, or ask for it."""
    manifest = bundle.manifest
    if manifest.provenance.base:
        return manifest.provenance.base
    if manifest.family == "camembert" and bundle.variant("cpu").stages[-1].layers == 6:  # the default's shape
        return DEFAULT_BASE
    raise InputError(f"{bundle.path} does not record the encoder that it was trained from. Name it once with --base.")


def retrain(
    store: BundleStore,
    queue: OfflineQueue,
    files: Files,
    recipe: Recipe,
    speedups: Speedups,
    device: Device = "cpu",
    *,
    force: bool = False,
) -> tuple[PromotionDecision, Bundle]:
    """Train and export a new bundle, compare it with the served one, and return the decision and the new bundle.

    The new bundle is at the served path if it passed or was forced, and is the store's candidate otherwise.
    The task, the off-topic label and the windows replace the recipe's. The caller holds the store's lock.
    """
    current = read_bundle(store.served)
    calibration = current.variant(device).calibration
    label_list = queue.label_list()
    none_label = label_list.current(calibration.none_label or DEFAULT_NONE_LABEL)
    rows = gather(current, calibration, queue, label_list, files, recipe.base, none_label, recipe.cleaning)
    _require_enough_labels(current, label_list, rows, force)
    unlabelled = gather_unlabelled(current, queue, files, rows, recipe.seed)
    has_off_topic = rows.training.off_topic(none_label).any()
    recipe = replace(
        recipe,
        multi_label=label_list.multi_label,
        none_label=none_label if has_off_topic else None,
        windows=current.manifest.windows if current.manifest.format > 1 and current.task.has_head else None,
    )
    _train(store, rows, unlabelled, recipe, files)
    settings = ReviewSettings(calibration.target_error, none_label, _sensitive(calibration, label_list, rows))
    candidate = _export(store, current, rows, unlabelled, speedups, settings)
    queue.register(candidate, device)  # so that a server finds this queue, even if the labels have changed
    decision = _compare(candidate, current, label_list, rows, device)
    if not (decision.passed or force):
        return decision, candidate
    if read_manifest(store.served) != current.manifest:
        raise ConflictError(f"{store.served} changed during the retraining, and is kept. Run the command again.")
    store.promote()
    return decision, Bundle(store.served, candidate.manifest)


def _require_enough_labels(current: Bundle, label_list: LabelList, rows: Partition, force: bool) -> None:
    """Refuse before training what would be refused after it."""
    trainable = rows.trainable
    if len(trainable) < 2:
        raise InputError(
            f"Training needs examples of two labels, and has examples of {plural(len(trainable), 'label')}. "
            "Label more texts."
        )
    answered = label_list.currents(current.task.labels) if current.task.has_head else []
    lost = [label for label in answered if label not in {*trainable, rows.none_label}]
    if lost and not force:
        raise InputError(
            f"There is no example of {listing(lost, 10)}, which the current model can answer. "
            "Give the file that it was trained on as --train, or drop these labels with --force."
        )
    if not rows.can_compare and not force:
        raise InputError(
            "There is no held-out row to compare on: it takes audit labels, or --data with texts that are not trained "
            "on. Label more texts, or promote unchecked with --force."
        )
    if without_example := [label for label in label_list.labels if label not in {*trainable, rows.none_label}]:
        note(f"The new model will not know {listing(without_example, 10)}, of which there is no example.")


def _train(store: BundleStore, rows: Partition, unlabelled: list[Text], recipe: Recipe, files: Files) -> None:
    """Train the checkpoint, unless the last one will do. A new one makes the candidate stale."""
    base = Path(recipe.base)
    edited = max((file.stat().st_mtime_ns for file in base.iterdir()), default=0) if base.is_dir() else 0
    key = _key(replace(recipe, base=located(recipe.base)), edited, rows.training, files.unlabelled)  # not the pool
    if store.holds(store.checkpoint, key):
        note(f"The labels and the options have not changed, so the model in {store.checkpoint} is used again.")
        return
    with store.making(store.checkpoint, key):
        train_blend(rows.training, unlabelled, store.checkpoint, recipe)


def _sensitive(calibration: Calibration, label_list: LabelList, rows: Partition) -> tuple[str, ...]:
    """Return the current bundle's sensitive labels under their present names, less any that the new model lacks."""
    renamed = label_list.currents(ReviewSettings.of(calibration).sensitive)
    return tuple(label for label in renamed if label in rows.trainable)


def _export(
    store: BundleStore,
    current: Bundle,
    rows: Partition,
    unlabelled: list[Text],
    speedups: Speedups,
    settings: ReviewSettings,
) -> Bundle:
    """Export the checkpoint as the candidate, unless that is done already."""
    learnt = read_record(str(store.checkpoint)).learnt
    data = for_calibration(rows, learnt)
    precision = speedups.precision
    if precision == "auto" and "cpu" not in current.manifest.variants:
        precision = "fp16"
    key = _key(current.weights, data, precision, speedups.exits, settings)
    if not store.holds(store.candidate, key):
        options = export.Options(
            data=data if data.texts else None,
            texts=with_unlabelled(rows.training, unlabelled),
            precision=precision,
            gpu=current.manifest.runs_on_gpu,
            exits=speedups.exits,
            distillation_tokens=DISTILLATION_TOKENS,
            target_error=settings.target_error,
            none_label=settings.none_label,
            sensitive=settings.sensitive,
            parent=current,
        )
        with store.making(store.candidate, key):
            candidate = export.export(str(store.checkpoint), store.candidate, options)
        note(summarise(candidate))
    return read_bundle(store.candidate)


def _key(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def _compare(
    candidate: Bundle, current: Bundle, label_list: LabelList, rows: Partition, device: Device
) -> PromotionDecision:
    if not rows.can_compare:
        return PromotionDecision(False, "There is no held-out row to compare on.")
    target_error = candidate.variant(device).calibration.target_error
    if current.task.has_head:
        new, old = measure([candidate, current], label_list, rows.comparison, rows.none_label, device)
        return decide_promotion(new, old, "the current one", target_error)
    # A bundle with no head answers nothing, and anything would beat that.
    [new] = measure([candidate], label_list, rows.comparison, rows.none_label, device)
    [(commonest, _)] = Counter(rows.training.on_topic(rows.none_label).labels).most_common(1)
    correct = np.array([labels == commonest for labels in rows.comparison.on_topic(rows.none_label).labels], bool)
    baseline = Performance(correct, automated=np.zeros_like(correct))
    return decide_promotion(new, baseline, "the commonest label", target_error)
