"""Which labelled rows train the new model, which calibrate it, and which compare it with the current one."""

from collections.abc import Sequence
from dataclasses import dataclass

from affineur.annotation.label_list import LabelList
from affineur.annotation.records import digest
from affineur.labelled import distinct
from affineur.texts import Examples, Text, duplicate_key

CALIBRATING_ONE_IN = 3  # audit texts; the others compare, which takes more rows than a temperature does


@dataclass(frozen=True)
class Rows:
    """No text is in two of these, whatever its case and spacing."""

    training: Examples
    biased: frozenset[str]  # keys of the texts that must not calibrate: the queue chose them, or the encoder knows them
    calibration: Examples
    comparison: Examples


def divide(
    original: Examples, active: Examples, audit: Examples, test: Examples | None, seen: Sequence[Text] = ()
) -> Rows:
    """Give each row its part. `seen` is what the encoder has already been trained on.

    Where a held-out row repeats a training text, it is the one to go: the current model may know that text. An audit
    text's part depends on nothing but the text, so one that calibrated a bundle never judges it in a later round.
    """
    chosen = frozenset(map(duplicate_key, active.texts))
    # The queue's label is the more recent one.
    kept = [row for row, text in enumerate(original.texts) if duplicate_key(text) not in chosen]
    training = joined(original.subset(kept), active)
    audit = distinct(audit, [*training.texts, *seen])
    calibrating = [digest(duplicate_key(text))[0] % CALIBRATING_ONE_IN == 0 for text in audit.texts]
    calibration = audit.subset([row for row, mine in enumerate(calibrating) if mine])
    if test is None:
        test = audit.subset([row for row, mine in enumerate(calibrating) if not mine])
    biased = chosen.union(map(duplicate_key, seen))
    return Rows(training, biased, calibration, distinct(test, [*training.texts, *seen, *calibration.texts]))


def for_calibration(rows: Rows, held_out: Examples) -> Examples:
    """Add to the audit rows those of the original file that training `held_out`, and keep what the model can answer."""
    known = {label for each in rows.training.labels for label in each}
    both = joined(held_out, rows.calibration)
    drawn = [row for row, text in enumerate(both.texts) if duplicate_key(text) not in rows.biased]
    return both.subset([row for row in drawn if known.issuperset(both.labels[row])])


def renamed(examples: Examples, labels: LabelList) -> Examples:
    return Examples(examples.texts, [tuple(labels.currents(each)) for each in examples.labels], examples.columns)


def joined(first: Examples, second: Examples) -> Examples:
    return Examples(first.texts + second.texts, first.labels + second.labels, first.columns)
