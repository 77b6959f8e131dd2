"""Reading the texts of a retraining, from the queue and from files."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from affineur.annotation.label_list import LabelList
from affineur.annotation.offline import OfflineQueue
from affineur.bundle import Bundle, Calibration, Manifest
from affineur.bundle.digests import TextSet
from affineur.console import note, plural
from affineur.errors import InputError
from affineur.evaluation.held_out import calibrated_on, read_labelled, where
from affineur.files import read_texts
from affineur.types import Columns, Examples, Text
from affineur_export.build.run import sample
from affineur_export.checkpoint.history import read_record
from affineur_export.retrain.rows import LabelSources, Partition, partition, renamed

POOL_TEXTS = 20_000


@dataclass(frozen=True)
class Files:
    """The files that a retraining reads besides the queue, and their columns."""

    train: Path | None = None  # what the current model was trained on
    unlabelled: Path | None = None  # to learn from, beside the queue's pool
    data: Path | None = None  # to compare on, in place of the audit labels
    columns: Columns = Columns()


def gather(
    current: Bundle,
    calibration: Calibration,
    queue: OfflineQueue,
    label_list: LabelList,
    files: Files,
    base: str,
    none_label: str,
    cleaning: int,
) -> Partition:
    """Return every labelled row with its use, under the labels' present names. Off-topic ones have `none_label`."""
    manifest = current.manifest.model_copy(update={"labels": label_list.names})
    no_rows = Examples([], [], manifest.columns)
    original = read_labelled(files.train, files.columns, manifest, none_label) if files.train else no_rows
    test = read_labelled(files.data, files.columns, manifest, none_label) if files.data else None
    if test and calibrated_on(calibration, test.texts).all():
        raise InputError(f"{files.data} calibrated the current bundle. Compare on rows that neither model has seen.")
    sources = LabelSources(
        original=renamed(original, label_list),
        active=queue.examples("active", none_label),
        audit=queue.examples("audit", none_label),
        earlier=renamed(_earlier(calibration, manifest, none_label) or no_rows, label_list),
        test=renamed(test, label_list) if test else None,
    )
    learnt = manifest.provenance.learnt | read_record(base).learnt
    rows = partition(sources, calibration.texts, learnt, none_label, cleaning)
    _announce(sources, rows, calibration)
    return rows


def gather_unlabelled(current: Bundle, queue: OfflineQueue, files: Files, rows: Partition, seed: int) -> list[Text]:
    """Return texts of the queue's pool and of --unlabelled, less those that calibrate or compare."""
    texts = queue.unlabelled_texts(POOL_TEXTS, seed)
    if files.unlabelled:
        texts += sample(read_texts(files.unlabelled, remembered=current.manifest.columns), seed)
    judging = TextSet.of(rows.may_calibrate.texts + rows.comparison.texts)
    return list(compress(texts, ~judging.holds(texts)))


def _earlier(calibration: Calibration, manifest: Manifest, none_label: str) -> Examples | None:
    """Read the rows that calibrated the current bundle, if their file is still there. A bundle holds no text."""
    if calibration.source is None:
        return None
    try:
        examples = read_labelled(Path(calibration.source.path), calibration.source.columns, manifest, none_label)
    except InputError as error:
        note(f"The file that calibrated the current bundle cannot be used. {error}")
        return None
    return where(examples, calibration.texts.holds(examples.texts))


def _announce(sources: LabelSources, rows: Partition, calibration: Calibration) -> None:
    active = len(sources.active.texts)
    original = len(rows.training.texts) - active
    compared = len(rows.comparison.texts)
    comparison = f"{plural(compared, 'row')} of --data" if sources.test else plural(compared, "audit label")
    note(
        f"Retraining with {plural(active, 'label')} from the queue and {plural(original, 'row')} of --train. "
        f"The two models will be compared on {comparison}."
    )
    if sources.test and compared < len(sources.test.texts):
        left_out = plural(len(sources.test.texts) - compared, "row")
        note(f"Left out {left_out} of --data, as copies of other rows or of texts that train or calibrate a model.")
    calibrated = where(rows.may_calibrate, calibration.texts.holds(rows.may_calibrate.texts))
    found = len(TextSet.of(calibrated.texts))
    expected = len(calibration.texts) if calibration.cross_validated else calibration.rows  # folds need no file
    if found < expected:
        note(
            f"Found only {found:,} of the {plural(expected, 'label')} that calibrated the current bundle. "
            "If you have their file, first run: affineur calibrate BUNDLE --data FILE"
        )
