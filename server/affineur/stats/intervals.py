"""Confidence bounds and intervals, and tests of paired samples."""

import math

import numpy as np

from affineur.types import Floats

GRID = 500  # quantiles that stand for a distribution


def upper_bound(events: int, trials: int, confidence: float) -> float:
    """Return the exact one-sided upper bound on a rate (Clopper and Pearson, 1934)."""
    from scipy.special import betaincinv

    return 1.0 if events >= trials else float(betaincinv(events + 1, trials - events, confidence))


def lower_bound(events: int, trials: int, confidence: float) -> float:
    """Return the exact one-sided lower bound on a rate."""
    return 1 - upper_bound(trials - events, trials, confidence)


def interval(events: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Return the exact two-sided interval of a rate."""
    one_sided = (1 + confidence) / 2
    return lower_bound(events, trials, one_sided), upper_bound(events, trials, one_sided)


def binomial_tail(events: int, trials: int, rate: float) -> float:
    """Return the probability of at least this many events. It spares the guard 20 MB of SciPy."""
    arrangements = math.lgamma(trials + 1)
    return 1 - sum(
        math.exp(
            arrangements
            - math.lgamma(count + 1)
            - math.lgamma(trials - count + 1)
            + count * math.log(rate)
            + (trials - count) * math.log1p(-rate)
        )
        for count in range(events)
    )


def trials_needed(rate: float, confidence: float) -> int:
    """Return how many trials without a single event bring the upper bound down to `rate`."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - rate))


def significantly_worse(losses: int, wins: int, confidence: float = 0.95) -> bool:
    """Say whether we are less accurate than another model on the same texts (McNemar's exact test).

    `losses` counts the texts that only the other got right, and `wins` those that only we did.
    """
    return lower_bound(losses, losses + wins, confidence) > 0.5


def mean_interval(samples: Floats, confidence: float = 0.95) -> tuple[Floats, Floats]:
    """Return Student's interval of the mean of each column of [two samples or more, columns]."""
    from scipy.special import stdtrit

    count = len(samples)
    half = stdtrit(count - 1, (1 + confidence) / 2) * samples.std(0, ddof=1) / math.sqrt(count)
    return samples.mean(0) - half, samples.mean(0) + half


def wilcoxon(ours: Floats, theirs: Floats) -> float:
    """Return the two-sided p-value of paired samples, by Wilcoxon's signed ranks. Equal pairs are left out."""
    from scipy import stats

    differences = (ours - theirs).round(12)  # so that rounding breaks no tie
    differences = differences[differences != 0]
    if not len(differences):
        return 1.0
    # On a short sample with ties, "auto" would enumerate every pattern of signs.
    return float(stats.wilcoxon(differences, method="exact" if len(differences) <= 50 else "auto").pvalue)


def auroc(positives: Floats, negatives: Floats) -> float:
    """Return how often a positive scores higher than a negative, with ties counting half: the area under the ROC."""
    ascending = np.sort(negatives)
    below = ascending.searchsorted(positives, "left")
    not_above = ascending.searchsorted(positives, "right")
    return float((below + not_above).mean() / (2 * len(negatives)))


def paired_lower_bound(wins: int, losses: int, trials: int, confidence: float) -> float:
    """Return a one-sided lower bound on our accuracy minus another model's, on the same `trials` texts.

    `wins` counts the texts that only we got right, and `losses` those that only the other did. The difference in
    accuracy is the share of such texts, multiplied by our lead among them. Each factor has an exact binomial interval,
    and the bound combines the two (melding, after Fay and Lumbard, 2021). Unlike a normal approximation, it holds when
    the models differ on few texts or on none.
    """
    levels = (np.arange(GRID) + 0.5) / GRID
    differing = wins + losses
    win_shares = np.array([lower_bound(wins, differing, level) for level in levels])
    leads = 2 * win_shares[:, None] - 1
    low_shares = np.array([lower_bound(differing, trials, level) for level in levels])
    high_shares = np.array([upper_bound(differing, trials, level) for level in levels])
    # The worst case is a small share if we lead, and a large one if we trail.
    differences = leads * np.where(leads > 0, low_shares, high_shares)
    return float(np.quantile(differences, 1 - confidence))
