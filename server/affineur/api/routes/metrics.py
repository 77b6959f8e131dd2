"""Prometheus metrics, built from the service's counts when they are scraped."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from affineur.api.request_io import service_of
from affineur.api.rights import needs
from affineur.monitoring.drift import drifts
from affineur.monitoring.histogram import Histogram
from affineur.serving.served_model import ServedModel
from affineur.serving.service import Service

Key = TypeVar("Key", bound=tuple[object, ...])
"""The values of a series' labels."""

BATCH_EDGES = tuple(2**power for power in range(10))

router = APIRouter(tags=["health"])


@router.get("/metrics", response_class=PlainTextResponse)
@needs("any key")
async def metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    return Response(generate_latest(_Scrape(service_of(request))), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Scrape(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterable[Metric]:
        loaded = self._service.model
        return [
            *_server(self._service),
            *_engine(loaded),
            *_answers(loaded),
            *_drift(loaded),
            *PROCESS_COLLECTOR.collect(),
        ]


def _server(service: Service) -> Iterator[Metric]:
    requests, by_status = service.request_metrics.requests, ("route", "status")
    counts = {key: sum(times.counts) for key, times in requests.items()}
    yield _counter("requests", "Requests that have ended.", counts, *by_status)
    yield _histogram("request_seconds", "From a request's headers to its answer.", requests, *by_status)
    yield _gauge("requests_in_progress", "Requests that have not ended.", {(): len(service.requests)})
    stages = {(stage,): times for stage, times in service.request_metrics.stages.items()}
    yield _histogram("stage_seconds", "Each stage of the requests that ran the model.", stages, "stage")
    reloads = {(outcome,): count for outcome, count in service.registry.reloads.items()}
    yield _counter("reloads", "New bundles, swapped in or refused.", reloads, "outcome")


def _engine(loaded: ServedModel) -> Iterator[Metric]:
    classifier = loaded.classifier
    scheduler = classifier.pipeline.scheduler
    guard = classifier.guard.status()
    identity = (classifier.version, classifier.model.variant.precision, classifier.device)
    yield _gauge("model_info", "The model being served.", {identity: 1}, "model", "precision", "device")
    waiting = {(priority.name.lower(),): tokens for priority, tokens in scheduler.waiting_tokens().items()}
    yield _gauge("waiting_tokens", "Estimated tokens of the work accepted and not finished.", waiting, "priority")
    sizes = Histogram(BATCH_EDGES)
    for size, batches in classifier.pipeline.batch_sizes().items():
        sizes.add(size, batches)
    yield _histogram("batch_texts", "Texts in a batch, as it enters the model.", {(): sizes})
    yield _gauge(
        "oldest_batch_seconds", "The age of the oldest batch that is running.", {(): scheduler.oldest_work_seconds()}
    )
    yield _gauge("guard_tripped", "1 once the guard has closed the early exits.", {(): guard.tripped})
    if guard.disagreement is not None:
        yield _gauge("guard_disagreement", "Sampled answers that full depth contradicts.", {(): guard.disagreement})


def _answers(loaded: ServedModel) -> Iterator[Metric]:
    traffic, model = loaded.metrics, loaded.classifier.model
    labels = Counter({(label,): 0 for label in loaded.classifier.labels})
    exits = Counter({(layers,): 0 for layers in (*model.exits, model.layers)})
    flagged = truncated = 0
    with traffic.lock:
        margins = _histogram("margin", "Margins of the classified texts.", {(): traffic.margins})
        answers = dict(traffic.answers)
    for (label, layers, needs_review, cut), count in answers.items():
        labels[label,] += count
        exits[layers,] += count
        flagged += count * needs_review
        truncated += count * cut
    yield margins
    yield _counter("texts", "Classified texts, by their likeliest label.", labels, "label")
    yield _counter("exits", "Classified texts, by the layers that ran.", exits, "layers")
    yield _counter("needs_review", "Classified texts that were flagged for review.", {(): flagged})
    yield _counter("truncated", "Classified texts that were longer than the model reads.", {(): truncated})


def _drift(loaded: ServedModel) -> Iterator[Metric]:
    distances, noises, rates = {}, {}, {}
    for depth, before in loaded.classifier.calibration.profiles.items():
        rates[depth, "calibration"] = before.review_rate
        if now := loaded.metrics.recent(depth, loaded.classifier.labels):
            rates[depth, "recent"] = now.review_rate
            for name, drift in drifts(before, now).items():
                distances[depth, name], noises[depth, name] = drift.distance, drift.noise
    yield _gauge("review_rate", "The share of texts that need review.", rates, "depth", "texts")
    yield _gauge("drift", "Total variation between recent and calibration answers.", distances, "depth", "of")
    yield _gauge("drift_noise", "The drift that sampling alone gives on average.", noises, "depth", "of")


def _counter(name: str, text: str, values: Mapping[Key, float], *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"affineur_{name}", text, labels=labels), values)


def _gauge(name: str, text: str, values: Mapping[Key, float], *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"affineur_{name}", text, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Key, float]) -> Metric:
    for key, value in values.items():
        family.add_metric(list(map(str, key)), value)
    return family


def _histogram(name: str, text: str, histograms: Mapping[Key, Histogram], *labels: str) -> Metric:
    family = HistogramMetricFamily(f"affineur_{name}", text, labels=labels)
    for key, each in histograms.items():
        edges = [*(str(float(edge)) for edge in each.edges), "+Inf"]
        family.add_metric(list(map(str, key)), list(zip(edges, accumulate(each.counts), strict=True)), each.total)
    return family
