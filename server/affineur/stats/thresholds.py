"""The thresholds of review: on the margin, on the novelty, and on the probability of the sensitive labels."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from affineur.console import plural
from affineur.stats.intervals import trials_needed, upper_bound
from affineur.types import Flags, Floats, Ints

CONFIDENCE = 0.9
SEARCH_STARTS = (0.1, 0.3, 0.6)  # shares of the rows, taken from the widest margin
RISK_PER_SEARCH = (1 - CONFIDENCE) / len(SEARCH_STARTS)
FALSE_ALARMS = 0.04  # the share of all on-topic texts that would be automated, but for being found unfamiliar
MOST_UNFAMILIAR = 0.12  # of all on-topic texts: a weak model's ambiguous texts must not all be called unfamiliar
SENSITIVE_MISSED = 0.02  # the share of the sensitive texts that may go unflagged
SENSITIVE_RANGE = (0.005, 0.05)  # with no floor, a label that is absent from the sample would flag nearly every text


@dataclass(frozen=True)
class Review:
    """Texts with a margin under `threshold` need review. With no threshold all do, and `reason` says why."""

    threshold: float | None = None
    reason: str | None = None
    labels_missing: int = 0

    def flags(self, margins: Floats) -> Flags:
        """Say which texts need review, given their calibrated margins."""
        return margins < (np.inf if self.threshold is None else self.threshold)


def review_threshold(margins: Floats, wrong: Flags, target_error: float) -> Review:
    """Return the lowest margin above which at most `target_error` of the answers are wrong, with `CONFIDENCE`.

    Thresholds are tried from the strictest, and a search ends at its first failure, so that trying many costs no
    confidence. A lone search would depend on the first few rows. So several start along the way and share the risk,
    and one that reaches the next start hands its share on (the fallback procedure: Wiens, 2003).
    """
    rows = len(margins)
    needed = trials_needed(target_error, CONFIDENCE)
    if rows < needed:
        reason = f"A target error of {target_error:.1%} takes at least {needed} labelled texts, and got {rows}."
        return Review(reason=reason, labels_missing=needed - rows)
    order = np.argsort(-margins, kind="stable")
    descending = margins[order]
    mistakes = wrong[order].cumsum()
    with_ties = np.searchsorted(-descending, -descending, side="right")  # equal margins are accepted together
    earliest = trials_needed(target_error, 1 - RISK_PER_SEARCH)
    starts = Counter(min(rows, max(earliest, round(share * rows))) for share in SEARCH_STARTS)
    steps = range(min(starts), rows, max(5, rows // 200))
    threshold = None
    risk = 0.0
    for count in sorted({*starts, *steps, rows}):
        risk += RISK_PER_SEARCH * starts[count]
        accepted = int(with_ties[count - 1])
        if risk and upper_bound(int(mistakes[accepted - 1]), accepted, 1 - risk) <= target_error:
            threshold = float(descending[count - 1])
        else:
            risk = 0.0
    if threshold is None:
        return _uncertified(mistakes, [int(with_ties[start - 1]) for start in starts], target_error)
    return Review(threshold=threshold)


def novelty_threshold(novelty: Floats, automated: Flags) -> float:
    """Return the novelty above which `FALSE_ALARMS` of on-topic texts lose their automation, on average.

    `automated` says which of these texts need no review otherwise. The threshold is a conformal quantile of theirs,
    unless more than `MOST_UNFAMILIAR` of all the texts would be above it.
    """

    def highest(values: Floats, share: float) -> float:
        rank = int(share * (len(novelty) + 1))
        return float(np.sort(values)[-np.clip(rank, 1, len(values))])

    costly = novelty[automated] if automated.any() else novelty
    return max(highest(costly, FALSE_ALARMS), highest(novelty, MOST_UNFAMILIAR))


def sensitive_threshold(probabilities: Floats) -> float:
    """Return the probability under which lie `SENSITIVE_MISSED` of the sensitive texts, given each text's probability.

    Calibrated probabilities add up to the number of sensitive texts that can be expected. So every text counts here,
    where the sensitive ones alone would be too few to show their lowest 2 %.
    """
    ascending = np.sort(probabilities)
    expected = ascending.cumsum()
    threshold = ascending[expected.searchsorted(SENSITIVE_MISSED * expected[-1])]
    return float(np.clip(threshold, *SENSITIVE_RANGE))


def _uncertified(mistakes: Ints, starts: list[int], target_error: float) -> Review:
    """Explain a failed search, and estimate the labels that would let it pass if the error rate held."""
    count = min(starts, key=lambda start: (mistakes[start - 1] / start, -start))
    errors = int(mistakes[count - 1])
    texts = plural(len(mistakes), "labelled text")
    if count < len(mistakes):
        texts = f"the {count:,} surest of {texts}"
    reason = (
        f"No threshold could be certified for a target error of {target_error:.1%}: "
        f"the model made {plural(errors, 'mistake')} on {texts}."
    )
    for factor in (1.5, 2, 3, 5, 10):
        if upper_bound(round(errors * factor), round(count * factor), 1 - RISK_PER_SEARCH) <= target_error:
            missing = round(len(mistakes) * (factor - 1))
            return Review(reason=f"{reason} About {missing} more labels should do.", labels_missing=missing)
    return Review(reason=f"{reason} More labels are unlikely to help: improve the model, or raise --target-error.")
