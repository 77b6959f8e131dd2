"""Reading the labelled rows of a retraining, from the queue and from files."""

from dataclasses import dataclass
from pathlib import Path

from affineur.annotation.label_list import LabelList
from affineur.annotation.offline import OfflineQueue
from affineur.bundle import Bundle, Calibration, Manifest
from affineur.bundle.digests import TextSet
from affineur.console import note
from affineur.errors import InputError
from affineur.evaluation.held_out import calibrated_on, read_labelled, where
from affineur.types import Columns, Examples
from affineur_export.checkpoint.history import read_record
from affineur_export.retrain.rows import Rows, Sources, divide, renamed


@dataclass(frozen=True)
class Files:
    train: Path | None = None  # what the current model was trained on
    data: Path | None = None  # to compare on, in place of the audit labels
    columns: Columns = Columns()


def gather(
    current: Bundle, calibration: Calibration, queue: OfflineQueue, names: LabelList, files: Files, base: str
) -> Rows:
    """Return every labelled row in its part, under the labels' present names."""
    manifest = current.manifest.model_copy(update={"labels": names.names})
    nothing = Examples([], [], manifest.columns)
    original = read_labelled(files.train, files.columns, manifest) if files.train else nothing
    test = read_labelled(files.data, files.columns, manifest) if files.data else None
    if test and calibrated_on(calibration, test.texts).all():
        raise InputError(f"{files.data} calibrated the current bundle. Compare on rows that neither model has met.")
    sources = Sources(
        original=renamed(original, names),
        active=queue.examples("active"),
        audit=queue.examples("audit"),
        earlier=renamed(_earlier(calibration, manifest) or nothing, names),
        test=test and renamed(test, names),
    )
    rows = divide(sources, calibration.texts, manifest.provenance.learnt | read_record(base).learnt)
    _announce(sources, rows, calibration)
    return rows


def _earlier(calibration: Calibration, manifest: Manifest) -> Examples | None:
    """Read the rows that calibrated the current bundle, if their file is still there. A bundle holds no text."""
    if calibration.source is None:
        return None
    try:
        examples = read_labelled(Path(calibration.source.path), calibration.source.columns, manifest)
    except InputError as error:
        note(f"The file that calibrated the current bundle cannot be used. {error}")
        return None
    return where(examples, calibration.texts.holds(examples.texts))


def _announce(sources: Sources, rows: Rows, calibration: Calibration) -> None:
    active, compared = len(sources.active.texts), len(rows.comparison.texts)
    note(
        f"To train: {active:,} labels of the queue, and {len(rows.training.texts) - active:,} rows of --train. "
        f"To compare: {compared:,} {'rows of --data' if sources.test else 'audit labels'}."
    )
    if sources.test and compared < len(sources.test.texts):
        note(f"Left out {len(sources.test.texts) - compared:,} rows of --data that repeat, train or calibrate.")
    found = len(TextSet.of(where(rows.random, calibration.texts.holds(rows.random.texts)).texts))
    if found < calibration.rows:
        note(
            f"Only {found:,} of the {calibration.rows:,} labels that calibrated the current bundle were found. If you "
            "have their file, first run: affineur calibrate BUNDLE --data FILE"
        )
