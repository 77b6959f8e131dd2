"""Whether a new bundle may replace the current one, and why."""

from dataclasses import dataclass

from affineur.arrays import Flags
from affineur.statistics import paired_lower_bound, significantly_worse

CONFIDENCE = 0.9
TOLERANCE = 0.02  # of accuracy


@dataclass(frozen=True)
class Verdict:
    passed: bool
    explanation: str


def judge(new: Flags, old: Flags, rival: str) -> Verdict:
    """Compare two models by which of the same held-out rows each got right."""
    rows, wins, losses = len(new), int((new & ~old).sum()), int((old & ~new).sum())
    if not rows:
        return Verdict(False, "There is no held-out row to compare on.")
    bound = paired_lower_bound(wins, losses, rows, CONFIDENCE)
    passed = bound > -TOLERANCE
    lines = [
        f"On {rows:,} held-out rows: {new.mean():.1%} right with the new model, {old.mean():.1%} with {rival} "
        f"({wins:,} rows gained, {losses:,} lost).",
        f"With {CONFIDENCE:.0%} confidence the difference is at least {100 * bound:+.1f} points, which is "
        f"{'above' if passed else 'not above'} {-100 * TOLERANCE:.0f}.",
    ]
    if not passed:
        lines.append(_remedy(wins, losses, rows))
    return Verdict(passed, "\n".join(lines))


def _remedy(wins: int, losses: int, rows: int) -> str:
    if not significantly_worse(losses, wins, CONFIDENCE):
        for factor in (2, 3, 5, 10, 20, 50, 100, 200):
            if paired_lower_bound(wins * factor, losses * factor, rows * factor, CONFIDENCE) > -TOLERANCE:
                return (
                    f"The rows are too few to tell: at these rates, about {rows * factor:,} would do. "
                    "Label more, or compare on a file with --data."
                )
    return "The new model seems worse. Check --train and --base, then the latest labels."
