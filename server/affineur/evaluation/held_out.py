"""A bundle on labelled texts: fitting its calibration, and judging it on rows that did not fit it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from affineur.bundle import Calibration, Manifest, Source
from affineur.bundle.digests import TextSet, folded_digest
from affineur.classifier import Classifier
from affineur.engine.postprocess import Postprocessor
from affineur.engine.scores import Scores
from affineur.evaluation.calibration import (
    MIN_ROWS,
    ReviewSettings,
    calibrate,
    postprocessor_with,
    stage_temperatures,
    uncalibrated,
)
from affineur.files import read_examples
from affineur.tasks import Task, make_task, on_topic
from affineur.text.cleaning import cleaned
from affineur.types import Columns, Depth, Examples, Flags, Floats, Ints, Text, duplicate_key

FOLDS = 5


@dataclass(frozen=True)
class Outcomes:
    """What a bundle said of labelled texts. Each array has one row for each text.

    Attributes:
        task: The bundle's task.
        truth: The true labels, as `Task.encode` gives them. Some texts may be off topic.
        scores: The model's raw outputs.
        probabilities: The calibrated probabilities.
        margins: The margins, as they are served.
        reasons: Why each text needs review, as it is served: [texts, reasons].
        novelty: How far each text's novelty is above the threshold of the stage that answered, if there is one.
        learnt: Which texts trained the model.
        calibrating: Which texts fitted its calibration.
        cross_fitted: Whether the probabilities of all those come from temperatures that other texts fitted.
    """

    task: Task
    truth: Ints
    scores: Scores
    probabilities: Floats
    margins: Floats
    reasons: Flags
    novelty: Floats | None
    learnt: Flags
    calibrating: Flags
    cross_fitted: bool

    @property
    def flagged(self) -> Flags:
        """Which texts need review."""
        return np.asarray(self.reasons.any(1))


def read_labelled(path: Path, columns: Columns, manifest: Manifest, none_label: str | None = None) -> Examples:
    """Read a file as the model's training file was read, with its labels in the model's spelling.

    Its off-topic rows have `none_label`.
    """
    multi_label = make_task(manifest.task, manifest.labels).multi_label
    labels = list(dict.fromkeys([*manifest.labels, none_label])) if none_label else manifest.labels
    return read_examples(path, columns, labels=labels, multi_label=multi_label, remembered=manifest.columns)


def source_of(path: Path, examples: Examples) -> Source | None:
    """Return where to find a file's rows again. A pipe cannot be read twice."""
    return Source(path=str(path.resolve()), columns=examples.columns) if path.is_file() or path.is_dir() else None


def distinct(examples: Examples, excluded: Iterable[Text] = (), cleaning: int = 0) -> Examples:
    """Keep the first copy of each text that is not `excluded`: a repeat is no new evidence.

    Texts are compared as this version of `cleaning` leaves them.
    """
    seen = {duplicate_key(cleaned(text, cleaning)) for text in excluded}
    rows = []
    for row, text in enumerate(examples.texts):
        key = duplicate_key(cleaned(text, cleaning))
        if key not in seen:
            seen.add(key)
            rows.append(row)
    return examples.subset(rows)


def where(examples: Examples, kept: Flags) -> Examples:
    """Keep the rows whose flag is set."""
    return examples.subset(np.flatnonzero(kept).tolist())


def copies_by_text(texts: Sequence[Text], cleaning: int) -> list[list[int]]:
    """Return the row numbers of each distinct text. They are compared as this version of `cleaning` leaves them."""
    copies: dict[str, list[int]] = defaultdict(list)
    for row, text in enumerate(texts):
        copies[duplicate_key(cleaned(text, cleaning))].append(row)
    return list(copies.values())


def among(learnt: TextSet, texts: Sequence[Text], cleaning: int) -> Flags:
    """Say which texts are among those that a model learnt, as they came or once they are cleaned."""
    return learnt.holds(texts) | learnt.holds(cleaned(text, cleaning) for text in texts)


def random_rows(examples: Examples) -> Examples:
    """Keep the rows that no queue chose."""
    return where(examples, ~TextSet.of(examples.chosen).holds(examples.texts)) if examples.chosen else examples


def unseen(examples: Examples, learnt: TextSet, cleaning: int = 0) -> Examples:
    """Keep the rows that may judge a model: the first copy of each text that did not train it, and no queue chose."""
    examples = random_rows(examples)
    return distinct(where(examples, ~among(learnt, examples.texts, cleaning)), cleaning=cleaning)


def calibration_for(
    classifier: Classifier, examples: Examples, settings: ReviewSettings, source: Source | None = None
) -> Calibration:
    """Fit a calibration on rows that were drawn at random, less those that `unseen` drops.

    With too few rows, it flags every text. `source` is stored with it, so that `retrain` finds the rows again.
    """
    fitting = unseen_by(classifier, examples)
    truth = classifier.task.encode(fitting.labels, settings.none_label)
    rows = int(on_topic(truth).sum())
    if rows < MIN_ROWS:
        calibration = uncalibrated(rows, settings)
    else:
        scores = score_at_both_depths(classifier, fitting.texts)
        calibration = calibrate(classifier.task, classifier.model.variant, scores, truth, settings)
    return calibration.model_copy(update={"texts": TextSet.of(fitting.texts), "source": source})


def calibrated_on(calibration: Calibration, texts: list[Text]) -> Flags:
    """Say which of these texts fitted a calibration. Format 1 only recognises all of them together."""
    if calibration.data_hash:
        total = sum(set(map(folded_digest, texts))) % 2**64
        return np.full(len(texts), f"{total:016x}" == calibration.data_hash)
    return calibration.texts.holds(texts)


def outcomes(
    classifier: Classifier, examples: Examples, depth: Depth = "adaptive", none_label: str | None = None
) -> Outcomes:
    """Classify labelled texts as they are served. Those that calibrated the bundle get cross-fitted probabilities.

    Off-topic texts have `none_label`, which by default is the bundle's.
    """
    classifier.task.require_head()
    texts = examples.texts
    truth = classifier.task.encode(examples.labels, none_label or classifier.calibration.none_label)
    learnt = among(classifier.manifest.provenance.learnt, texts, classifier.manifest.cleaning)
    calibrating = calibrated_on(classifier.calibration, texts) & classifier.calibrated
    if calibrating.any():
        scores = score_at_both_depths(classifier, texts)
    else:
        scores = {depth: classifier.score(texts, depth, guarded=False)}
    probabilities, margins = classifier.postprocessor.calibrate(scores[depth])
    reasons = classifier.postprocessor.review.reasons(scores[depth], probabilities, margins)
    cross_fitted = np.zeros(len(texts), bool)
    for rows, postprocessor in _folds(classifier, scores, truth, calibrating, may_fit=~learnt & on_topic(truth)):
        probabilities[rows], _ = postprocessor.calibrate(scores[depth][rows])
        cross_fitted |= rows
    return Outcomes(
        task=classifier.task,
        truth=truth,
        scores=scores[depth],
        probabilities=probabilities,
        margins=margins,
        reasons=reasons,
        novelty=_excess_novelty(classifier, scores[depth]),
        learnt=learnt,
        calibrating=calibrating,
        cross_fitted=bool(calibrating.any() and cross_fitted[calibrating].all()),
    )


def _excess_novelty(classifier: Classifier, scores: Scores) -> Floats | None:
    if scores.novelty is None or classifier.calibration.novelty_threshold is None:
        return None
    return scores.novelty - classifier.model.variant.novelty_thresholds[scores.answered_by]


def _folds(
    classifier: Classifier, scores: dict[Depth, Scores], truth: Ints, calibrating: Flags, may_fit: Flags
) -> Iterator[tuple[Flags, Postprocessor]]:
    """Yield the calibrating rows of each fold, with a postprocessor whose temperatures the other folds fitted."""
    if not calibrating.any():
        return
    variant = classifier.model.variant
    texts = list(scores["full"].texts)
    digests = np.array([folded_digest(text) for text in texts], np.uint64)
    folds = digests % FOLDS  # the copies of a text share a fold
    _, first_copies = np.unique(digests, return_index=True)
    usable = np.intersect1d(first_copies, np.flatnonzero(may_fit))
    for fold in np.unique(folds[calibrating]):
        fitting = usable[folds[usable] != fold]
        if len(fitting) < MIN_ROWS:
            continue
        fitting_scores = {depth: all_rows[fitting] for depth, all_rows in scores.items()}
        stage_ids = list(variant.answering_stages)
        temperatures = stage_temperatures(classifier.task, stage_ids, fitting_scores, truth[fitting])
        yield calibrating & (folds == fold), postprocessor_with(temperatures, classifier.task, variant)


def score_at_both_depths(classifier: Classifier, texts: list[Text]) -> dict[Depth, Scores]:
    """Return what a calibration is fitted on. The guard stays out of it."""
    full = classifier.score(texts, "full")
    adaptive = classifier.score(texts, "adaptive", guarded=False) if classifier.model.exits else full
    return {"full": full, "adaptive": adaptive}


def unseen_by(classifier: Classifier, examples: Examples) -> Examples:
    """Do as `unseen`, for the classifier's model."""
    return unseen(examples, classifier.manifest.provenance.learnt, classifier.manifest.cleaning)
