"""Bounds, intervals and paired tests. SciPy is imported on use, to keep it out of the server's start-up."""

import math

import numpy as np

from affineur.types import Floats

GRID = 500  # quantiles that stand for a distribution


def upper_bound(events: int, trials: int, confidence: float) -> float:
    """Return the exact one-sided upper bound on a rate (Clopper and Pearson, 1934)."""
    from scipy.special import betaincinv

    return 1.0 if events >= trials else float(betaincinv(events + 1, trials - events, confidence))


def lower_bound(events: int, trials: int, confidence: float) -> float:
    return 1 - upper_bound(trials - events, trials, confidence)


def interval(events: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Return the exact two-sided interval of a rate."""
    one_sided = (1 + confidence) / 2
    return lower_bound(events, trials, one_sided), upper_bound(events, trials, one_sided)


def chance_of_at_least(events: int, trials: int, rate: float) -> float:
    """Return the binomial tail. The guard needs it while serving, where SciPy would cost 20 MB."""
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
    """Test paired answers, of which only the other side got `losses` right and only ours `wins` (McNemar, exact)."""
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


def paired_lower_bound(wins: int, losses: int, trials: int, confidence: float) -> float:
    """Return a one-sided lower bound on our accuracy less theirs. Only we got `wins` right, and only they `losses`.

    The difference is the share of discordant pairs, times our lead among those. The bound melds the exact intervals of
    the two (after Fay and Lumbard, 2021), so it holds with few discordant pairs or none, where normal ones do not.
    """
    levels, discordant = (np.arange(GRID) + 0.5) / GRID, wins + losses
    lead = 2 * np.array([lower_bound(wins, discordant, level) for level in levels])[:, None] - 1
    least, most = np.array([(lower_bound(discordant, trials, q), upper_bound(discordant, trials, q)) for q in levels]).T
    return float(np.quantile(lead * np.where(lead > 0, least, most), 1 - confidence))
