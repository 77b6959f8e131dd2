"""A bundle on labelled texts: fitting its calibration, and judging it on rows that did not fit it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from affineur.bundle import Bundle, Calibration, Manifest, Source, read_manifest, write_manifest
from affineur.bundle.digests import TextSet, folded_digest
from affineur.classifier import Classifier
from affineur.engine.postprocess import Postprocessor
from affineur.engine.scores import Scores
from affineur.errors import ConflictError, InputError
from affineur.evaluation.calibration import MIN_ROWS, calibrate, postprocessor_with, stage_temperatures, uncalibrated
from affineur.files import read_examples
from affineur.tasks import Task, make_task
from affineur.types import Columns, Depth, Examples, Flags, Floats, Ints, Text, duplicate_key

FOLDS = 5


@dataclass(frozen=True)
class Outcomes:
    """What a bundle said of labelled texts. Each array has one row for each text.

    Attributes:
        task: The bundle's task.
        truth: The true labels, as `Task.encode` gives them.
        scores: The model's raw outputs.
        probabilities: The calibrated probabilities.
        margins: The margins, as they are served.
        flagged: Which texts need review, as they are served.
        learnt: Which texts trained the model.
        calibrating: Which texts fitted its calibration.
        cross_fitted: Whether the probabilities of all those come from temperatures that other texts fitted.
    """

    task: Task
    truth: Ints
    scores: Scores
    probabilities: Floats
    margins: Floats
    flagged: Flags
    learnt: Flags
    calibrating: Flags
    cross_fitted: bool


def read_labelled(path: Path, columns: Columns, manifest: Manifest) -> Examples:
    """Read a file as the model's training file was read, with its labels in the model's spelling."""
    multi_label = make_task(manifest.task, manifest.labels).multi_label
    return read_examples(path, columns, labels=manifest.labels, multi_label=multi_label, remembered=manifest.columns)


def source_of(path: Path, examples: Examples) -> Source | None:
    """Return where to find a file's rows again. A pipe cannot be read twice."""
    return Source(path=str(path.resolve()), columns=examples.columns) if path.is_file() else None


def distinct(examples: Examples, excluded: Iterable[Text] = ()) -> Examples:
    """Keep the first copy of each text that is not `excluded`: a repeat is no new evidence."""
    seen = set(map(duplicate_key, excluded))
    rows = []
    for row, key in enumerate(map(duplicate_key, examples.texts)):
        if key not in seen:
            seen.add(key)
            rows.append(row)
    return examples.subset(rows)


def where(examples: Examples, kept: Flags) -> Examples:
    """Keep the rows whose flag is set."""
    return examples.subset(np.flatnonzero(kept).tolist())


def unseen(examples: Examples, learnt: TextSet) -> Examples:
    """Keep the first copy of each text that did not train the model."""
    return distinct(where(examples, ~learnt.holds(examples.texts)))


def calibration_for(
    classifier: Classifier, examples: Examples, target_error: float, source: Source | None = None
) -> Calibration:
    """Fit a calibration on rows that were drawn at random, less their repeats and the model's training texts.

    With too few rows, it flags every text. `source` is stored with it, so that `retrain` finds the rows again.
    """
    fitting = unseen(examples, classifier.manifest.provenance.learnt)
    if len(fitting.texts) < MIN_ROWS:
        calibration = uncalibrated(len(fitting.texts), target_error)
    else:
        truth = _truth(classifier, fitting)
        scores = _score_at_both_depths(classifier, fitting.texts)
        calibration = calibrate(classifier.task, classifier.model.variant, scores, truth, target_error)
    return calibration.model_copy(update={"texts": TextSet.of(fitting.texts), "source": source})


def recalibrate(
    classifier: Classifier, examples: Examples, target_error: float | None = None, source: Source | None = None
) -> Bundle:
    """Replace the calibration of the classifier's bundle on disk, and return the new bundle.

    Without a `target_error`, the bundle keeps its own. Too few rows are an `InputError`.
    """
    rows = len(unseen(examples, classifier.manifest.provenance.learnt).texts)
    if rows < MIN_ROWS:
        raise InputError(
            f"Calibration needs at least {MIN_ROWS} different labelled texts that did not train the model, and there "
            f"{'is' if rows == 1 else 'are'} {rows}. The bundle is unchanged."
        )
    calibration = calibration_for(classifier, examples, target_error or classifier.calibration.target_error, source)
    variant = classifier.model.variant.model_copy(update={"calibration": calibration})
    bundle = classifier.bundle.with_variant(variant)
    if read_manifest(bundle.path) != classifier.manifest:
        raise ConflictError(f"{bundle.path} was replaced while it was being calibrated. Run the command again.")
    write_manifest(bundle)
    return bundle


def calibrated_on(calibration: Calibration, texts: list[Text]) -> Flags:
    """Say which of these texts fitted a calibration. Format 1 only recognises all of them together."""
    if calibration.data_hash:
        total = sum(set(map(folded_digest, texts))) % 2**64
        return np.full(len(texts), f"{total:016x}" == calibration.data_hash)
    return calibration.texts.holds(texts)


def outcomes(classifier: Classifier, examples: Examples, depth: Depth = "adaptive") -> Outcomes:
    """Classify labelled texts as they are served. Those that calibrated the bundle get cross-fitted probabilities."""
    texts = examples.texts
    truth = _truth(classifier, examples)
    calibrating = calibrated_on(classifier.calibration, texts) & classifier.calibrated
    if calibrating.any():
        scores = _score_at_both_depths(classifier, texts)
    else:
        scores = {depth: classifier.score(texts, depth, guarded=False)}
    probabilities, margins = classifier.postprocessor.calibrate(scores[depth])
    reasons = classifier.postprocessor.review.reasons(scores[depth], probabilities, margins)
    cross_fitted = np.zeros(len(texts), bool)
    for rows, postprocessor in _folds(classifier, scores, truth, calibrating):
        probabilities[rows], _ = postprocessor.calibrate(scores[depth][rows])
        cross_fitted |= rows
    return Outcomes(
        task=classifier.task,
        truth=truth,
        scores=scores[depth],
        probabilities=probabilities,
        margins=margins,
        flagged=np.asarray(reasons.any(1)),
        learnt=classifier.bundle.has_learnt(texts),
        calibrating=calibrating,
        cross_fitted=bool(calibrating.any() and cross_fitted[calibrating].all()),
    )


def _folds(
    classifier: Classifier, scores: dict[Depth, Scores], truth: Ints, calibrating: Flags
) -> Iterator[tuple[Flags, Postprocessor]]:
    """Yield the calibrating rows of each fold, with a postprocessor whose temperatures the other folds fitted."""
    if not calibrating.any():
        return
    variant = classifier.model.variant
    texts = list(scores["full"].texts)
    digests = np.array([folded_digest(text) for text in texts], np.uint64)
    folds = digests % FOLDS  # the copies of a text share a fold
    _, first_copies = np.unique(digests, return_index=True)
    usable = np.intersect1d(first_copies, np.flatnonzero(~classifier.bundle.has_learnt(texts)))
    for fold in np.unique(folds[calibrating]):
        fitting = usable[folds[usable] != fold]
        if len(fitting) < MIN_ROWS:
            continue
        fitting_scores = {depth: all_rows[fitting] for depth, all_rows in scores.items()}
        stage_ids = list(variant.answering_stages)
        temperatures = stage_temperatures(classifier.task, stage_ids, fitting_scores, truth[fitting])
        yield calibrating & (folds == fold), postprocessor_with(temperatures, classifier.task, variant)


def _score_at_both_depths(classifier: Classifier, texts: list[Text]) -> dict[Depth, Scores]:
    full = classifier.score(texts, "full")
    adaptive = classifier.score(texts, "adaptive", guarded=False) if classifier.model.exits else full
    return {"full": full, "adaptive": adaptive}


def _truth(classifier: Classifier, examples: Examples) -> Ints:
    classifier.task.require_head()
    return classifier.task.encode(examples.labels)
