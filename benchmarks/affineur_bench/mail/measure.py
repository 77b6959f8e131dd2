"""Classifies the same texts bare and dressed, and compares the answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from affineur import Classifier
from affineur.errors import InputError
from affineur.types import Depth
from affineur_bench.mail.dressing import KINDS, dress

BARE = "bare"
ALL = "all"
MAX_ACCURACY_LOSS = 0.02
MIN_AUTOMATION_KEPT = 0.9
MAX_ERROR_RISE = 0.02
ROUNDING = 1e-9  # a figure exactly on its target meets it


@dataclass(frozen=True)
class Sample:
    """A text, with its label or, if it is off topic, its kind."""

    text: str
    group: str


@dataclass(frozen=True)
class Figures:
    """How a bundle does on labelled texts. With every answer flagged, `unflagged_errors` is None."""

    accuracy: float
    unflagged: float
    unflagged_errors: float | None
    layers: float

    def missed_targets(self, bare: Figures) -> list[str]:
        """Name the targets that these figures miss, given those of the same texts with no dressing."""
        excesses = {
            "accuracy": bare.accuracy - self.accuracy - MAX_ACCURACY_LOSS,
            "automation": MIN_AUTOMATION_KEPT * bare.unflagged - self.unflagged,
            "errors": (self.unflagged_errors or 0) - (bare.unflagged_errors or 0) - MAX_ERROR_RISE,
        }
        return [target for target, excess in excesses.items() if excess > ROUNDING]


@dataclass(frozen=True)
class OffTopicFigures:
    """A number of off-topic texts, and the shares of them left unflagged."""

    texts: int
    bare: float
    dressed: float


def measure_dressing(classifier: Classifier, tickets: Sequence[Sample], depth: Depth) -> dict[str, Figures]:
    """Return the figures of the bare tickets, then those of each kind of dressing."""
    labels = [ticket.group for ticket in tickets]
    others = {label: [ticket.text for ticket in tickets if ticket.group != label] for label in set(labels)}
    if len(others) < 2:
        raise InputError("The rows all have one label, but a quoted reply needs another. Give more rows.")
    figures = {BARE: _figures(classifier, [ticket.text for ticket in tickets], labels, depth)}
    for kind in KINDS:
        random = Random(kind)
        mails = [dress(ticket.text, kind, others[ticket.group], random) for ticket in tickets]
        figures[kind] = _figures(classifier, mails, labels, depth)
    return figures


def measure_off_topic(classifier: Classifier, samples: Sequence[Sample], depth: Depth) -> dict[str, OffTopicFigures]:
    """Return the figures of all the texts, then of each kind. Each text gets a kind of dressing drawn at random."""
    random = Random(0)
    texts = [sample.text for sample in samples]
    # They quote one another: a quoted ticket could make a label fit.
    mails = [dress(text, random.choice(list(KINDS)), texts, random) for text in texts]
    bare = classifier.classify(texts, depth)
    dressed = classifier.classify(mails, depth)

    rows_by_kind = {ALL: list(range(len(samples)))}
    for row, sample in enumerate(samples):
        if sample.group not in ("", ALL):
            rows_by_kind.setdefault(sample.group, []).append(row)
    return {
        kind: OffTopicFigures(
            texts=len(rows),
            bare=fmean(not bare[row].needs_review for row in rows),
            dressed=fmean(not dressed[row].needs_review for row in rows),
        )
        for kind, rows in rows_by_kind.items()
    }


def _figures(classifier: Classifier, texts: Sequence[str], labels: Sequence[str], depth: Depth) -> Figures:
    results = classifier.classify(texts, depth)
    answers = list(zip(results, labels, strict=True))
    unflagged_wrong = [result.label != label for result, label in answers if not result.needs_review]
    return Figures(
        accuracy=fmean(result.label == label for result, label in answers),
        unflagged=len(unflagged_wrong) / len(results),
        unflagged_errors=fmean(unflagged_wrong) if unflagged_wrong else None,
        layers=fmean(result.layers for result in results),
    )
