"""What the measurements mean: our figures as ratios, and the model to choose for a latency budget."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from affineur.console import plural
from affineur.stats.intervals import significantly_worse
from affineur.types import Flags
from affineur_bench.speed.results import Advice, Measurement, ModelFacts, Ratio

ALWAYS_COMPARED = ("optimum-int8", "optimum-int8-unsorted", "pytorch-fp16", "onnxruntime-fp16")
"""What most people would deploy."""


def ratios(measurements: Sequence[Measurement]) -> list[Ratio]:
    """Divide each of our figures by the best peer's, among the measurements that shared its turns."""
    groups = defaultdict(list)
    for measurement in measurements:
        groups[measurement.model, measurement.section].append(measurement)
    found: list[Ratio] = []
    for group in groups.values():
        for measurement in group:
            if measurement.ours:
                found += _compare(measurement, group)
    return found


def guard_notes(measurements: Sequence[Measurement]) -> list[str]:
    """Return a warning for each model whose guard closed the exits, in process or in its server."""
    models = dict.fromkeys(measurement.model for measurement in measurements if measurement.guard_tripped)
    return [
        f"{model}: too many early answers differed from full depth's, so the guard closed the exits during the run. "
        'The rows marked "guard tripped" ran partly or wholly at full depth. Export again, with texts like these.'
        for model in models
    ]


def advise(
    budget_ms: float,
    models: Sequence[ModelFacts],
    measurements: Sequence[Measurement],
    correct: Mapping[str, Flags | None],
) -> Advice:
    """Among the models that answer one text within the budget, take the fastest that is not provably less accurate.

    Args:
        budget_ms: The highest p99 for one text.
        models: Those to choose from.
        measurements: They must include the section `single`, with each model's default depth first.
        correct: Which texts each model gets right at its default depth, by name. With no labels they are all None,
            and the deepest model is taken for the most accurate.
    """
    singles = [row for row in measurements if row.section == "single" and row.ours]
    p99 = {}
    for model in models:
        latency = next(row.latency for row in singles if row.model == model.name)
        if latency is None or latency.p99 is None:
            return Advice(budget_ms, None, f"{model.name} ran too few texts to have a p99. Raise --seconds.")
        p99[model.name] = latency.p99
    fitting = [model for model in models if p99[model.name] <= budget_ms]
    fitting.sort(key=lambda model: p99[model.name])
    choice, reason = _choose(fitting, budget_ms, correct)
    figures = ", ".join(f"{name} {milliseconds:.1f} ms" for name, milliseconds in p99.items())
    return Advice(budget_ms, choice, f"{reason} p99 for one text: {figures}.")


def _choose(
    fitting: Sequence[ModelFacts], budget_ms: float, correct: Mapping[str, Flags | None]
) -> tuple[str | None, str]:
    """Return the name of one of the models that fit, which are given from the fastest, and the reason."""
    if not fitting:
        return None, f"No model fits {budget_ms:g} ms."
    fastest = fitting[0].name
    if len(fitting) == 1:
        return fastest, f"Only {fastest} fits {budget_ms:g} ms."
    judged = {model.name: flags for model in fitting if (flags := correct[model.name]) is not None}
    if not judged:
        deepest = max(fitting, key=lambda model: model.layers).name
        return deepest, f"{deepest} is the deepest that fits. To know whether it is more accurate, give --data."
    best = max(judged.values(), key=lambda flags: int(flags.sum()))
    choice = next(
        name
        for name, own in judged.items()
        if not significantly_worse(losses=int((best & ~own).sum()), wins=int((own & ~best).sum()))
    )
    if choice == fastest:
        reason = f"{choice} is the fastest, and none that fits is significantly more accurate."
    else:
        reason = f"{choice} fits, and the faster models are significantly less accurate."
    accuracies = ", ".join(f"{name} {own.mean():.1%}" for name, own in judged.items())
    return choice, f"{reason} Accuracy on {plural(len(best), 'text')}: {accuracies}."


def _compare(ours: Measurement, group: list[Measurement]) -> Iterator[Ratio]:
    if ours.section == "throughput":
        yield from _compare_rates(ours, group, "texts/s")
    elif ours.section == "http" and ours.route:
        yield from _compare_rates(ours, group, "requests/s")
    elif ours.section == "single":
        yield from _compare_latencies(ours, group)
    elif ours.section == "ranking" and ours is not group[0]:
        yield _ratio(ours, "time to rank", "classifying at full depth", _rate(group[0]) / _rate(ours))


def _compare_rates(ours: Measurement, group: list[Measurement], figure: str) -> Iterator[Ratio]:
    fastest = max((other for other in group if not other.ours), key=_rate, default=None)
    if fastest:
        yield _ratio(ours, figure, f"{fastest.engine}, the fastest peer", _rate(ours) / _rate(fastest))
    for other in group:
        if other.engine in ALWAYS_COMPARED and other is not fastest:
            yield _ratio(ours, figure, other.engine, _rate(ours) / _rate(other))
        elif other.engine == ours.engine and other is not ours:
            against = "itself in process (guard tripped)" if other.guard_tripped else "itself in process"
            yield _ratio(ours, figure, against, _rate(ours) / _rate(other))


def _compare_latencies(ours: Measurement, group: list[Measurement]) -> Iterator[Ratio]:
    for percentile in ("p50", "p95", "p99"):
        own = getattr(ours.latency, percentile)
        peers = {other.engine: getattr(other.latency, percentile) for other in group if not other.ours}
        measured = [engine for engine, milliseconds in peers.items() if milliseconds]
        if own and measured:
            best = min(measured, key=peers.__getitem__)
            yield _ratio(ours, f"{percentile} latency", f"{best}, the best peer", own / peers[best])


def _ratio(ours: Measurement, figure: str, against: str, value: float) -> Ratio:
    return Ratio(section=ours.section, model=ours.model, engine=ours.title, figure=figure, against=against, value=value)


def _rate(measurement: Measurement) -> float:
    assert measurement.rate
    return measurement.rate.median
