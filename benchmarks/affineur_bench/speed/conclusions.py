"""What the rows mean: our figures as ratios, and the model to choose for a latency budget."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from affineur.stats.intervals import significantly_worse
from affineur.types import Flags
from affineur_bench.speed.results import Advice, ModelFacts, Ratio, Row

NAMED = ("optimum-int8", "optimum-int8-unsorted")  # what most people would deploy: always compared with


def ratios(rows: Sequence[Row]) -> list[Ratio]:
    """Divide each of our figures by the best peer's, among the rows that shared its turns."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.model, row.section].append(row)
    return [
        Ratio(ours.section, ours.model, ours.engine, *found)
        for group in groups.values()
        for ours in group
        if ours.ours
        for found in _compare(ours, group)
    ]


def _compare(ours: Row, group: list[Row]) -> Iterator[tuple[str, str, float]]:
    peers = [row for row in group if not row.ours]
    if ours.section == "throughput" or (ours.section == "http" and ours.route):
        figure = "requests/s" if ours.route else "texts/s"
        fastest = max(peers, key=_rate, default=None)
        if fastest:
            yield figure, f"{fastest.engine}, the fastest peer", _rate(ours) / _rate(fastest)
        for other in group:
            if other.engine in NAMED and other is not fastest:
                yield figure, other.engine, _rate(ours) / _rate(other)
            elif other.engine == ours.engine and other is not ours:
                yield figure, "itself in process", _rate(ours) / _rate(other)
    elif ours.section == "single":
        for name in ("p50", "p95", "p99"):
            read: Callable[[Row], float] = lambda row: getattr(row.latency, name)  # noqa: B023, E731
            if read(ours) and (best := min(filter(read, peers), key=read, default=None)):
                yield f"{name} latency", f"{best.engine}, the best peer", read(ours) / read(best)
    elif ours.section == "ranking" and ours is not group[0]:
        yield "time to rank", "classifying at full depth", _rate(group[0]) / _rate(ours)


def _rate(row: Row) -> float:
    assert row.rate
    return row.rate.median


def advise(
    budget_ms: float, models: Sequence[ModelFacts], rows: Sequence[Row], right: Mapping[str, Flags | None]
) -> Advice:
    """Among the models that answer one text within the budget, take the fastest that is not provably less accurate.

    `right` says which texts each model gets right, with its default depth. Without labels, depth stands in for that.
    """
    tails = {}
    for model in models:
        latency = next(r.latency for r in rows if r.section == "single" and r.model == model.name and r.ours)
        if latency is None or latency.p99 is None:
            return Advice(budget_ms, None, f"{model.name} ran too few texts to have a p99. Raise --seconds.")
        tails[model.name] = latency.p99
    figures = f"p99 for one text: {', '.join(f'{name} {tail:.1f} ms' for name, tail in tails.items())}."
    fitting = sorted((model for model in models if tails[model.name] <= budget_ms), key=lambda m: tails[m.name])
    if len(fitting) < 2:
        verdict = f"Only {fitting[0].name} fits" if fitting else "No model fits"
        return Advice(budget_ms, fitting[0].name if fitting else None, f"{verdict} {budget_ms:g} ms. {figures}")
    marks = {model.name: flags for model in fitting if (flags := right[model.name]) is not None}
    if not marks:
        deepest = max(fitting, key=lambda model: model.layers).name
        reason = "is the deepest that fits. Whether it is more accurate takes labels to say: give --data."
        return Advice(budget_ms, deepest, f"{deepest} {reason} {figures}")
    best = max(marks.values(), key=lambda flags: int(flags.sum()))
    choice = next(
        name
        for name, own in marks.items()
        if not significantly_worse(int((best & ~own).sum()), int((own & ~best).sum()))
    )
    reason = (
        "is the fastest, and none that fits is significantly more accurate"
        if choice == fitting[0].name
        else "fits, and the faster models are significantly less accurate"
    )
    accuracies = ", ".join(f"{name} {own.mean():.1%}" for name, own in marks.items())
    return Advice(budget_ms, choice, f"{choice} {reason}. Accuracy on {len(best):,} texts: {accuracies}. {figures}")
