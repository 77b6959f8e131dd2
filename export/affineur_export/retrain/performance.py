"""How bundles do on the same held-out rows: their accuracy, what they automate, and their speed."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from affineur.annotation.label_list import LabelList
from affineur.bundle import Bundle
from affineur.classifier import Classifier
from affineur.types import Device, Examples, Flags, Text

TIMED_TEXTS = 200
TURNS = range(2, 8)  # timed turns of each bundle: at least two, and more while they are quick
TIMING_SECONDS = 3.0


@dataclass(frozen=True)
class Performance:
    right: Flags  # [rows]
    automated: Flags  # [rows]: answered without `needs_review`
    texts_per_second: float | None = None  # of one CPU core, or of the GPU; None where there is no model to time


def measure(bundles: Sequence[Bundle], names: LabelList, examples: Examples, device: Device) -> list[Performance]:
    """Judge each bundle's answers as they are served, early exits included, under the labels' present names."""
    with ExitStack() as stack:
        classifiers = [stack.enter_context(Classifier(bundle, device, threads=1)) for bundle in bundles]
        answers = [_judged(classifier, names, examples) for classifier in classifiers]
        rates = _rates(classifiers, examples.texts[:: len(examples.texts) // TIMED_TEXTS + 1])
    return [Performance(right, automated, rate) for (right, automated), rate in zip(answers, rates, strict=True)]


def _judged(classifier: Classifier, names: LabelList, examples: Examples) -> tuple[Flags, Flags]:
    results = classifier.classify(examples.texts)
    said = [names.currents([result.label] if result.labels is None else result.labels) for result in results]
    right = [tuple(labels) == truth for labels, truth in zip(said, examples.labels, strict=True)]
    return np.array(right, bool), np.array([not result.needs_review for result in results], bool)


def _rates(classifiers: list[Classifier], texts: list[Text]) -> list[float]:
    """Time the classifiers in turns, and return each one's best rate."""
    turns: list[list[float]] = []
    while len(turns) < TURNS.start or (len(turns) + 1 in TURNS and np.sum(turns) < TIMING_SECONDS):
        turns.append([_seconds(classifier, texts) for classifier in classifiers])
    return [len(texts) / seconds for seconds in np.min(turns, axis=0).tolist()]


def _seconds(classifier: Classifier, texts: list[Text]) -> float:
    clock = time.process_time if classifier.device == "cpu" else time.perf_counter  # a server may share the cores
    began = clock()
    classifier.classify(texts)
    return max(clock() - began, 1e-6)  # Windows counts CPU time in coarse steps
