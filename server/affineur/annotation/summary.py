"""A queue's figures, as `affineur queue status` prints them."""

from collections.abc import Iterator

from affineur.annotation.records import Stats
from affineur.console import plural

TITLE_WIDTH = 13


def summarise(stats: Stats, database: str) -> str:
    """Return a few lines about a queue. `database` is the name to show for where it is."""
    model = f"model {stats.model}" if stats.model else "not served yet"
    lines = [f"Queue {stats.queue!r} in {database}, {model}"]
    for title, text in (*_progress(stats), *_quality(stats)):
        lines.append(f"{title}:".ljust(TITLE_WIDTH) + text)
    if stats.notice:
        lines.append(stats.notice)
    return "\n".join(lines)


def _progress(stats: Stats) -> Iterator[tuple[str, str]]:
    waiting = f"{stats.leased:,} leased, {stats.unscored:,} to score"
    yield "Pending", f"{stats.pending:,} of at most {stats.capacity:,}; {waiting}"
    origins = f"{stats.by_origin['active']:,} active, {stats.by_origin['audit']:,} audit"
    yield "Labelled", f'{stats.labelled:,}; {origins}, {stats.none_of_these:,} "none of these"'
    if stats.failed:
        yield "Failed", f"{plural(stats.failed, 'text')} that the model cannot score, handed out last"
    collected = stats.collected
    if collected.seen:
        yield "Traffic", f"{collected.seen:,} seen, {collected.dropped:,} dropped, {collected.evicted:,} evicted"


def _quality(stats: Stats) -> Iterator[tuple[str, str]]:
    audit = stats.audit
    suggestions = stats.suggestions
    if audit.accuracy_interval:
        low, high = audit.accuracy_interval
        estimate = f"{audit.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"
        yield "Accuracy", f"{estimate}, on {plural(audit.draws, 'audit draw')}; {audit.unanswered:,} more unanswered"
    elif suggestions.accuracy is None:
        yield "Accuracy", "unknown until audit texts are labelled"
    if audit.left_out:
        reasons = "that may have trained this model, or that labels given by id have biased"
        yield "Left out", f"{plural(audit.left_out, 'audit draw')} {reasons}"
    if suggestions.source is None:
        yield "Suggestions", f"after {plural(suggestions.labels_needed, 'more label')}"
    elif suggestions.source == "learner" and suggestions.accuracy is not None:
        yield "Suggestions", f"right on {suggestions.accuracy:.1%} of {plural(suggestions.judged_on, 'audit draw')}"
    if calibration := audit.calibration:
        low, high = calibration.ece_interval
        estimate = f"ECE {calibration.ece:.3f} (95% interval {low:.3f} to {high:.3f})"
        yield "Calibration", f"{estimate}; mean probability {calibration.mean_probability:.1%}"
