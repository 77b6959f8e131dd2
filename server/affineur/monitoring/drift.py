"""How far a model's answers have moved from those that it gave on its calibration data."""

from dataclasses import dataclass

import numpy as np

from affineur.bundle import Profile


@dataclass(frozen=True)
class Drift:
    """How far apart two samples are.

    Attributes:
        distance: Their total variation, from 0 to 1: the share of texts that would have to change bin.
        noise: The mean distance between two samples of these sizes, had nothing changed.
    """

    distance: float
    noise: float


def drifts(before: Profile, now: Profile) -> dict[str, Drift]:
    """Return the drift in each of a profile's counts, by its name."""
    return {name: _drift(getattr(before, name), getattr(now, name)) for name in Profile.model_fields}


def _drift(before: list[int], now: list[int]) -> Drift:
    counts = np.array([before, now])
    sizes = counts.sum(1)
    shares = counts / sizes[:, None]
    pooled = counts.sum(0) / sizes.sum()
    # Each bin's difference is close to normal, whose mean absolute value is sqrt(2 / pi) deviations.
    noise = np.sqrt(2 / np.pi * pooled * (1 - pooled) * (1 / sizes).sum())
    return Drift(distance=float(np.abs(shares[0] - shares[1]).sum() / 2), noise=float(noise.sum() / 2))
