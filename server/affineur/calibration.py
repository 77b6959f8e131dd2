"""Temperatures and review thresholds: pure functions on arrays."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from affineur.arrays import Flags, Floats, Ints
from affineur.bundle import Calibration, Review
from affineur.choices import DEFAULT_TARGET_ERROR, DEPTHS, Depth
from affineur.drift import profile
from affineur.probabilities import decide, same, softmax, weigh
from affineur.scores import Scores
from affineur.statistics import trials_needed, upper_bound

CONFIDENCE = 0.9
MIN_ROWS = 30  # to fit a temperature at all
MIN_EXIT_ROWS = 200  # for an exit to have a temperature of its own
TEMPERATURE_RANGE = (0.02, 50.0)
SEARCH_STARTS = (0.1, 0.3, 0.6)  # shares of the rows, taken from the widest margin


def calibrate(
    scores: Mapping[Depth, Scores], truth: Ints, thresholds: Floats | None, exits: list[int], target_error: float
) -> Calibration:
    """Fit the temperatures, then a review threshold for each depth, on labelled rows drawn at random."""
    if len(truth) < MIN_ROWS:
        return uncalibrated(len(truth), target_error)
    full = scores["full"]
    if thresholds is None:
        temperatures = {int(full.layers[0]): [fit_temperature(full.logits, truth)]}
    else:
        binary = np.stack([np.zeros_like(full.logits), full.logits], -1)
        per_label = [fit_temperature(binary[:, label], truth[:, label]) for label in range(truth.shape[1])]
        temperatures = {int(full.layers[0]): per_label}
    temperatures |= _exit_temperatures(scores["adaptive"], truth, exits)
    table = temperature_table(temperatures)
    review, profiles = {}, {}
    for depth in DEPTHS:
        logits, layers = scores[depth].logits, scores[depth].layers
        probabilities, margins = weigh(logits, thresholds, table[layers])
        review[depth] = review_threshold(margins, ~same(decide(logits, thresholds), truth), target_error)
        labels, cut = np.bincount(probabilities.argmax(1), minlength=logits.shape[1]), review[depth].threshold
        profiles[depth] = profile(labels.tolist(), margins, len(truth) if cut is None else int((margins < cut).sum()))
    return Calibration(
        temperatures=temperatures, review=review, target_error=target_error, rows=len(truth), profiles=profiles
    )


def uncalibrated(rows: int = 0, target_error: float = DEFAULT_TARGET_ERROR) -> Calibration:
    missing = max(MIN_ROWS, trials_needed(target_error, CONFIDENCE)) - rows
    reason = (
        f"The bundle is not calibrated, which takes at least {missing} more labelled texts. "
        "Run: affineur calibrate BUNDLE --data FILE"
    )
    review = dict.fromkeys(DEPTHS, Review(reason=reason, labels_missing=missing))
    return Calibration(review=review, target_error=target_error)


def temperature_table(temperatures: Mapping[int, list[float]], layers: int = 0) -> Floats:
    """Return temperatures that a text's depth can index: [depths, 1], or [depths, labels] when multi-label."""
    table = np.ones((max([layers, *temperatures]) + 1, max(map(len, temperatures.values()), default=1)))
    for depth, values in temperatures.items():
        table[depth] = values
    return table


def fit_temperature(logits: Floats, truth: Ints) -> float:
    """Return the temperature with the lowest negative log-likelihood (Guo et al., 2017)."""
    from scipy.optimize import minimize_scalar

    # One imaginary mistake on a runner-up, in the manner of Platt's targets: with none at all,
    # the best temperature would be zero.
    doubt = 1 / (len(truth) + 2)
    rows = np.arange(len(truth))
    others = logits.copy()
    others[rows, truth] = -np.inf
    rival = others.argmax(1)

    def loss(log_temperature: float) -> float:
        surprise = -np.log(np.maximum(softmax(logits / np.exp(log_temperature)), 1e-300))
        return float((1 - doubt) * surprise[rows, truth].mean() + doubt * surprise[rows, rival].mean())

    low, high = np.log(TEMPERATURE_RANGE)
    return float(np.exp(minimize_scalar(loss, bounds=(low, high), method="bounded").x))


def review_threshold(margins: Floats, wrong: Flags, target_error: float) -> Review:
    """Return the lowest margin above which the error is at most `target_error`, with CONFIDENCE.

    Thresholds are tried from the strictest, and a search ends at its first failure, so that trying many costs no
    confidence. A lone search would hang on the first few rows, so several start along the way and share the risk;
    one that reaches the next start hands its share on (the fallback procedure: Wiens, 2003).
    """
    rows, needed = len(margins), trials_needed(target_error, CONFIDENCE)
    if rows < needed:
        reason = f"Certifying {target_error:.1%} of errors takes at least {needed} labelled texts; there were {rows}."
        return Review(reason=reason, labels_missing=needed - rows)
    order = np.argsort(-margins, kind="stable")
    descending, mistakes = margins[order], wrong[order].cumsum()
    with_ties = np.searchsorted(-descending, -descending, side="right")  # equal margins are accepted together
    share = (1 - CONFIDENCE) / len(SEARCH_STARTS)
    earliest = trials_needed(target_error, 1 - share)
    starts = Counter(min(rows, max(earliest, round(start * rows))) for start in SEARCH_STARTS)
    threshold, risk = None, 0.0
    for count in sorted({*starts, *range(min(starts), rows, max(5, rows // 200)), rows}):
        risk += share * starts[count]
        accepted = int(with_ties[count - 1])
        if risk and upper_bound(int(mistakes[accepted - 1]), accepted, 1 - risk) <= target_error:
            threshold = float(descending[count - 1])
        else:
            risk = 0.0
    if threshold is None:
        return _uncertified(mistakes, [int(with_ties[start - 1]) for start in starts], target_error)
    return Review(threshold=threshold)


def _uncertified(mistakes: Ints, starts: list[int], target_error: float) -> Review:
    """Explain a failed search, and estimate the labels that would let it pass if the error rate held."""
    count = min(starts, key=lambda start: (mistakes[start - 1] / start, -start))
    errors = int(mistakes[count - 1])
    reason = (
        f"No margin could be certified for {target_error:.1%} of errors: "
        f"the {count} surest of {len(mistakes)} labelled texts hold {errors} mistakes."
    )
    confidence = 1 - (1 - CONFIDENCE) / len(SEARCH_STARTS)
    for factor in (1.5, 2, 3, 5, 10):
        if upper_bound(round(errors * factor), round(count * factor), confidence) <= target_error:
            missing = round(len(mistakes) * (factor - 1))
            return Review(reason=f"{reason} About {missing} more labels should do.", labels_missing=missing)
    return Review(reason=f"{reason} More labels are unlikely to help: improve the model, or raise --target-error.")


def _exit_temperatures(adaptive: Scores, truth: Ints, exits: list[int]) -> dict[int, list[float]]:
    """Fit each exit on the rows that leave there. Exits with few rows share one temperature."""

    def fit(depths: list[int]) -> list[float]:
        rows = np.isin(adaptive.layers, depths)
        return [fit_temperature(adaptive.logits[rows], truth[rows]) if rows.any() else 1.0]

    small = [depth for depth in exits if (adaptive.layers == depth).sum() < MIN_EXIT_ROWS]
    pooled = fit(small if np.isin(adaptive.layers, small).sum() >= MIN_ROWS else exits)
    return {depth: pooled if depth in small else fit([depth]) for depth in exits}
