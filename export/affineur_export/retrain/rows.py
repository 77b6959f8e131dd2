"""Which labelled rows train the new model, which calibrate it, and which compare it with the current one."""

from dataclasses import dataclass, replace

import numpy as np

from affineur.annotation.label_list import LabelList
from affineur.annotation.records import digest
from affineur.bundle.digests import TextSet
from affineur.evaluation.held_out import distinct, random_rows, unseen, where
from affineur.types import DEFAULT_NONE_LABEL, Examples, Flags, Text, duplicate_key

CALIBRATING_ONE_IN = 3  # audit texts; the others compare, which takes more rows than a temperature does


@dataclass(frozen=True)
class LabelSources:
    """The labelled rows of a retraining, by where they come from."""

    original: Examples  # --train
    active: Examples  # the labels that the queue asked for, which are no random sample
    audit: Examples  # the labels of the queue's random sample
    earlier: Examples  # the rows of the file that calibrated the current bundle
    test: Examples | None = None  # --data


@dataclass(frozen=True)
class Partition:
    """The same rows, by what they are used for."""

    training: Examples
    may_calibrate: Examples  # drawn at random: those that the new model does not learn calibrate it, beside its folds
    comparison: Examples
    none_label: str = DEFAULT_NONE_LABEL  # that of the off-topic rows, which any of the three may hold

    @property
    def trainable(self) -> set[str]:
        """The labels that have at least one training row."""
        return {label for labels in self.training.labels for label in labels} - {self.none_label}

    @property
    def can_compare(self) -> bool:
        """Whether some row of the comparison is on topic."""
        return not self.comparison.off_topic(self.none_label).all()


def partition(
    sources: LabelSources, calibrated: TextSet, learnt: TextSet, none_label: str = DEFAULT_NONE_LABEL, cleaning: int = 0
) -> Partition:
    """Give each row its use. The `calibrated` texts calibrated the current bundle; the `learnt` ones trained it.

    A held-out row that repeats a training text is dropped, as the current model may know that text. An audit text's
    use depends on nothing but the text, so it is the same in every round. One that compares also calibrates if it
    calibrated the current bundle: that changes no label, and both bundles are then certified on the same rows.

    Repeats are recognised as this version of `cleaning` leaves them.
    """
    active = sources.active
    relabelled = TextSet.of(active.texts).holds(sources.original.texts)
    original = where(sources.original, ~relabelled)  # the queue's label is the more recent one
    # These were drawn at random, even if the queue has since chosen them too.
    drawn_earlier = (calibrated | TextSet.of(random_rows(sources.original).texts)).holds(active.texts)
    chosen = (*original.chosen, *where(active, ~drawn_earlier).texts)
    training = replace(_joined(original, active), chosen=chosen)
    audit = distinct(sources.audit, training.texts, cleaning)
    calibrating = _drawn_to_calibrate(audit.texts)
    may_calibrate = _joined(
        where(active, drawn_earlier),
        where(audit, calibrating | calibrated.holds(audit.texts)),
        random_rows(original),
        sources.earlier,
    )
    if sources.test is None:
        comparison = where(audit, ~calibrating)
    else:
        fresh = where(sources.test, ~calibrated.holds(sources.test.texts))
        comparison = distinct(fresh, [*training.texts, *may_calibrate.texts], cleaning)
    return Partition(training, may_calibrate, unseen(comparison, learnt, cleaning), none_label)


def for_calibration(rows: Partition, learnt: TextSet) -> Examples:
    """Return the random rows that the new model has not `learnt`, and whose labels it can answer or are off topic."""
    known = rows.trainable | {rows.none_label}
    held_out = unseen(rows.may_calibrate, learnt)
    return where(held_out, np.array([known.issuperset(labels) for labels in held_out.labels], bool))


def renamed(examples: Examples, label_list: LabelList) -> Examples:
    """Return the examples under their labels' present names, after the queue's renames and merges."""
    labels = [tuple(label_list.currents(row)) for row in examples.labels]
    return Examples(examples.texts, labels, examples.columns, chosen=examples.chosen)


def _drawn_to_calibrate(texts: list[Text]) -> Flags:
    first_bytes = np.array([digest(duplicate_key(text))[0] for text in texts], np.int64)
    drawn: Flags = first_bytes % CALIBRATING_ONE_IN == 0
    return drawn


def _joined(*parts: Examples) -> Examples:
    texts = [text for part in parts for text in part.texts]
    labels = [row for part in parts for row in part.labels]
    return Examples(texts, labels, parts[0].columns)
