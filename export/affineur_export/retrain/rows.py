"""Which labelled rows train the new model, which calibrate it, and which compare it with the current one."""

from dataclasses import dataclass

import numpy as np

from affineur.annotation.label_list import LabelList
from affineur.annotation.records import digest
from affineur.bundle.digests import TextSet
from affineur.evaluation.held_out import distinct, unseen, where
from affineur.types import Examples, duplicate_key

CALIBRATING_ONE_IN = 3  # audit texts; the others compare, which takes more rows than a temperature does


@dataclass(frozen=True)
class Sources:
    original: Examples  # --train
    active: Examples  # the labels that the queue asked for, which are no random sample
    audit: Examples
    earlier: Examples  # the rows of the file that calibrated the current bundle
    test: Examples | None = None  # --data


@dataclass(frozen=True)
class Rows:
    training: Examples
    random: Examples  # drawn at random: those that training holds out, or never gets, calibrate
    comparison: Examples


def divide(sources: Sources, calibrated: TextSet, learnt: TextSet) -> Rows:
    """Give each row its part. `calibrated` fitted the current bundle; `learnt` trained it, or the encoder.

    Where a held-out row repeats a training text, it is the one to go: the current model may know that text. An audit
    text's part depends on nothing but the text, so it is the same in every round. One that compares also calibrates
    if it calibrated the current bundle: that changes no label, and both bundles are then certified on the same rows.
    """
    original, active = sources.original, sources.active
    chosen = TextSet.of(active.texts)
    drawn = where(original, ~chosen.holds(original.texts))  # the queue's label is the more recent one
    training = joined(drawn, active)
    audit = distinct(sources.audit, training.texts)
    calibrating = np.array([digest(duplicate_key(text))[0] % CALIBRATING_ONE_IN == 0 for text in audit.texts], bool)
    # A text that calibrated was drawn at random, even if the queue has since chosen it too.
    again = where(active, calibrated.holds(active.texts))
    random = joined(again, where(audit, calibrating | calibrated.holds(audit.texts)), drawn, sources.earlier)
    if sources.test is None:
        comparison = where(audit, ~calibrating)
    else:
        fresh = where(sources.test, ~calibrated.holds(sources.test.texts))
        comparison = distinct(fresh, [*training.texts, *random.texts])
    return Rows(training, random, unseen(comparison, learnt))


def for_calibration(rows: Rows, learnt: TextSet) -> Examples:
    """Return the random rows that the new model has not `learnt`, and whose labels it can answer."""
    known = {label for each in rows.training.labels for label in each}
    held_out = unseen(rows.random, learnt)
    return where(held_out, np.array([known.issuperset(labels) for labels in held_out.labels], bool))


def renamed(examples: Examples, labels: LabelList) -> Examples:
    return Examples(examples.texts, [tuple(labels.currents(each)) for each in examples.labels], examples.columns)


def joined(*parts: Examples) -> Examples:
    texts = [text for part in parts for text in part.texts]
    return Examples(texts, [labels for part in parts for labels in part.labels], parts[0].columns)
