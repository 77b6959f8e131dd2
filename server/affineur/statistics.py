"""Bounds, intervals and paired tests. SciPy is imported on use, to keep it out of the server's start-up."""

import math

from affineur.arrays import Floats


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
    # Left to itself, SciPy enumerates every sign pattern of a short sample with ties: seconds for each test.
    method = "exact" if len(differences) <= 50 else "asymptotic"
    return float(stats.wilcoxon(differences, method=method).pvalue) if len(differences) else 1.0
