"""A server's Prometheus metrics, built from its counts each time that they are scraped."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client import PROCESS_COLLECTOR
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from affineur.classifier import Classifier
from affineur.monitoring.drift import drifts
from affineur.monitoring.histogram import Histogram
from affineur.serving.served_model import ServedModel
from affineur.serving.service import Service

"""What tells apart the series of one metric. It is `()` if there is only one."""

BATCH_EDGES = tuple(2**power for power in range(10))


class ServiceCollector(Collector):
    """Reads a service's metrics. Scrape it from the event loop, which is where requests are counted."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterable[Metric]:
        """Return every metric. Those of a model are all of the same one, even during a reload."""
        served = self._service.model
        return [
            *_server(self._service),
            *_engine(served.classifier),
            *_predictions(served),
            *_drift(served),
            *PROCESS_COLLECTOR.collect(),
        ]


def _server(service: Service) -> Iterator[Metric]:
    metrics = service.request_metrics
    counts = {key: sum(durations.counts) for key, durations in metrics.requests.items()}
    yield _counter("requests", "Requests that have ended.", counts, by=["route", "status"])
    yield _histogram(
        "request_seconds", "From a request's headers to its answer.", metrics.requests, by=["route", "status"]
    )
    yield _gauge("requests_in_progress", "Requests that have not ended.", {(): metrics.in_progress})
    stages = {(stage,): durations for stage, durations in metrics.stages.items()}
    yield _histogram("stage_seconds", "Each stage of the requests that ran the model.", stages, by=["stage"])
    reloads = {(outcome,): count for outcome, count in service.registry.reloads.items()}
    yield _counter("reloads", "New bundles, swapped in or refused.", reloads, by=["outcome"])


def _engine(classifier: Classifier) -> Iterator[Metric]:
    identity = (classifier.version, classifier.model.variant.precision, classifier.device)
    yield _gauge("model_info", "The model being served.", {identity: 1}, by=["model", "precision", "device"])

    scheduler = classifier.pipeline.scheduler
    waiting = {(priority.name.lower(),): tokens for priority, tokens in scheduler.waiting_tokens().items()}
    yield _gauge("waiting_tokens", "Estimated tokens of the work accepted and not finished.", waiting, by=["priority"])
    sizes = Histogram(BATCH_EDGES)
    for size, batches in classifier.pipeline.batch_sizes().items():
        sizes.add(size, batches)
    yield _histogram("batch_texts", "Texts in a batch, as it enters the model.", {(): sizes})
    oldest = scheduler.oldest_work_seconds()
    yield _gauge("oldest_batch_seconds", "The age of the oldest batch that is running.", {(): oldest})

    guard = classifier.guard.status()
    yield _gauge("guard_tripped", "1 once the guard has closed the early exits.", {(): guard.tripped})
    if guard.disagreement is not None:
        yield _gauge("guard_disagreement", "Sampled answers that full depth contradicts.", {(): guard.disagreement})


def _predictions(served: ServedModel) -> Iterator[Metric]:
    with served.metrics.lock:
        margins = _histogram("margin", "Margins of the classified texts.", {(): served.metrics.margins})
        answers = dict(served.metrics.answers)
        by_reason = {(reason,): count for reason, count in served.metrics.reasons.items()}
    model = served.classifier.model
    by_label = Counter({(label,): 0 for label in served.classifier.labels})
    by_layers = Counter({(layers,): 0 for layers in (*model.exits, model.layers)})
    flagged_texts = 0
    truncated_texts = 0
    for (label, layers, needs_review, truncated), count in answers.items():
        by_label[label,] += count
        by_layers[layers,] += count
        if needs_review:
            flagged_texts += count
        if truncated:
            truncated_texts += count
    yield margins
    yield _counter("texts", "Classified texts, by their likeliest label.", by_label, by=["label"])
    yield _counter("exits", "Classified texts, by the layers that ran.", by_layers, by=["layers"])
    yield _counter("needs_review", "Classified texts that were flagged for review.", {(): flagged_texts})
    yield _counter("review_reasons", "Flagged texts, under each of their reasons.", by_reason, by=["reason"])
    yield _counter("truncated", "Classified texts that were longer than the model reads.", {(): truncated_texts})


def _drift(served: ServedModel) -> Iterator[Metric]:
    rates = {}
    distances = {}
    noises = {}
    for depth, calibration in served.classifier.calibration.profiles.items():
        rates[depth, "calibration"] = calibration.review_rate
        if recent := served.metrics.recent(depth, served.classifier.labels):
            rates[depth, "recent"] = recent.review_rate
            for name, drift in drifts(calibration, recent).items():
                distances[depth, name] = drift.distance
                noises[depth, name] = drift.noise
    yield _gauge("review_rate", "The share of texts that need review.", rates, by=["depth", "texts"])
    yield _gauge("drift", "Total variation between recent and calibration answers.", distances, by=["depth", "of"])
    yield _gauge("drift_noise", "The drift that sampling alone gives on average.", noises, by=["depth", "of"])


def _counter[LabelValues: tuple[object, ...]](
    name: str, meaning: str, values: Mapping[LabelValues, float], by: Sequence[str] = ()
) -> Metric:
    return _filled(CounterMetricFamily(f"affineur_{name}", meaning, labels=by), values)


def _gauge[LabelValues: tuple[object, ...]](
    name: str, meaning: str, values: Mapping[LabelValues, float], by: Sequence[str] = ()
) -> Metric:
    return _filled(GaugeMetricFamily(f"affineur_{name}", meaning, labels=by), values)


def _filled[LabelValues: tuple[object, ...]](
    family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[LabelValues, float]
) -> Metric:
    for key, value in values.items():
        family.add_metric(list(map(str, key)), value)
    return family


def _histogram[LabelValues: tuple[object, ...]](
    name: str, meaning: str, histograms: Mapping[LabelValues, Histogram], by: Sequence[str] = ()
) -> Metric:
    family = HistogramMetricFamily(f"affineur_{name}", meaning, labels=by)
    for key, histogram in histograms.items():
        edges = [*(str(float(edge)) for edge in histogram.edges), "+Inf"]
        buckets = list(zip(edges, accumulate(histogram.counts), strict=True))
        family.add_metric(list(map(str, key)), buckets, histogram.total)
    return family
