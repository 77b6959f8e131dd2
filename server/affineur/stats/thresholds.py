"""The thresholds of review: on the margin, on the novelty, and on the probability of the sensitive labels."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from affineur.console import plural
from affineur.stats.intervals import trials_needed, upper_bound
from affineur.types import Flags, Floats, Ints

CONFIDENCE = 0.9
SEARCH_STARTS = (0.15, 0.3, 0.6)  # shares of the rows, taken from the widest margin
RISK_PER_SEARCH = (1 - CONFIDENCE) / len(SEARCH_STARTS)
ADVICE_STEP = 100  # labelled texts
FALSE_ALARMS = 0.03  # the share of all on-topic texts that would be automated, but for being found unfamiliar
MOST_UNFAMILIAR = 0.12  # of all on-topic texts: a weak model's ambiguous texts must not all be called unfamiliar
SECOND_OPINIONS = 0.08  # of the texts whose label the student is sure of: the encoder says whether they are familiar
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
        problem = f"A target error of {target_error:.1%} takes at least {needed} labelled texts, and got {rows}."
        return uncertified(problem, rows, target_error)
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
        problem = _describe_failure(mistakes, [int(with_ties[start - 1]) for start in starts], target_error)
        return uncertified(problem, rows, target_error)
    return Review(threshold=threshold)


def threshold_for_risk(margins: Floats, risks: Floats, allowed: float) -> float:
    """Return the lowest margin above which the mean of the answers' `risks` of being wrong is `allowed` at most."""
    order = np.argsort(-margins, kind="stable")
    means = risks[order].cumsum() / np.arange(1, len(order) + 1)
    return float(margins[order][means <= allowed].min(initial=1.0))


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


def novelty_band(estimates: Floats, unfamiliar: Flags, confident: Flags) -> tuple[float, float]:
    """Return the band of the student's `estimates` of the novelty in which the encoder decides.

    `unfamiliar` says which texts the encoder flags, and `confident` of which labels the student is sure.
    The student flags the texts above the band, and the encoder some of those inside it. The band is as low as it can
    be while both together flag no more of those texts than the encoder alone would, so that it costs no automation.
    """
    rows = np.flatnonzero(confident) if confident.any() else np.arange(len(confident))
    descending = rows[np.argsort(-estimates[rows])]
    sent_on = int(SECOND_OPINIONS * len(rows))
    unfamiliar_before = np.concatenate([[0], unfamiliar[descending].cumsum()])
    above = np.arange(len(rows) - sent_on)  # for each place where the band could start
    flagged = above + unfamiliar_before[above + sent_on] - unfamiliar_before[above]
    start = above[flagged <= unfamiliar_before[-1]][-1]
    high, low = estimates[descending[[start, start + sent_on]]].tolist()
    return low, high


def sensitive_threshold(probabilities: Floats) -> float:
    """Return the probability under which lie `SENSITIVE_MISSED` of the sensitive texts, given each text's probability.

    Calibrated probabilities add up to the number of sensitive texts that can be expected. So every text counts here,
    where the sensitive ones alone would be too few to show their lowest 2 %.
    """
    ascending = np.sort(probabilities)
    expected = ascending.cumsum()
    threshold = ascending[expected.searchsorted(SENSITIVE_MISSED * expected[-1])]
    return float(np.clip(threshold, *SENSITIVE_RANGE))


def labels_advised(target_error: float) -> int:
    """Return how many labelled texts certify a model whose surest 30 % of answers err at half the target's rate.

    It depends on the target alone. An estimate from a model's own few mistakes would change tenfold from one sample to
    the next.
    """

    def certifies(rows: int) -> bool:
        accepted = round(SEARCH_STARTS[1] * rows)
        return upper_bound(math.ceil(accepted * target_error / 2), accepted, 1 - RISK_PER_SEARCH) <= target_error

    return next(filter(certifies, itertools.count(ADVICE_STEP, ADVICE_STEP)))


def uncertified(problem: str, rows: int, target_error: float) -> Review:
    """Return the review of a bundle that has no threshold, with what to do about it."""
    missing = max(0, labels_advised(target_error) - rows)
    if missing:
        advice = (
            f"Plan on {rows + missing:,} labelled texts, drawn at random: {missing:,} more. "
            "With `affineur build`, the same ones train the model. Or raise --target-error."
        )
    else:
        advice = "The model must get better: run `affineur build` with more labels, or raise --target-error."
    return Review(reason=f"{problem} {advice}", labels_missing=missing)


def _describe_failure(mistakes: Ints, starts: list[int], target_error: float) -> str:
    best = min(starts, key=lambda start: (mistakes[start - 1] / start, -start))
    texts = plural(len(mistakes), "labelled text")
    if best < len(mistakes):
        texts = f"the {best:,} surest of {texts}"
    return (
        f"No threshold could be certified for a target error of {target_error:.1%}: "
        f"the model made {plural(int(mistakes[best - 1]), 'mistake')} on {texts}."
    )
