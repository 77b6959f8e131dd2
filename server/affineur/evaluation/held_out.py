"""A bundle on labelled texts: fitting its calibration, and judging it on rows that did not fit it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from affineur.bundle import Bundle, Calibration, Manifest, Source, read_manifest, temperature_table, write_manifest
from affineur.bundle.digests import TextSet, digest
from affineur.classifier import Classifier
from affineur.engine.scores import Scores
from affineur.errors import ConflictError, InputError
from affineur.evaluation.calibration import MIN_ROWS, calibrate, uncalibrated
from affineur.files import read_examples
from affineur.tasks import Task
from affineur.types import DEFAULT_TARGET_ERROR, Columns, Depth, Examples, Flags, Floats, Ints, Text, duplicate_key

FOLDS = 5


@dataclass(frozen=True)
class Outcomes:
    """What a bundle said of labelled texts."""

    task: Task
    truth: Ints
    scores: Scores
    probabilities: Floats  # calibrated
    margins: Floats
    flagged: Flags  # as they are served
    learnt: Flags  # the texts that trained the model
    calibrating: Flags  # the texts that fitted its calibration
    cross_fitted: bool  # whether the probabilities of those come from other texts' temperatures


def read_labelled(path: Path, columns: Columns, manifest: Manifest) -> Examples:
    """Read a file as the model's training file was read, with its labels in the model's spelling."""
    multi_label = manifest.task == "multi-label"
    return read_examples(path, columns, labels=manifest.labels, multi_label=multi_label, remembered=manifest.columns)


def source_of(path: Path, examples: Examples) -> Source | None:
    """Return where to find a file's rows again. A pipe cannot be read twice."""
    return Source(path=str(path.resolve()), columns=examples.columns) if path.is_file() else None


def distinct(examples: Examples, excluded: Iterable[Text] = ()) -> Examples:
    """Keep the first copy of each text: a repeat is no new evidence."""
    seen, rows = set(map(duplicate_key, excluded)), []
    for row, key in enumerate(map(duplicate_key, examples.texts)):
        if key not in seen:
            seen.add(key)
            rows.append(row)
    return examples.subset(rows)


def where(examples: Examples, kept: Flags) -> Examples:
    return examples.subset(np.flatnonzero(kept).tolist())


def unseen(examples: Examples, learnt: TextSet) -> Examples:
    """Keep the first copy of each text that did not train the model."""
    return distinct(where(examples, ~learnt.holds(examples.texts)))


def calibration_for(
    classifier: Classifier, examples: Examples, target_error: float, source: Source | None = None
) -> Calibration:
    """Fit a calibration on rows that were drawn at random, less their repeats and the model's training texts."""
    fitting = unseen(examples, classifier.manifest.provenance.learnt)
    if len(fitting.texts) < MIN_ROWS:
        calibration = uncalibrated(len(fitting.texts), target_error)
    else:
        scores, truth = _both_depths(classifier, fitting), _truth(classifier, fitting)
        calibration = calibrate(classifier.task, _stage_ids(classifier), scores, truth, target_error)
    return calibration.model_copy(update={"texts": TextSet.of(fitting.texts), "source": source})


def recalibrate(
    classifier: Classifier, examples: Examples, target_error: float | None = None, source: Source | None = None
) -> Bundle:
    """Replace the calibration of the classifier's bundle on disk, and return the new bundle."""
    rows = len(unseen(examples, classifier.manifest.provenance.learnt).texts)
    if rows < MIN_ROWS:
        raise InputError(
            f"Calibration needs at least {MIN_ROWS} different labelled texts that did not train the model, and there "
            f"are {rows}. The bundle is unchanged."
        )
    calibration = calibration_for(classifier, examples, target_error or classifier.calibration.target_error, source)
    bundle = classifier.bundle.with_variant(classifier.model.variant.model_copy(update={"calibration": calibration}))
    if read_manifest(bundle.path) != classifier.manifest:
        raise ConflictError(f"{bundle.path} was replaced while it was being calibrated. Run the command again.")
    write_manifest(bundle)
    return bundle


def calibrated_on(calibration: Calibration, texts: list[Text]) -> Flags:
    """Say which of these texts fitted a calibration. Format 1 only recognises all of them together."""
    if calibration.data_hash:
        total = sum(set(map(digest, texts))) % 2**64
        return np.full(len(texts), f"{total:016x}" == calibration.data_hash)
    return calibration.texts.holds(texts)


def outcomes(classifier: Classifier, examples: Examples, depth: Depth = "adaptive") -> Outcomes:
    """Classify labelled texts as they are served. Those that calibrated the bundle get cross-fitted probabilities."""
    truth = _truth(classifier, examples)
    calibrating = calibrated_on(classifier.calibration, examples.texts) & classifier.calibrated
    scores = (
        _both_depths(classifier, examples)
        if calibrating.any()
        else {depth: classifier.score(examples.texts, depth, guarded=False)}
    )
    probabilities, margins = classifier.postprocessor.calibrate(scores[depth])
    flagged = classifier.postprocessor.needs_review(scores[depth], margins)
    cross_fitted = np.zeros(len(truth), bool)
    for rows, temperatures in _fold_temperatures(classifier, examples.texts, scores, truth, calibrating):
        part = scores[depth][rows]
        probabilities[rows] = classifier.task.probabilities(part.logits, temperatures[part.stages])
        cross_fitted |= rows
    return Outcomes(
        task=classifier.task,
        truth=truth,
        scores=scores[depth],
        probabilities=probabilities,
        margins=margins,
        flagged=flagged,
        learnt=classifier.bundle.has_learnt(examples.texts),
        calibrating=calibrating,
        cross_fitted=bool(calibrating.any() and cross_fitted[calibrating].all()),
    )


def _fold_temperatures(
    classifier: Classifier, texts: list[Text], scores: dict[Depth, Scores], truth: Ints, calibrating: Flags
) -> Iterator[tuple[Flags, Floats]]:
    """Yield the calibrating rows of each fold, with a table of temperatures that is fitted on the other folds."""
    if not calibrating.any():
        return
    digests = np.array([digest(text) for text in texts], np.uint64)
    folds = digests % FOLDS
    first_copies = np.unique(digests, return_index=True)[1]
    usable = np.intersect1d(first_copies, np.flatnonzero(~classifier.bundle.has_learnt(texts)))
    for fold in np.unique(folds[calibrating]):
        fitting = usable[folds[usable] != fold]
        others = {depth: scored[fitting] for depth, scored in scores.items()}
        fitted = calibrate(classifier.task, _stage_ids(classifier), others, truth[fitting], DEFAULT_TARGET_ERROR)
        if fitted.temperatures:
            yield calibrating & (folds == fold), temperature_table(fitted.temperatures, _stage_ids(classifier))


def _stage_ids(classifier: Classifier) -> list[str]:
    return list(classifier.model.variant.answering_stages)


def _both_depths(classifier: Classifier, examples: Examples) -> dict[Depth, Scores]:
    full = classifier.score(examples.texts, "full")
    return {
        "full": full,
        "adaptive": classifier.score(examples.texts, "adaptive", guarded=False) if classifier.model.exits else full,
    }


def _truth(classifier: Classifier, examples: Examples) -> Ints:
    classifier.task.require_head()
    return classifier.task.encode(examples.labels)
