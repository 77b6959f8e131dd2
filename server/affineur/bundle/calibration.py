"""The part of a manifest that a new calibration replaces."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from affineur.bundle.digests import TextSet
from affineur.bundle.record import Record, StageId, added
from affineur.stats.thresholds import Review
from affineur.types import (
    DEFAULT_TARGET_ERROR,
    Columns,
    Depth,
    Floats,
)

MARGIN_EDGES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)  # upper edges; the last bin has none


class Profile(Record):
    """Counts of a model's answers, which drift is measured against."""

    labels: list[int]  # by the likeliest
    margins: list[int]  # in the bins of MARGIN_EDGES
    review: list[int]  # not flagged, flagged

    @classmethod
    def of(cls, label_counts: Sequence[int], margins: ArrayLike, flagged: int) -> Self:
        """Count some answers, given how many got each label, their margins, and how many need review."""
        bins = np.searchsorted(MARGIN_EDGES, np.asarray(margins))
        margin_counts = np.bincount(bins, minlength=len(MARGIN_EDGES) + 1)
        unflagged = sum(label_counts) - flagged
        return cls(labels=list(label_counts), margins=margin_counts.tolist(), review=[unflagged, flagged])

    @property
    def review_rate(self) -> float:
        """The share of the answers that need review."""
        return self.review[1] / sum(self.review)


class Source(Record):
    """Where a labelled file was, and how it was read."""

    path: str
    columns: Columns


class Sensitive(Record):
    """Labels that are never automated. A text is also flagged if their summed probability reaches the threshold."""

    labels: list[str]
    thresholds: dict[Depth, float] = Field(default={})  # empty until the bundle is calibrated


class Calibration(Record):
    """What turns logits into probabilities that can be trusted, and into `needs_review`."""

    temperatures: dict[StageId, list[float]] = Field(
        default={}
    )  # one value, or one for each label of a multi-label task
    review: dict[Depth, Review]
    novelty_threshold: float | None = added(None)  # of the last stage: a text above it is unfamiliar
    none_label: str | None = added(None)  # marks the off-topic rows of labelled files
    sensitive: Sensitive | None = added(None)
    target_error: float = DEFAULT_TARGET_ERROR
    rows: int = 0
    cross_validated: bool = added(False)  # the rows also trained the model
    texts: TextSet = added(TextSet())  # that fitted it
    source: Source | None = added(None)  # where `retrain` finds them again
    data_hash: str | None = None  # format 1 has this in place of `texts`: the sum of their digests
    profiles: dict[Depth, Profile] = Field(default={})


def temperature_table(temperatures: Mapping[StageId, list[float]], stage_ids: Sequence[StageId]) -> Floats:
    """Return a row of temperatures for each stage: [stages, 1], or [stages, labels] in a multi-label task.

    A stage that was not calibrated gets 1, which leaves its logits alone.
    """
    width = max(map(len, temperatures.values()), default=1)
    table = np.ones((len(stage_ids), width))
    for row, stage_id in enumerate(stage_ids):
        table[row] = temperatures.get(stage_id, 1.0)
    return table
