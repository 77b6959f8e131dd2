"""Whether a new bundle may replace the current one, and why."""

from dataclasses import dataclass

from affineur.console import plural
from affineur.stats.intervals import lower_bound, paired_lower_bound, significantly_worse
from affineur.types import Flags
from affineur_export.retrain.performance import Performance

CONFIDENCE = 0.9
ACCURACY_TOLERANCE = 0.02
AUTOMATION_TOLERANCE = 0.05  # of all rows
SLOWDOWN_TOLERANCE = 1.5  # two exports of one model differ by up to a quarter


@dataclass(frozen=True)
class PromotionDecision:
    """Whether the new model passed the comparison, with its figures and any objections, one on each line."""

    passed: bool
    explanation: str


def decide_promotion(new: Performance, old: Performance, old_name: str, target_error: float) -> PromotionDecision:
    """Compare two models on the same comparison rows: by accuracy, by the share that they automate, and by speed.

    `old_name` is what the explanation calls the old model.
    """
    rows = len(new.correct)
    gained, lost = _discordant(new.correct, old.correct)
    bound = paired_lower_bound(gained, lost, rows, CONFIDENCE)
    speed = f"Speed: {new.texts_per_second:,.0f} texts a second with the new model"
    if old.texts_per_second:
        speed += f", {old.texts_per_second:,.0f} with {old_name}"
    figures = [
        f"On {plural(rows, 'comparison row')}: {new.correct.mean():.1%} right with the new model, "
        f"{old.correct.mean():.1%} with {old_name} ({plural(gained, 'row')} gained, {lost:,} lost).",
        f"With {CONFIDENCE:.0%} confidence, accuracy changes by {100 * bound:+.1f} points at worst. "
        f"Promotion needs better than {-100 * ACCURACY_TOLERANCE:.0f}.",
        f"Automated: {_automation(new)} with the new model, {_automation(old)} with {old_name}.",
        f"{speed}.",
    ]
    possible_objections = [
        None if bound > -ACCURACY_TOLERANCE else _accuracy_objection(gained, lost, rows),
        _automation_objection(new, old, target_error),
        _speed_objection(new, old),
    ]
    objections = [objection for objection in possible_objections if objection]
    return PromotionDecision(passed=not objections, explanation="\n".join(figures + objections))


def _discordant(new: Flags, old: Flags) -> tuple[int, int]:
    """Count the rows that only the new model has, and those that only the old one has."""
    return int((new & ~old).sum()), int((old & ~new).sum())


def _automation(model: Performance) -> str:
    if not model.automated_answers:
        return "none"
    wrong = model.automated_mistakes / model.automated_answers
    return f"{model.automated.mean():.1%} ({wrong:.1%} of them wrong)"


def _accuracy_objection(gained: int, lost: int, rows: int) -> str:
    if not significantly_worse(lost, gained, CONFIDENCE):
        for factor in (2, 3, 5, 10, 20, 50, 100, 200):
            if paired_lower_bound(gained * factor, lost * factor, rows * factor, CONFIDENCE) > -ACCURACY_TOLERANCE:
                return (
                    f"The rows are too few to tell whether the new model is as accurate. At these rates, about "
                    f"{rows * factor:,} would do. Label more texts, or compare on a file with --data."
                )
    return "The new model seems worse. Check --train and --base, then the latest labels."


def _automation_objection(new: Performance, old: Performance, target_error: float) -> str | None:
    if _over_target(old, target_error):  # what it automates cannot be acted on, so it sets no bar
        return None
    if _over_target(new, target_error):
        return f"Over {target_error:.1%} of the new model's automated answers are wrong. Label more audit texts."
    gained, lost = _discordant(new.automated, old.automated)
    if old.automated.any() and not new.automated.any():
        return "The new model automates nothing. It needs more labels that were drawn at random, to calibrate on."
    much_less = lost - gained > AUTOMATION_TOLERANCE * len(new.automated)
    if much_less and significantly_worse(lost, gained, CONFIDENCE):
        return "The new model would send more texts to review. Label more audit texts, to calibrate it on."
    return None


def _over_target(model: Performance, target_error: float) -> bool:
    """Say whether significantly more of a model's automated answers are wrong than the target allows."""
    return lower_bound(model.automated_mistakes, model.automated_answers, CONFIDENCE) > target_error


def _speed_objection(new: Performance, old: Performance) -> str | None:
    if not (new.texts_per_second and old.texts_per_second):
        return None
    slowdown = old.texts_per_second / new.texts_per_second
    if slowdown <= SLOWDOWN_TOLERANCE:
        return None
    return f"The new model is {slowdown:.1f} times as slow. Check --base. If it has no exits, give --unlabelled."
