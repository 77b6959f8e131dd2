"""A bundle on labelled texts: fitting its calibration, and judging it on rows that did not fit it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from affineur.arrays import Flags, Floats, Ints
from affineur.bundle import Bundle, Calibration, Manifest, read_bundle, write_manifest
from affineur.calibration import MIN_ROWS, calibrate, temperature_table
from affineur.choices import Depth
from affineur.classifier import Classifier
from affineur.errors import ConflictError, InputError
from affineur.files import read_examples
from affineur.probabilities import weigh
from affineur.scores import Scores
from affineur.targets import encode_labels
from affineur.texts import Columns, Examples, Text, duplicate_key

FOLDS = 5


@dataclass(frozen=True)
class Outcomes:
    """What a bundle said of labelled texts."""

    labels: list[str]
    thresholds: Floats | None
    truth: Ints
    scores: Scores
    probabilities: Floats  # calibrated
    margins: Floats
    flagged: Flags
    cross_fitted: bool


def read_labelled(path: Path, columns: Columns, manifest: Manifest) -> Examples:
    """Read a file as the model's training file was read, with its labels in the model's spelling."""
    multi_label = manifest.task == "multi-label"
    return read_examples(path, columns, labels=manifest.labels, multi_label=multi_label, remembered=manifest.columns)


def distinct(examples: Examples, excluded: Iterable[Text] = ()) -> Examples:
    """Keep the first copy of each text: a repeat is no new evidence."""
    seen, rows = set(map(duplicate_key, excluded)), []
    for row, key in enumerate(map(duplicate_key, examples.texts)):
        if key not in seen:
            seen.add(key)
            rows.append(row)
    return examples.subset(rows)


def calibration_for(
    classifier: Classifier, examples: Examples, target_error: float, excluded: Iterable[Text] = ()
) -> Calibration:
    """Fit a calibration on rows that were drawn at random, less their repeats and the `excluded` texts."""
    unique = distinct(examples, excluded)
    scores, truth = _both_depths(classifier, unique), _truth(classifier, unique)
    fitted = calibrate(scores, truth, classifier.thresholds, classifier.model.exits, target_error)
    return fitted.model_copy(update={"data_hash": _hash(examples) if fitted.rows else None})


def recalibrate(classifier: Classifier, examples: Examples, target_error: float | None = None) -> Bundle:
    """Replace the calibration of the classifier's bundle on disk, and return the new bundle."""
    if (rows := len(distinct(examples).texts)) < MIN_ROWS:
        raise InputError(
            f"Calibration needs at least {MIN_ROWS} different labelled texts, and there are {rows}. "
            "The bundle is unchanged."
        )
    calibration = calibration_for(classifier, examples, target_error or classifier.calibration.target_error)
    bundle = classifier.bundle.with_variant(classifier.model.variant.model_copy(update={"calibration": calibration}))
    if read_bundle(bundle.path).manifest != classifier.manifest:
        raise ConflictError(f"{bundle.path} was replaced while it was being calibrated. Run the command again.")
    write_manifest(bundle)
    return bundle


def outcomes(classifier: Classifier, examples: Examples, depth: Depth = "adaptive") -> Outcomes:
    """Classify labelled texts. The very rows that calibrated the bundle are cross-fitted instead."""
    truth, calibration = _truth(classifier, examples), classifier.calibration
    cross_fitted = calibration.data_hash == _hash(examples)
    scores = _both_depths(classifier, examples) if cross_fitted else {depth: classifier.score(examples.texts, depth)}
    digests = np.array([_digest(text) if cross_fitted else 0 for text in examples.texts], np.uint64)
    folds, first_copies = digests % FOLDS, np.unique(digests, return_index=True)[1]
    probabilities, margins = np.empty(scores[depth].logits.shape), np.empty(len(truth))
    flagged = np.ones(len(truth), bool)
    for fold in np.unique(folds):
        rows = folds == fold
        if cross_fitted:
            fitting = np.intersect1d(np.flatnonzero(~rows), first_copies)
            others = {name: scored[fitting] for name, scored in scores.items()}
            calibration = calibrate(
                others, truth[fitting], classifier.thresholds, classifier.model.exits, calibration.target_error
            )
        part = scores[depth][rows]
        temperatures = temperature_table(calibration.temperatures, classifier.model.layers)[part.layers]
        probabilities[rows], margins[rows] = weigh(part.logits, classifier.thresholds, temperatures)
        if (cut := calibration.review[depth].threshold) is not None:
            flagged[rows] = margins[rows] < cut
    return Outcomes(
        classifier.labels, classifier.thresholds, truth, scores[depth], probabilities, margins, flagged, cross_fitted
    )


def _both_depths(classifier: Classifier, examples: Examples) -> dict[Depth, Scores]:
    full = classifier.score(examples.texts, "full")
    return {"full": full, "adaptive": classifier.score(examples.texts, "adaptive") if classifier.model.exits else full}


def _truth(classifier: Classifier, examples: Examples) -> Ints:
    classifier.require_head()
    return encode_labels(examples.labels, classifier.labels, classifier.thresholds is not None)


def _digest(text: Text) -> int:
    return int.from_bytes(hashlib.blake2b(duplicate_key(text).encode(), digest_size=8).digest())


def _hash(examples: Examples) -> str:
    """One number for a whole set of texts, whatever their order. No single text can be recovered from it."""
    return f"{sum(set(map(_digest, examples.texts))) % 2**64:016x}"
